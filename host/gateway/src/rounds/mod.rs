//! The loop: asks the model, runs the host's calls, and asks again, until a reply needs the client.

pub(crate) mod attempt;
mod calls;
mod exchange;
pub(crate) mod journal;
pub(crate) mod meter;
mod prompt;
mod recording;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;
use toolcell_engine::ErrorCode;
use toolcell_policy::{GatewayLimits, UserWords};
use toolcell_runtime::{Runtime, answer_unrun};
use toolcell_wire::{Format, Turn, read_turn};
use tracing::Instrument;

use self::attempt::{Attempt, Attempts, Checkpoint, Retry, Tally};
use self::calls::{DEFERRED, NOT_SAVED, marks_not_stored};
use self::exchange::ModelRound;
use self::journal::KeyLocks;
use self::meter::{OnRound, RoundMeter};
pub(crate) use self::prompt::Prompt;
use crate::api::dialect::{Dialect, Hidden};
use crate::api::entry::{as_entries, calls, last_thinking, texts};
use crate::api::usage;
use crate::digest::Key;
use crate::failure::{Failure, Result};
use crate::history::record::{Deferred, ReplyRecord};
use crate::json::{Loose, mint_id};
use crate::request::Request;
use crate::sink::ReplySink;
use crate::tools::choice::RoundKind;
use crate::upstream::{MAX_REPLY_BYTES, Upstreams};

const NOT_RUN: &str = "This call was not run: the request allowed no more tool calls.";
const NO_ANSWER: &str = "[The request reached its limit on tool use before the model gave an answer.]";

/// What all the requests of one process share.
pub(crate) struct Services {
    pub(crate) runtime: Runtime,
    pub(crate) attempts: Attempts,
    /// For the lists of replies that look alike.
    pub(crate) reply_locks: KeyLocks,
    pub(crate) observer: OnRound,
}

pub(crate) struct ToolLoop<'a> {
    services: &'a Services,
    limits: GatewayLimits,
    prompt: Prompt<'a>,
    attempt: Attempt<'a>,
    sink: &'a mut ReplySink,
    deadline: Instant,
    /// How many rounds are over, an earlier attempt's included.
    rounds: usize,
    tally: Tally,
    /// What this request has added to the history.
    added: Vec<Value>,
    /// What the client sees of the rounds so far, as one reply.
    shown: Option<Value>,
    /// The key of the results of deferred calls, which the journal holds until this request is answered.
    held_results: Option<Key>,
    /// Made for the first calls, and shared by all the later ones.
    user_words: Option<Arc<UserWords>>,
}

/// What the loop needs to know of a round's reply.
struct ParsedReply {
    entries: Vec<Value>,
    /// The calls to the host's tools.
    ours: Turn,
    has_theirs: bool,
    is_paused: bool,
}

impl ParsedReply {
    fn read(dialect: &dyn Dialect, hidden: Hidden<'_>, reply: &Value) -> Result<Self> {
        let entries = dialect.entries(reply);
        // The vendor answers some calls itself, in the same reply.
        let outputs = entries.iter().filter(|item| item["type"].text().ends_with("_output"));
        let answered: HashSet<_> = outputs.map(|item| item["call_id"].text()).collect();
        let has_theirs = calls(&entries).any(|call| !hidden.is_ours(&call) && !answered.contains(call.id));
        let mut ours = Turn { calls: Vec::new(), halt: None };
        if calls(&entries).any(|call| hidden.is_ours(&call)) {
            ours = read_turn(dialect.format(), reply.clone()).map_err(Failure::malformed)?;
            ours.calls.retain(|call| {
                call.toolset.is_none() && hidden.offers.iter().any(|offer| offer.name == call.name)
            });
        }
        Ok(Self { is_paused: dialect.is_paused(reply), entries, ours, has_theirs })
    }

    /// Whether the model can go on without the client.
    fn needs_only_the_host(&self) -> bool {
        !self.has_theirs && (self.is_paused || !self.ours.calls.is_empty() && self.ours.halt.is_none())
    }
}

