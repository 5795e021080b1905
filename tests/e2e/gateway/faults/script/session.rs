//! The host under test, and one client's conversation through it.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::upstream::Upstream;
use super::{Answer, Api, Messages, Reply, Sent, each_case, pick, with};
use crate::doors::support::{ECHO, with_board};
use crate::gateway::Client;
use crate::harness::{PATIENCE, Server, Site};

const NAMES: [&str; 3] = ["messages", "chat", "responses"];

/// It has `echo`, and an upstream for each API, which serves `messages-*`, `chat-*` or `responses-*`.
pub(crate) struct Host {
    pub(crate) site: Site,
    upstream: Upstream,
    sessions: AtomicUsize,
}

/// The client has one tool, `ask`.
#[derive(Clone)]
pub(crate) struct Session<'a> {
    pub(crate) client: Client,
    /// The client's API.
    pub(crate) from: Api,
    /// The upstream's API.
    pub(crate) to: Api,
    pub(crate) host: &'a Host,
    /// Picks the upstream's script. A host's first session has 0.
    pub(crate) number: usize,
}

impl Host {
    pub(crate) fn new() -> Self {
        Self::with("", "")
    }

    /// `settings` go into each upstream's table. `config` comes first in the file, and may use `${UPSTREAM}`.
    pub(crate) fn with(settings: &str, config: &str) -> Self {
        let upstream = Upstream::start();
        let tables = Api::ALL.map(|api| {
            let (name, api) = (pick(api, NAMES), pick(api, ["anthropic", "openai-chat", "openai-responses"]));
            format!("[upstreams.{name}]\napis = ['{api}']\nbase_url = '${{UPSTREAM}}'\nmodels = ['{name}-*']\n{settings}\n")
        });
        let site =
            with_board(&format!("{config}\n{}{ECHO}", tables.concat())).env("UPSTREAM", &upstream.origin.url);
        Self { site, upstream, sessions: AtomicUsize::new(0) }
    }

    pub(crate) fn origin(&self) -> &crate::network::origin::Origin {
        &self.upstream.origin
    }

    pub(crate) fn session(&self, server: &Server, from: Api, to: Api, streams: bool) -> Session<'_> {
        let (client, number) = (Client::new(server, from, streams), self.sessions.fetch_add(1, SeqCst));
        let mut session = Session { client, from, to, host: self, number };
        session.switch_to(to);
        if from == Messages {
            session.set(json!({"max_tokens": 4096}));
        }
        session
    }

    /// Starts the host, and runs `test` whole and streamed for each client's and upstream's API that `applies` to.
    #[track_caller]
    pub(crate) fn pairs(&self, applies: impl Fn(Api, Api) -> bool, test: impl Fn(Session) + Sync) {
        self.run(applies, &[false, true], test);
    }

    /// Like [`Host::pairs`], but only streamed.
    #[track_caller]
    pub(crate) fn streamed_pairs(&self, applies: impl Fn(Api, Api) -> bool, test: impl Fn(Session) + Sync) {
        self.run(applies, &[true], test);
    }

    #[track_caller]
    fn run(&self, applies: impl Fn(Api, Api) -> bool, modes: &[bool], test: impl Fn(Session) + Sync) {
        let server = self.site.serve();
        let pairs = Api::ALL.into_iter().flat_map(|from| Api::ALL.map(|to| (from, to)));
        let mut cases = Vec::new();
        for (from, to) in pairs.filter(|(from, to)| applies(*from, *to)) {
            for &streams in modes {
                let name = format!(
                    "{} on {}, {}",
                    pick(from, NAMES),
                    pick(to, NAMES),
                    if streams { "streamed" } else { "whole" }
                );
                cases.push((name, self.session(&server, from, to, streams)));
            }
        }
        each_case(cases, test);
    }
}

impl Session<'_> {
    /// A new conversation with the same settings, and a script of its own.
    pub(crate) fn another(&self) -> Self {
        let mut session = Self { number: self.host.sessions.fetch_add(1, SeqCst), ..self.clone() };
        session.client.history.clear();
        session.switch_to(self.to);
        session
    }

    /// Changes the model.
    pub(crate) fn switch_to(&mut self, to: Api) -> &mut Self {
        self.to = to;
        self.set(json!({"model": format!("{}-{}", pick(to, NAMES), self.number)}))
    }

    /// Adds or replaces fields of the request. Null removes one.
    pub(crate) fn set(&mut self, fields: Value) -> &mut Self {
        self.client.settings = with(self.client.settings.take(), &fields);
        self.client.settings.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self
    }

    pub(crate) fn header(&mut self, name: &'static str, value: &str) -> &mut Self {
        self.client = self.client.clone().with_header(name, value);
        self
    }

    /// Adds a reply to the upstream's script.
    pub(crate) fn play(&mut self, reply: impl Into<Reply>) -> &mut Self {
        self.host.upstream.script(self.number, |script| script.replies.push_back(reply.into()));
        self
    }

    pub(crate) fn push(&mut self, entry: Value) -> &mut Self {
        self.client.history.push(entry);
        self
    }

    pub(crate) fn write(&mut self, content: impl Into<Value>) -> &mut Self {
        self.push(json!({"role": "user", "content": content.into()}))
    }

    /// No other session asks the same, so that the journal can tell their conversations apart.
    pub(crate) fn write_question(&mut self) -> &mut Self {
        self.write(format!("Question {}?", self.number))
    }

    pub(crate) fn send(&mut self) -> Answer {
        self.client.send()
    }

    #[track_caller]
    pub(crate) fn ask(&mut self) -> Answer {
        self.write_question().send().ok()
    }

    /// Gives each call in `asked` the result "theirs".
    #[track_caller]
    pub(crate) fn answer(&mut self, asked: &Answer) -> Answer {
        self.client.write_results(asked).send().ok()
    }

    /// The upstream's requests since this was last asked.
    pub(crate) fn sent(&self) -> Vec<Sent> {
        let sent = self.host.upstream.script(self.number, |script| std::mem::take(&mut script.sent));
        sent.iter().for_each(Sent::check);
        sent
    }

    #[track_caller]
    pub(crate) fn last_sent(&self) -> Sent {
        self.sent().pop().expect("the upstream was not asked")
    }

    /// What the upstream gets for the first question of another conversation, with these fields.
    #[track_caller]
    pub(crate) fn sent_for(&self, fields: Value) -> Sent {
        let mut session = self.another();
        session.set(fields).ask();
        session.last_sent()
    }

    /// Posts exactly `body`, and gives the response's head and text.
    pub(crate) fn post(&self, path: &str, body: &str) -> (ureq::http::response::Parts, String) {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = agent.timeout_global(Some(PATIENCE)).build().into();
        let request = agent.post(format!("http://{}{path}", self.client.address));
        let request =
            self.client.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, mut body) = request.send(body).unwrap().into_parts();
        (head, body.read_to_string().unwrap())
    }

    /// Sends the history, and gives every event as it arrives. A comment is the string ":".
    pub(crate) fn watch(&self) -> impl Iterator<Item = Value> + use<> {
        let response = self.client.open();
        assert_eq!(response.status(), 200);
        BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap).filter_map(|line| {
            match line.strip_prefix("data: ") {
                Some(data) => Some(serde_json::from_str(data).unwrap_or_else(|_| data.into())),
                None => line.starts_with(':').then(|| ":".into()),
            }
        })
    }
}
