//! `toolcell chat`.

mod model;
mod screen;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use toolcell_engine::{ConversationId, escape_line};
use toolcell_gateway::{Body, Gateway, Output, Request};
use toolcell_policy::{Caller, Config, User};
use toolcell_runtime::Runtime;
use toolcell_wire::{Format, Signal};

use self::screen::Screen;
use crate::{Result, host, stop};

/// Anthropic requires `max_tokens`, and every current model allows this many.
const MAX_TOKENS: u32 = 8192;

#[derive(clap::Args)]
pub(crate) struct Chat {
    /// One message to send, in place of a conversation
    message: Option<String>,
    /// The model [default: one that the first upstream lists]
    #[arg(long)]
    model: Option<String>,
    /// anthropic, openai-chat or openai-responses [default: the upstream's first]
    #[arg(long)]
    format: Option<Format>,
    /// A system prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Chat as this end user, who has storage and folders of their own
    #[arg(long, value_name = "NAME", value_parser = User::parse)]
    user: Option<User>,
}

struct ChatSession {
    gateway: Arc<Gateway>,
    format: Format,
    user: Option<User>,
    /// The whole chat is one conversation, so a message that failed keeps the marks that its calls raised.
    conversation: ConversationId,
    /// The request without its history.
    settings: Value,
    history: Vec<Value>,
}

impl Chat {
    pub(crate) async fn run(self, mut config: Config) -> Result {
        // The person at the terminal owns these keys, so a config without upstreams need not name them.
        if config.upstreams.is_empty() {
            config.upstreams = host::upstreams_from_environment()?;
            // The config is not watched, since a reload would lose these upstreams.
            config.file = None;
        }
        crate::requester::secrets()?;
        let (upstream, format) = model::choose_upstream(&config, self.model.as_deref(), self.format)?;
        let runtime = host::follow(&config).await?;
        let (gateway, catalog) = (Gateway::new(runtime.clone()), runtime.loaded().await);
        host::log_problems(&catalog, &config);
        let model = match self.model.or_else(|| upstream.named_model()) {
            Some(model) => model,
            None => model::choose_listed(&gateway, upstream, format).await?,
        };
        let session = ChatSession::new(gateway, format, &model, self.system, self.user);
        stop::recorded(&runtime, session.run(&runtime, &model, self.message)).await
    }
}

impl ChatSession {
    async fn run(mut self, runtime: &Runtime, model: &str, message: Option<String>) -> Result {
        if let Some(message) = message {
            return Ok(if self.say(&message).await { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        let tools = runtime.catalog().tools(&Caller::LOCAL).count();
        _ = writeln!(
            std::io::stderr(),
            "{}; tools: {tools}; conversation: {}. Ctrl-D ends the chat.",
            escape_line(model),
            self.conversation
        );
        let (mut lines, mut code) = (BufReader::new(tokio::io::stdin()).split(b'\n'), ExitCode::SUCCESS);
        loop {
            if std::io::stdin().is_terminal() {
                _ = write!(std::io::stderr(), "\n> ");
            }
            let Some(line) = lines.next_segment().await? else { return Ok(code) };
            let line = String::from_utf8_lossy(&line);
            if !line.trim().is_empty() && !self.say(line.trim()).await {
                code = ExitCode::FAILURE;
            }
        }
    }

    fn new(
        gateway: Arc<Gateway>,
        format: Format,
        model: &str,
        system: Option<String>,
        user: Option<User>,
    ) -> Self {
        let (mut settings, mut history) = (json!({"model": model, "stream": true}), Vec::new());
        if format == Format::Anthropic {
            settings["max_tokens"] = MAX_TOKENS.into();
        }
        match system {
            Some(system) if format == Format::Anthropic => settings["system"] = system.into(),
            system => history.extend(system.map(|system| json!({"role": "system", "content": system}))),
        }
        Self { gateway, format, user, conversation: ConversationId::mint(), settings, history }
    }

    /// Shows the answer as it comes, and says whether it came whole. If it did not, `message` leaves the history.
    async fn say(&mut self, message: &str) -> bool {
        self.history.push(json!({"role": "user", "content": message}));
        let mut body = self.settings.clone();
        body[if self.format == Format::OpenAiResponses { "input" } else { "messages" }] =
            self.history.clone().into();
        let mut screen = Screen::default();
        let (user, conversation) = (self.user.clone(), Some(self.conversation.clone()));
        match self.gateway.respond(Request { user, conversation, ..request(self.format, body) }).await.body {
            Body::Whole(error) => screen.fail(&model::error_message(&error)),
            Body::Stream(mut events) => {
                while let Some(batch) = events.next().await {
                    for output in batch {
                        match output {
                            Output::Signal(Signal::Event(event)) => screen.event(&event),
                            Output::Call(report) => screen.call(&report),
                            _ => {}
                        }
                    }
                }
            }
        }
        // Only the text is kept. The gateway's journal finds the reply by its text, and restores the hidden rounds.
        let Some(text) = screen.finish() else {
            self.history.pop();
            return false;
        };
        self.history.push(json!({"role": "assistant", "content": text}));
        true
    }
}

fn request(format: Format, body: Value) -> Request {
    Request {
        caller: Caller::LOCAL,
        user: None,
        conversation: None,
        // `Chat::run` has reported a variable that cannot be used.
        secrets: crate::requester::secrets().unwrap_or_default(),
        headers: Default::default(),
        query: None,
        body: toolcell_wire::Request::new(format, (&body).into()),
    }
}
