//! What an upstream's models accept, where the servers of one API differ.

use strum::EnumString;

/// The settings by which a request in another API is written for one upstream.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The output limit for Messages, which requires one, if the client gave none.
    pub default_max_tokens: u64,
    /// A higher output limit is lowered to this.
    pub max_tokens: Option<u64>,
    /// How the models are asked to reason.
    pub thinking: ThinkingForm,
    /// Whether they take a system message after the first. Otherwise it goes in its place as marked user text.
    pub takes_system_turns: bool,
    /// Whether they read images and PDFs.
    pub takes_images: bool,
    /// Whose variant of Chat Completions the server speaks.
    pub chat_dialect: ChatDialect,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            default_max_tokens: 32_000,
            max_tokens: None,
            thinking: ThinkingForm::Effort,
            takes_system_turns: false,
            takes_images: true,
            chat_dialect: ChatDialect::Compatible,
        }
    }
}

/// How a client's request for reasoning is passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ThinkingForm {
    /// As a level of effort. For Messages, that is adaptive thinking.
    Effort,
    /// For Messages, as a budget of tokens. The other APIs have only levels.
    Budget,
    /// Not at all.
    Off,
}

/// The variants of Chat Completions whose differences make a request fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ChatDialect {
    /// Takes `max_tokens`, and may refuse OpenAI's newer fields.
    Compatible,
    /// Takes `max_completion_tokens`, `safety_identifier` and `prompt_cache_key`.
    OpenAi,
    /// Wants a thought signature on each turn with calls.
    Gemini,
    /// Wants call ids of nine letters and digits, no `stream_options`, and a reply between a result and a user's message.
    Mistral,
    /// Wants `reasoning_content` on each turn with calls.
    DeepSeek,
}
