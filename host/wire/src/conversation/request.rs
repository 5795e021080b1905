//! A request to a model.

use serde_json::json;

use super::{Entry, Reply, ToolChoice, ToolEntry};
use crate::codec::codec;
use crate::form::RequestError;
use crate::json::{Draft, Json, Node, Text, draft};
use crate::{ChatDialect, Format};

pub(crate) const MAX_TOOLS: usize = 10_000;

/// A request's body. Every field that is not changed goes on as it came.
#[derive(Clone, Debug)]
pub struct Request {
    format: Format,
    body: Json,
    /// The fields that have been set, or with None removed.
    changes: Vec<(&'static str, Option<Json>)>,
}

/// What a model reads before the history, apart from its tools. Each is null unless the request has it.
#[derive(Clone, Copy, Debug)]
pub struct Preamble<'a> {
    /// Messages' system prompt.
    pub system: Node<'a>,
    /// Responses' system prompt.
    pub instructions: Node<'a>,
    /// Responses' stored prompt.
    pub prompt: Node<'a>,
}

/// The whole numbers among a request's settings.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each is the field of its name")]
pub struct Sampling {
    pub max_tokens: Option<i64>,
    pub seed: Option<i64>,
    pub top_k: Option<i64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
}

impl Request {
    /// Any JSON will do. What is not an object has no model.
    pub fn new(format: Format, body: Json) -> Self {
        Self { format, body, changes: Vec::new() }
    }

