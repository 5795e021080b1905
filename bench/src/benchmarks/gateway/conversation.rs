//! A client's side of a long conversation.

use serde_json::{Value, json};

use super::format::Format;
use crate::Result;
use crate::load::{Client, post};
use crate::stand_ins::{CHAT_MODEL, LAST_TOKEN, MESSAGES_MODEL};

/// The API that a client speaks, and the only one that its model's upstream does.
#[derive(Clone, Copy)]
pub(in crate::benchmarks) enum Route {
    MessagesOnMessages,
    MessagesOnChat,
    ResponsesOnMessages,
}

impl Route {
    pub(super) fn client(self) -> Format {
        match self {
            Self::MessagesOnMessages | Self::MessagesOnChat => Format::Messages,
            Self::ResponsesOnMessages => Format::Responses,
        }
    }

    pub(super) fn upstream(self) -> Format {
        match self {
            Self::MessagesOnMessages | Self::ResponsesOnMessages => Format::Messages,
            Self::MessagesOnChat => Format::Chat,
        }
    }
}

/// A conversation that went through the gateway, so that each request restores all its replies from the journal.
pub(in crate::benchmarks) struct Conversation {
    route: Route,
    /// Sent with each request. Each ends in CRLF.
    headers: String,
    /// Its messages as JSON, each followed by a comma.
    history: String,
    questions: usize,
}

impl Conversation {
    pub(in crate::benchmarks) fn new(route: Route, headers: &str) -> Self {
        Self { route, headers: headers.to_owned(), history: String::new(), questions: 0 }
    }

    /// Asks questions of 1 KB until the history has `bytes`.
    pub(in crate::benchmarks) async fn grow(&mut self, client: &mut Client, bytes: usize) -> Result<()> {
        while self.history.len() < bytes {
            let question = self.question(&"Why? ".repeat(200));
            let request = self.post(self.route.client(), &self.body(&self.history, &question, false));
            let reply: Value = serde_json::from_str(client.ask(&request, LAST_TOKEN).await?)?;
            self.history += &format!("{question},");
            if self.route.client() == Format::Responses {
                let items = reply["output"].as_array().ok_or("a response has no output")?;
                self.history.extend(items.iter().map(|item| format!("{item},")));
            } else {
                self.history += &format!("{},", json!({"role": "assistant", "content": reply["content"]}));
            }
        }
        Ok(())
    }

    /// A request to the gateway with a question that was never asked before.
    pub(in crate::benchmarks) fn next_request(&mut self) -> String {
        let body = self.next_body("", false);
        self.post(self.route.client(), &body)
    }

    /// The body of a request whose question was never asked before, and ends in `words`.
    pub(super) fn next_body(&mut self, words: &str, is_streamed: bool) -> String {
        let question = self.question(words);
        self.body(&self.history, &question, is_streamed)
    }

    /// Like `next_body`, but the history has new bytes from its first message on, with the same meaning.
    pub(super) fn next_respaced_body(&mut self) -> String {
        let question = self.question("");
        let spacing = format!("{{{:020b}", self.questions).replace('0', " ").replace('1', "\t");
        self.body(&self.history.replacen('{', &spacing, 1), &question, false)
    }

    pub(super) fn post(&self, format: Format, body: &str) -> String {
        post(format.path(), &self.headers, body)
    }

    fn question(&mut self, words: &str) -> Value {
        self.questions += 1;
        let text = format!("{}. {words}", self.questions);
        if self.route.client() == Format::Responses {
            json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]})
        } else {
            json!({"role": "user", "content": text})
        }
    }

    fn body(&self, history: &str, question: &Value, is_streamed: bool) -> String {
        let model = if self.route.upstream() == Format::Chat { CHAT_MODEL } else { MESSAGES_MODEL };
        let fields = if self.route.client() == Format::Responses {
            // Codex sends these, and no limit on the output.
            r#""store":false,"include":["reasoning.encrypted_content"],"input""#
        } else {
            r#""max_tokens":999,"messages""#
        };
        format!(r#"{{"stream":{is_streamed},"model":"{model}",{fields}:[{history}{question}]}}"#)
    }
}
