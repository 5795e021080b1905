//! The model APIs, and how a client reads a reply in each.

use serde_json::Value;

use crate::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Messages,
    Chat,
    Responses,
}

/// What a client has once a reply has ended, whether or not it was streamed.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) text: String,
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    /// Whether the reply says that the model ended its turn.
    pub(super) is_complete: bool,
}

impl Format {
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Messages => "/v1/messages",
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
        }
    }

    pub(super) fn read(self, body: &str, is_streamed: bool) -> Result<Reply> {
        let mut reply = Reply::default();
        if is_streamed {
            for data in body.lines().filter_map(|line| line.strip_prefix("data: ")) {
                if data != "[DONE]" {
                    self.read_event(&serde_json::from_str(data)?, &mut reply);
                }
            }
        } else {
            let whole = serde_json::from_str(body)?;
            reply.text = self.text(&whole);
            self.read_ending(&whole, &mut reply);
        }
        Ok(reply)
    }

    fn text(self, whole: &Value) -> String {
        let texts = |holder: &Value| -> String {
            holder["content"].as_array().into_iter().flatten().filter_map(|it| it["text"].as_str()).collect()
        };
        match self {
            Self::Messages => texts(whole),
            Self::Chat => whole["choices"][0]["message"]["content"].as_str().unwrap_or_default().to_owned(),
            Self::Responses => whole["output"].as_array().into_iter().flatten().map(texts).collect(),
        }
    }

    fn read_event(self, event: &Value, reply: &mut Reply) {
        let delta = match self {
            Self::Messages => &event["delta"]["text"],
            Self::Chat => &event["choices"][0]["delta"]["content"],
            Self::Responses => &event["delta"],
        };
        reply.text += delta.as_str().unwrap_or_default();
        self.read_ending(event.get("message").or(event.get("response")).unwrap_or(event), reply);
    }

    /// Reads the usage and the stop reason, which a stream may spread over several events.
    fn read_ending(self, part: &Value, reply: &mut Reply) {
        let (input, output) = match self {
            Self::Messages | Self::Responses => ("input_tokens", "output_tokens"),
            Self::Chat => ("prompt_tokens", "completion_tokens"),
        };
        reply.input_tokens = part["usage"][input].as_u64().unwrap_or(reply.input_tokens);
        reply.output_tokens = part["usage"][output].as_u64().unwrap_or(reply.output_tokens);
        reply.is_complete |= match self {
            Self::Messages => part.get("delta").unwrap_or(part)["stop_reason"] == "end_turn",
            Self::Chat => part["choices"][0]["finish_reason"] == "stop",
            Self::Responses => part["status"] == "completed",
        };
    }
}