    /// The API that it is written in.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The body as it came, without any change.
    pub fn body(&self) -> Node<'_> {
        self.body.node()
    }

    /// The field of the body that holds the history.
    pub fn history_key(&self) -> &'static str {
        codec(self.format).history_key()
    }

    pub(crate) fn field(&self, key: &str) -> Node<'_> {
        match self.changes.iter().find(|(changed, _)| *changed == key) {
            Some((_, value)) => value.as_ref().map(Json::node).unwrap_or_default(),
            None => self.body().field(key),
        }
    }

    pub(crate) fn set(&mut self, key: &'static str, value: Option<Json>) {
        self.changes.retain(|(changed, _)| *changed != key);
        self.changes.push((key, value));
    }

    /// The body with its changes.
    pub(crate) fn draft(&self) -> Draft<'_> {
        let changes = self.changes.iter().map(|(key, value)| (*key, value.as_ref().map(Json::node)));
        changes.fold(self.body().into(), |body: Draft<'_>, (key, value)| body.with(key, value))
    }

    /// Refuses what the loop cannot carry out in any API.
    pub fn check(&self) -> Result<(), RequestError> {
        codec(self.format).check(self.body())
    }

    /// The model's name.
    pub fn model(&self) -> Result<&str, RequestError> {
        self.field("model")
            .as_str()
            .ok_or_else(|| RequestError::invalid("The body needs a `model`: a string."))
    }

    /// Replaces the model's name.
    pub fn set_model(&mut self, model: &str) {
        self.set("model", Some(Draft::from(model).into()));
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.field("stream") == true
    }

    pub(crate) fn declines_thinking(&self) -> bool {
        self.format == Format::Anthropic && self.field("thinking").field("type") == "disabled"
    }

    /// Makes a stream report its usage, which Chat's does only if it is asked to. Mistral's always does, and refuses to be asked.
    pub fn ask_for_usage(&mut self, dialect: ChatDialect) {
        let options = self.field("stream_options");
        if self.format == Format::OpenAiChat
            && dialect != ChatDialect::Mistral
            && self.is_streamed()
            && options.field("include_usage") != true
        {
            let options = if options.is_object() {
                options.into()
            } else {
                draft! {}
            };
            self.set("stream_options", Some(options.with("include_usage", true).into()));
        }
    }

    /// Keeps only the fields that the API's route for counting tokens takes.
    pub fn keep_prompt_only(&mut self) {
        let others = [
            "max_tokens",
            "max_output_tokens",
            "stream",
            "store",
            "include",
            "stop_sequences",
            "metadata",
            "temperature",
            "top_p",
            "prompt_cache_key",
            "safety_identifier",
        ];
        others.into_iter().for_each(|key| self.set(key, None));
    }

    /// Its history, without what shows the host's own work.
    pub fn history(&self) -> Result<Vec<Entry>, RequestError> {
        let (key, is_responses) = (self.history_key(), self.format == Format::OpenAiResponses);
        match self.field(key) {
            text if text.is_string() && is_responses => {
                Ok(vec![Entry::new(self.format, draft! {"role": "user", "content": text}.into())])
            }
            list if list.is_array() || list.is_null() && is_responses => Ok(list
                .items()
                .filter_map(|entry| Entry::new(self.format, entry.to_json()).without_work())
                .collect()),
            list if list.is_null() => Err(RequestError::invalid(format!("The body needs `{key}`: a list."))),
            _ => Err(RequestError::invalid(format!("`{key}` must be a list."))),
        }
    }

    /// The members of its `tools`.
    pub fn tools(&self) -> Result<Vec<ToolEntry>, RequestError> {
        let tools = self.field("tools");
        if !tools.is_null() && !tools.is_array() {
            return Err(RequestError::invalid("`tools` must be a list."));
        }
        if tools.items().nth(MAX_TOOLS).is_some() {
            return Err(RequestError::invalid(format!("`tools` has over {MAX_TOOLS} entries. Send fewer.")));
        }
        Ok(tools.items().map(|tool| ToolEntry::new(tool.to_json())).collect())
    }

    /// Replaces its `tools`. The APIs refuse an empty list, and any word on how to call tools without one.
    pub fn set_tools(&mut self, tools: &[ToolEntry]) {
        self.set(
            "tools",
            (!tools.is_empty()).then(|| Draft::from_iter(tools.iter().map(ToolEntry::json)).into()),
        );
        if tools.is_empty() && self.format == Format::OpenAiChat {
            self.set("parallel_tool_calls", None);
        }
    }

    /// Whether it has any tool.
    pub fn has_tools(&self) -> bool {
        !self.field("tools").is_null()
    }

    /// Its `tool_choice`.
    pub fn tool_choice(&self) -> ToolChoice {
        ToolChoice::new(self.format, self.field("tool_choice").to_value())
    }

    /// Replaces its `tool_choice`.
    pub fn set_tool_choice(&mut self, choice: &ToolChoice) {
        self.set("tool_choice", Some(choice.json()).filter(|json| !json.is_null()).map(Json::from));
    }

    /// The schema, or at least the demand, for a reply in JSON.
    pub fn output_format(&self) -> Option<Node<'_>> {
        codec(self.format).output_format(self.body())
    }

    /// What the model reads before the history.
    pub fn preamble(&self) -> Preamble<'_> {
        let [system, instructions, prompt] = ["system", "instructions", "prompt"].map(|key| self.field(key));
        Preamble { system, instructions, prompt }
    }

    /// The words of the system prompt that stands outside the history.
    pub fn system_text(&self) -> String {
        Text::join(codec(self.format).system(self.body()).unwrap_or_default(), "\n").as_str().to_owned()
    }

    /// The fields that can name the end user, each with its name. The first that is set counts.
    pub fn user_fields(&self) -> [(&'static str, Node<'_>); 3] {
        [
            ("metadata.user_id", self.field("metadata").field("user_id")),
            ("safety_identifier", self.field("safety_identifier")),
            ("user", self.field("user")),
        ]
    }

    /// Some of its settings, to report.
    pub fn sampling(&self) -> Sampling {
        let number = |key: &str| self.field(key).as_number()?.parse().ok();
        let limit = ["max_tokens", "max_completion_tokens", "max_output_tokens"].into_iter().find_map(number);
        Sampling {
            max_tokens: limit,
            seed: number("seed"),
            top_k: number("top_k"),
            temperature: self.field("temperature").as_f64(),
            top_p: self.field("top_p").as_f64(),
        }
    }

    /// Whether the vendor searches the web for it, which in Chat need not show in the reply.
    pub fn searches_web(&self) -> bool {
        !self.field("web_search_options").is_null()
    }

    /// Carries over from `reply` what the next round needs. Code that the vendor runs waits in its container.
    pub fn follow(&mut self, reply: &Reply) {
        let Some(id) = reply.container().filter(|_| self.format == Format::Anthropic) else { return };
        let container = self.field("container");
        let container =
            if container.is_object() { Draft::from(container).with("id", id) } else { json!(id).into() };
        self.set("container", Some(container.into()));
    }
}
