//! What a plugin can ask of a model, and how each API says it. `wit/plugin.wit` documents the guest's side.

use serde::Deserialize;
use serde_json::{Value, json};

use super::read_tokens;
use crate::form::Tokens;
use crate::{Format, JsonError, estimate_text_tokens, estimate_tokens, parse_json};

/// Anthropic requires `max_tokens` in every request.
const DEFAULT_MAX_TOKENS: u32 = 4096;

/// A plugin's request that a model generate text or an image.
pub struct Generation(Asked);

enum Asked {
    Text(Text),
    Image(Image),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Text {
    model: Option<String>,
    system: Option<String>,
    prompt: String,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Image {
    model: Option<String>,
    prompt: String,
    size: Option<String>,
    quality: Option<String>,
    output_format: Option<String>,
}

impl Generation {
    /// Reads a guest's request for text.
    pub fn text(body: &[u8]) -> Result<Self, JsonError> {
        // `parse_json` accepts half a surrogate pair, which JavaScript writes for a cut string and serde refuses.
        Ok(Self(Asked::Text(serde_json::from_value(parse_json(body)?)?)))
    }

    /// Reads a guest's request for an image.
    pub fn image(body: &[u8]) -> Result<Self, JsonError> {
        Ok(Self(Asked::Image(serde_json::from_value(parse_json(body)?)?)))
    }

    /// The model that the guest named, if any.
    pub fn model(&self) -> Option<&str> {
        match &self.0 {
            Asked::Text(Text { model, .. }) | Asked::Image(Image { model, .. }) => model.as_deref(),
        }
    }

    /// The APIs in which this can be asked.
    pub fn apis(&self) -> &'static [Format] {
        match &self.0 {
            Asked::Text(_) => &Format::ALL,
            Asked::Image(_) => &[Format::OpenAiChat, Format::OpenAiResponses],
        }
    }

    /// The upstream's path, and the body for it.
    pub fn write(&self, api: Format, model: &str) -> (&'static str, Value) {
        let (path, mut body) = match &self.0 {
            Asked::Image(Image { prompt, size, quality, output_format, .. }) => {
                let body = json!({"prompt": prompt, "size": size, "quality": quality, "output_format": output_format});
                ("/v1/images/generations", body)
            }
            Asked::Text(text) => (api.path(), text.write(api)),
        };
        body["model"] = model.into();
        body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        (path, body)
    }

    /// The input and output tokens of the request `body`, as its `reply` reports them or else by an estimate.
    pub fn tokens(body: &[u8], reply: &Value) -> (u64, u64) {
        let Tokens { input, output, .. } = read_tokens(&reply["usage"]);
        let texts = Format::ALL.into_iter().filter_map(|api| read_text(api, reply));
        let written = || estimate_text_tokens(texts.map(|it| it["text"].as_str().map_or(0, str::len)).sum());
        (if input > 0 { input } else { estimate_tokens(body) }, if output > 0 { output } else { written() })
    }

    /// What the guest gets of the upstream's reply, or `None` if the reply is not of the API's shape.
    pub fn outcome(&self, api: Format, reply: &Value) -> Option<Value> {
        let mut outcome = match &self.0 {
            Asked::Text(_) => read_text(api, reply)?,
            Asked::Image(_) => {
                let (data, url) = (reply["data"][0]["b64_json"].as_str(), reply["data"][0]["url"].as_str());
                data.or(url).map(|_| json!({"data": data, "url": url}))?
            }
        };
        let Tokens { input, output, .. } = read_tokens(&reply["usage"]);
        outcome["input_tokens"] = input.into();
        outcome["output_tokens"] = output.into();
        Some(outcome)
    }
}

impl Text {
    fn write(&self, api: Format) -> Value {
        let Self { prompt, max_tokens, temperature, .. } = self;
        let system = self.system.as_deref().filter(|system| !system.trim().is_empty());
        let user = json!({"role": "user", "content": prompt});
        let mut body = match api {
            Format::Anthropic => {
                let max_tokens = max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
                json!({"system": system, "messages": [user], "max_tokens": max_tokens})
            }
            Format::OpenAiChat => {
                let system = system.map(|system| json!({"role": "system", "content": system}));
                let messages: Vec<_> = system.into_iter().chain([user]).collect();
                json!({"messages": messages, "max_completion_tokens": max_tokens})
            }
            Format::OpenAiResponses => {
                json!({"instructions": system, "input": [user], "max_output_tokens": max_tokens, "store": false})
            }
        };
        body["temperature"] = (*temperature).into();
        body
    }
}

fn read_text(api: Format, reply: &Value) -> Option<Value> {
    fn words(part: &Value) -> Option<&str> {
        part["text"].as_str().or(part["refusal"].as_str())
    }
    let (text, is_cut_off): (String, _) = match api {
        Format::Anthropic => (
            reply["content"].as_array()?.iter().filter_map(words).collect(),
            reply["stop_reason"] == "max_tokens",
        ),
        Format::OpenAiChat => {
            let choice = reply["choices"].get(0)?;
            let (message, parts) = (&choice["message"], choice["message"]["content"].as_array());
            let text = message["content"].as_str().or(words(message)).into_iter();
            (
                text.chain(parts.into_iter().flatten().filter_map(words)).collect(),
                choice["finish_reason"] == "length",
            )
        }
        Format::OpenAiResponses => {
            let messages = reply["output"].as_array()?.iter().filter(|item| item["type"] == "message");
            let parts = messages.filter_map(|message| message["content"].as_array()).flatten();
            (parts.filter_map(words).collect(), reply["status"] == "incomplete")
        }
    };
    Some(json!({"text": text, "is_cut_off": is_cut_off}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_may_hold_half_a_surrogate_pair() {
        let read = Generation::image(br#"{"prompt": "cut \ud83d"}"#);
        assert!(
            matches!(read, Ok(Generation(Asked::Image(Image { prompt, .. }))) if prompt == "cut \u{fffd}")
        );
    }
}