impl ToolLoop<'_> {
    /// Gives the reply as the client sees it. If the client wants a stream, all but the ending is sent by then.
    ///
    /// A request spends most of its time waiting for the model, and a future is as large as its largest step.
    /// So the other steps are boxed.
    pub(crate) async fn run(services: &Services, request: Request, sink: &mut ReplySink) -> Result<Value> {
        let upstreams = Upstreams::new(&services.runtime);
        let limits = upstreams.config.gateway;
        let (retry, deadline) = (Retry::of(&request.headers), Instant::now() + limits.timeout);
        let (mut prompt, restored) =
            Box::pin(Prompt::prepare(&upstreams, request, &mut sink.conversation)).await?;
        restored.describe(&mut sink.headers);
        let beginning = Box::pin(Attempt::begin(&services.attempts, &prompt, &retry, limits.rounds));
        let (attempt, earlier) = sink.keep_alive_during(beginning).await?;
        // A stream that opened during the wait has named its conversation. The checkpoints still bring their marks.
        let may_move = !prompt.is_conversation_named && !sink.is_open();
        if let Some(first) =
            attempt.conversation().filter(|it| may_move && it != prompt.requester.conversation.id())
        {
            sink.conversation = Some(first.clone());
            prompt.requester = services.runtime.requester_in(
                prompt.client.caller.clone(),
                prompt.client.user.clone(),
                first,
            );
        }
        let tally = Tally { branch: prompt.branch.take(), ..Tally::default() };
        let mut rounds = ToolLoop {
            services,
            limits,
            prompt,
            attempt,
            sink,
            deadline,
            rounds: 0,
            tally,
            added: Vec::new(),
            shown: None,
            held_results: None,
            user_words: None,
        };
        for (deferred, results) in restored.passed {
            Box::pin(rounds.close_passed(deferred, results)).await?;
        }
        if let Some((deferred, rest)) = restored.waiting {
            Box::pin(rounds.run_deferred(deferred, rest)).await?;
        }
        rounds.prompt.history.start_reply();
        rounds.added = rounds.prompt.instruct();
        earlier.into_iter().for_each(|checkpoint| rounds.resume(checkpoint));
        loop {
            // The client can use a conversation's id on any door, as soon as it has the id and some of the model's words.
            rounds.store_marks().await.map_err(|_| marks_not_stored())?;
            upstreams.admit(&rounds.prompt.client.caller, rounds.prompt.body["model"].text(), false)?;
            let (round, body) = rounds.next_request();
            let may_go_on = round != RoundKind::Last && !rounds.prompt.tools.choice.forbids_calls();
            let reply = rounds.ask(body, may_go_on).await?;
            usage::add(&mut rounds.tally.usage, &reply["usage"]);
            let parsed =
                ParsedReply::read(rounds.prompt.client.dialect, rounds.prompt.tools.hidden(), &reply)?;
            rounds.prompt.history.exposure.add_from_model(&parsed.entries);
            rounds.prompt.history.exposure.add_from_search(&rounds.prompt.body, &reply);
            if !may_go_on || !parsed.needs_only_the_host() {
                return Box::pin(rounds.finish(round, reply, parsed)).await;
            }
            Box::pin(rounds.go_on(reply, parsed)).await?;
        }
    }

    fn is_structured(&self) -> bool {
        self.prompt.client.dialect.output_format(&self.prompt.body).is_some()
            && !self.prompt.tools.offers.is_empty()
    }

    fn next_request(&mut self) -> (RoundKind, Bytes) {
        let is_spent = self.rounds + 1 >= self.limits.rounds
            || self.tally.calls >= self.limits.calls
            || Instant::now() >= self.deadline;
        let round = match self.rounds {
            0 => RoundKind::First,
            _ if is_spent => RoundKind::Last,
            _ => RoundKind::Later,
        };
        match self.prompt.write(round) {
            // Without this bound, an upstream could make the history grow by a whole reply in every round.
            body if round == RoundKind::Later && body.len() > 2 * MAX_REPLY_BYTES => {
                (RoundKind::Last, self.prompt.write(RoundKind::Last))
            }
            body => (round, body),
        }
    }

    async fn ask(&mut self, body: Bytes, may_go_on: bool) -> Result<Value> {
        let (dialect, holds_text) = (self.prompt.client.dialect, may_go_on && self.is_structured());
        let hidden = self.prompt.tools.hidden();
        let hides_text = |reply: &Value| {
            ParsedReply::read(dialect, hidden, reply).is_ok_and(|parsed| parsed.needs_only_the_host())
        };
        let meter = RoundMeter::start(
            &self.services.observer,
            &meter::RoundRequest {
                upstream: self.prompt.link.upstream,
                api: dialect.format(),
                model: self.prompt.body["model"].text(),
                conversation: self.prompt.requester.conversation.id().as_str(),
                number: self.rounds + 1,
                is_first: self.shown.is_none(),
                is_streamed: self.sink.splice.is_some(),
                is_structured: self.is_structured(),
                fields: &self.prompt.body,
            },
        );
        let exchange = ModelRound {
            link: &self.prompt.link,
            is_mid_loop: self.rounds > 0 || self.sink.has_run_tools,
            sink: self.sink,
            hides_text: holds_text.then_some(&hides_text),
            dialect,
            hidden,
            body: Some(body),
        };
        let reply = exchange.run().instrument(meter.span.clone()).await;
        meter.end(&reply);
        reply
    }

    /// Adds an earlier attempt's round to the history. The client is not shown it again.
    fn resume(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { start, mut entries, tally, room, marks, .. } = checkpoint;
        self.prompt.history.exposure.add_restored(marks);
        if last_thinking(&entries).is_some() && !self.prompt.history.is_at(&start) {
            entries = self.prompt.client.dialect.without_thinking(entries);
        }
        (self.tally, self.prompt.history.room, self.sink.has_run_tools) = (tally, room, true);
        self.append(entries);
    }

    fn append(&mut self, entries: Vec<Value>) {
        self.added.extend_from_slice(&entries);
        self.prompt.history.push_ours(entries);
        self.rounds += 1;
    }

    async fn go_on(&mut self, reply: Value, parsed: ParsedReply) -> Result<()> {
        let entries = self.run_round(parsed).await?;
        self.append(entries);
        self.prompt.client.dialect.follow(&reply, &mut self.prompt.body);
        self.shown = Some(self.show(reply, self.is_structured()));
        Ok(())
    }

    /// Joins the rounds so far and this one into one reply, under the first one's id.
    fn show(&mut self, mut reply: Value, hides_text: bool) -> Value {
        let dialect = self.prompt.client.dialect;
        dialect.hide(&mut reply, Hidden { text: hides_text, ..self.prompt.tools.hidden() });
        if let Some(mut earlier) = self.shown.take() {
            reply.set("id", earlier.remove("id"));
            dialect.join(earlier, &mut reply);
        }
        reply
    }

    async fn finish(&mut self, round: RoundKind, reply: Value, parsed: ParsedReply) -> Result<Value> {
        let dialect = self.prompt.client.dialect;
        let ParsedReply { entries, ours, has_theirs, is_paused } = parsed;
        let is_speechless = !has_theirs && !is_paused && texts(&entries).all(|text| text.trim().is_empty());
        let is_stopped = round == RoundKind::Last || !ours.calls.is_empty() && ours.halt.is_none();
        let mut deferred = None;
        // Each call needs an answer, even one that will never run.
        let refusal = match ours.halt {
            _ if ours.calls.is_empty() => None,
            Some(halt) => Some((ErrorCode::InvalidInput, halt.advice())),
            None if has_theirs && !self.prompt.tools.choice.forbids_calls() => {
                let call_ids = ours.calls.iter().map(|call| call.id.clone()).collect();
                deferred = Some(Deferred {
                    key: mint_id("outcome"),
                    reply: reply.clone(),
                    call_ids,
                    is_marked: true,
                    is_before_users: false,
                });
                None
            }
            None => Some((ErrorCode::Denied, NOT_RUN)),
        };
        let owed = refusal.map_or(Vec::new(), |(code, advice)| {
            self.refuse(ours.calls.clone(), &code.with(advice));
            as_entries(answer_unrun(dialect.format(), &ours.calls, &code.with(advice)))
        });
        self.added.extend(entries);
        let record = ReplyRecord {
            start: self.prompt.history.position_of_reply(&self.added),
            showed_thinking: false,
            entries: owed,
            deferred,
            offering: self.prompt.tools.offering_key.clone(),
            room: self.prompt.history.room,
            upstream_id: reply["id"].as_str().map(str::to_owned),
            conversation: Some(self.prompt.requester.conversation.id().to_string()),
            branch: self.tally.branch.clone(),
            marks: Some(self.prompt.marks()),
            user_words: Vec::new(),
        };

        let mut reply = self.show(reply, false);
        if !has_theirs {
            dialect.end_turn(&mut reply);
        }
        if is_speechless && is_stopped {
            dialect.say(&mut reply, NO_ANSWER);
            let mut said = Vec::new();
            self.sink.splice.iter_mut().for_each(|splice| splice.say(&reply, NO_ANSWER, &mut said));
            self.sink.send(said).await;
        }
        if let Some(id) = self.sink.splice.as_ref().and_then(|splice| splice.id()) {
            reply.set("id", id);
        }
        if dialect.format() == Format::OpenAiResponses && !self.prompt.previous_id.is_null() {
            reply.set("previous_response_id", self.prompt.previous_id.take());
        }
        usage::report(&mut reply, self.tally.usage.take(), &self.tally.counters);
        let (has_deferred, has_rounds) = (record.deferred.is_some(), self.rounds > 0);
        if let Err(failure) = self.store_marks().await.map_err(|_| marks_not_stored()) {
            if has_deferred {
                self.refuse(ours.calls, &ErrorCode::Overloaded.with(NOT_SAVED));
            }
            return Err(failure);
        }
        match self.record(&reply, record).await {
            // The client may never return, and the journal may lose the calls, so the audit has them from now on.
            Ok(()) if has_deferred => {
                self.refuse(ours.calls, &ErrorCode::Deferred.with(DEFERRED));
                Ok(reply)
            }
            Err(failure) if has_deferred => {
                self.refuse(ours.calls, &ErrorCode::Overloaded.with(NOT_SAVED));
                Err(failure)
            }
            // The conversation would go on without its hidden rounds. A retry resumes, and records them.
            Err(failure) if has_rounds => Err(failure),
            // This reply hides nothing, so it is good without its record.
            _ => Ok(reply),
        }
    }
}

#[test]
fn a_request_that_waits_for_the_model_has_a_small_future() {
    fn size_of_future<A, B, C, F>(_: impl Fn(A, B, C) -> F) -> usize {
        size_of::<F>()
    }
    let size = size_of_future(ToolLoop::run);
    assert!(size <= 12 << 10, "every open stream holds these {size} bytes");
}
