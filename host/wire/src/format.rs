//! The model APIs that the host speaks.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::text::excerpt;

/// A model API's way of writing tools, calls and results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[strum(parse_err_ty = UnknownFormat, parse_err_fn = unknown_format)]
pub enum Format {
    /// Anthropic Messages.
    #[default]
    #[serde(rename = "anthropic")]
    #[strum(serialize = "anthropic")]
    Anthropic,
    /// OpenAI Chat Completions.
    #[serde(rename = "openai-chat")]
    #[strum(serialize = "openai-chat")]
    OpenAiChat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    #[strum(serialize = "openai-responses")]
    OpenAiResponses,
}

impl Format {
    /// Every format, the default first.
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAiChat, Self::OpenAiResponses];

    /// Where a request for a model's reply is posted, after the base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Anthropic => "/v1/messages",
            Self::OpenAiChat => "/v1/chat/completions",
            Self::OpenAiResponses => "/v1/responses",
        }
    }
}

fn unknown_format(name: &str) -> UnknownFormat {
    UnknownFormat(excerpt(name))
}

/// A name that belongs to no [`Format`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown format {:?}; use one of {}", .0, Format::ALL.map(|format| format.to_string()).join(", "))]
pub struct UnknownFormat(String);
