//! The loop.

mod calls;

use std::collections::HashSet;
use std::time::Instant;

use serde_json::Value;
use toolcell_runtime::ErrorCode;
use toolcell_store::Written;
use toolcell_wire::{Format, Turn, read_turn};
use tracing::Instrument;

use self::calls::NOT_SAVED;
use crate::attempt::{Attempt, Checkpoint, Retry, Tally};
use crate::choice::Round;
use crate::dialect::{Dialect, Hidden};
use crate::digest::Key;
use crate::entry::{calls, last_thinking, texts};
use crate::exchange::Exchange;
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Deferred, Record, Writes, require_room, response_key};
use crate::json::{Loose, mint_id};
use crate::meter::Meter;
use crate::prompt::Prompt;
use crate::sink::Sink;
use crate::upstream::MAX_REPLY_BYTES;
use crate::{Request, Setup, references, usage};

const NOT_RUN: &str = "This call was not run: the request allowed no more tool calls.";
const NO_ANSWER: &str = "[The request reached its limit on tool use before the model gave an answer.]";

pub(crate) struct Rounds<'a> {
    gateway: &'a Setup<'a>,
    prompt: Prompt<'a>,
    attempt: Attempt<'a>,
    sink: &'a mut Sink,
    deadline: Instant,
    /// Those that are over, an earlier attempt's included.
    rounds: usize,
    tally: Tally,
    /// What this request has added to the history.
    turns: Vec<Value>,
    /// What the client sees of the rounds so far, as one reply.
    shown: Option<Value>,
    /// The results of deferred calls, which the journal holds until this request is answered.
    held_outcome: Option<Key>,
}

/// A round's reply, read.
struct Step {
    entries: Vec<Value>,
    /// The calls to the host's tools.
    ours: Turn,
    has_theirs: bool,
    is_paused: bool,
}

impl Step {
    fn read(dialect: &dyn Dialect, hidden: Hidden<'_>, reply: &Value) -> Result<Self, Failure> {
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

impl<'a> Rounds<'a> {
    /// Gives the reply as the client sees it. If it wants a stream, all but the ending is sent by then.
    pub(crate) async fn run(
        gateway: &'a Setup<'a>,
        request: Request,
        sink: &'a mut Sink,
    ) -> Result<Value, Failure> {
        let (retry, deadline) = (Retry::of(&request.headers), Instant::now() + gateway.limits.timeout);
        let prompt = Prompt::prepare(gateway, request).await?;
        prompt.describe_history(&mut sink.headers);
        let (journal, request) = (prompt.journal.clone(), prompt.identity.clone());
        let beginning = Attempt::begin(gateway.running, journal, request, &retry, gateway.limits.rounds);
        let (attempt, earlier) = sink.keep_alive_during(beginning).await?;
        let mut rounds = Self {
            gateway,
            prompt,
            attempt,
            sink,
            deadline,
            rounds: 0,
            tally: Tally::default(),
            turns: Vec::new(),
            shown: None,
            held_outcome: None,
        };
        rounds.close_passed().await?;
        rounds.run_deferred().await?;
        let start = rounds.prompt.history.mark();
        rounds.turns = rounds.prompt.instruct();
        earlier.into_iter().for_each(|checkpoint| rounds.resume(checkpoint));
        loop {
            gateway.upstreams.admit(&rounds.prompt.caller, rounds.prompt.body["model"].text(), false)?;
            let (round, body) = rounds.next_request();
            let may_go_on = round != Round::Last && !rounds.prompt.choice.forbids_calls();
            let reply = rounds.ask(body, may_go_on).await?;
            usage::add(&mut rounds.tally.usage, &reply["usage"]);
            let step = Step::read(rounds.prompt.dialect, rounds.hidden(), &reply)?;
            if !may_go_on || !step.needs_only_the_host() {
                return rounds.finish(start, round, reply, step).await;
            }
            rounds.go_on(reply, step).await?;
        }
    }

    fn hidden(&self) -> Hidden<'_> {
        Hidden { offers: &self.prompt.offers, text: false }
    }

    fn is_structured(&self) -> bool {
        self.prompt.dialect.output_format(&self.prompt.body).is_some() && !self.prompt.offers.is_empty()
    }

    fn next_request(&mut self) -> (Round, String) {
        let limits = &self.gateway.limits;
        let is_spent = self.rounds + 1 >= limits.rounds
            || self.tally.calls >= limits.calls
            || Instant::now() >= self.deadline;
        let round = match self.rounds {
            0 => Round::First,
            _ if is_spent => Round::Last,
            _ => Round::Later,
        };
        match self.prompt.write(round) {
            // Or an upstream could make the history grow by a whole reply in every round.
            body if round == Round::Later && body.len() > 2 * MAX_REPLY_BYTES => {
                (Round::Last, self.prompt.write(Round::Last))
            }
            body => (round, body),
        }
    }

    async fn ask(&mut self, body: String, may_go_on: bool) -> Result<Value, Failure> {
        let (dialect, holds_text) = (self.prompt.dialect, may_go_on && self.is_structured());
        let hidden = Hidden { offers: &self.prompt.offers, text: false };
        let hides_text =
            |reply: &Value| Step::read(dialect, hidden, reply).is_ok_and(|step| step.needs_only_the_host());
        let (upstream, model) = (&self.prompt.link.upstream.name, self.prompt.body["model"].text());
        let meter =
            Meter::start(self.gateway.observer, upstream, model, self.rounds + 1, self.shown.is_none());
        let exchange = Exchange {
            link: &self.prompt.link,
            is_mid_loop: self.rounds > 0 || self.sink.has_run_tools,
            sink: self.sink,
            hides_text: holds_text.then_some(&hides_text),
            dialect,
            hidden,
        };
        let reply = exchange.run(body.into()).instrument(meter.span.clone()).await;
        meter.end(&reply);
        reply
    }

    /// The rounds of an earlier attempt are not shown again.
    fn resume(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { mark, mut turns, tally, room, .. } = checkpoint;
        if !self.prompt.history.is_at(&mark) {
            turns = self.prompt.dialect.without_thinking(turns);
        }
        (self.tally, self.prompt.room, self.sink.has_run_tools) = (tally, room, true);
        self.append(turns);
    }

    fn append(&mut self, turns: Vec<Value>) {
        self.turns.extend_from_slice(&turns);
        self.prompt.history.push_ours(turns);
        self.rounds += 1;
    }

    async fn go_on(&mut self, reply: Value, step: Step) -> Result<(), Failure> {
        let turns = self.run_round(step).await?;
        self.append(turns);
        self.prompt.dialect.follow(&reply, &mut self.prompt.body);
        self.shown = Some(self.show(reply, self.is_structured()));
        Ok(())
    }

    /// The rounds so far and this one, as one reply under the first one's id.
    fn show(&mut self, mut reply: Value, hides_text: bool) -> Value {
        self.prompt.dialect.hide(&mut reply, Hidden { text: hides_text, ..self.hidden() });
        if let Some(mut earlier) = self.shown.take() {
            reply.set("id", earlier.remove("id"));
            self.prompt.dialect.join(earlier, &mut reply);
        }
        reply
    }

    async fn finish(mut self, start: Mark, round: Round, reply: Value, step: Step) -> Result<Value, Failure> {
        let dialect = self.prompt.dialect;
        let Step { entries, ours, has_theirs, is_paused } = step;
        let is_speechless = !has_theirs && !is_paused && texts(&entries).all(|text| text.trim().is_empty());
        let is_stopped = round == Round::Last || !ours.calls.is_empty() && ours.halt.is_none();
        let mut record = Record {
            mark: start,
            offering: self.prompt.offering.0.clone(),
            room: self.prompt.room,
            ..Record::default()
        };
        record.upstream_id = reply["id"].as_str().map(str::to_owned);
        // Each call needs an answer, even one that will never run.
        let refusal = match ours.halt {
            _ if ours.calls.is_empty() => None,
            Some(halt) => Some((ErrorCode::InvalidInput, halt.advice())),
            None if has_theirs && !self.prompt.choice.forbids_calls() => {
                let (outcome, call_ids) =
                    (Key(mint_id("outcome")), ours.calls.iter().map(|call| call.id.clone()).collect());
                record.deferred = Some(Deferred { outcome, reply: reply.clone(), call_ids, is_marked: true });
                None
            }
            None => Some((ErrorCode::Denied, NOT_RUN)),
        };
        let owed = refusal.map_or(Vec::new(), |(code, advice)| {
            self.record_unrun(&ours, code, advice);
            self.prompt.answer_unrun(&ours, code, advice)
        });
        self.turns.extend(entries);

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
        match self.record(&reply, record, owed).await {
            Err(failure) if has_deferred => {
                self.record_unrun(&ours, ErrorCode::Overloaded, NOT_SAVED);
                Err(failure)
            }
            // The conversation would go on without its hidden rounds. A retry resumes, and records them.
            Err(failure) if has_rounds => Err(failure),
            // This reply hides nothing, so it is good without its record.
            _ => Ok(reply),
        }
    }

    async fn record(&mut self, reply: &Value, mut record: Record, owed: Vec<Value>) -> Result<(), Failure> {
        let (format, shown) = (self.prompt.dialect.format(), self.prompt.dialect.as_seen(reply));
        let key = self.prompt.seen.add_reply(&shown).key;
        let is_stored = format == Format::OpenAiResponses && self.prompt.body["store"] != false;
        let behind_id = is_stored.then(|| Record { turns: owed.clone(), ..record.clone() });
        record.showed_thinking = last_thinking(&shown).is_some();
        record.turns = std::mem::take(&mut self.turns).into_iter().chain(owed).collect();
        let without_rounds = || {
            let mut writes =
                Writes::default().durable_if(self.attempt.has_effects() || record.deferred.is_some());
            self.held_outcome.iter().for_each(|outcome| writes.release(outcome.clone()));
            if let (key, Some(offering)) = &self.prompt.offering {
                writes.put(key, offering);
            }
            behind_id.iter().for_each(|record| writes.put(&response_key(reply["id"].text()), record));
            writes
        };
        let mut writes = without_rounds();
        references::note(format, &self.prompt.caller, &self.prompt.body, reply, &shown, &mut writes);
        writes.put(&key, &record);
        record.deferred.iter().for_each(|deferred| writes.put(&deferred.outcome, &Value::Null));
        let mut written = self.attempt.finish(writes).await?;
        // No retry could store it either. The next request reports the reply as missing, like any that was pushed out.
        if written == Written::TooLarge && record.deferred.is_none() {
            self.prompt
                .journal
                .warn_of_loss("a conversation will go on without the hidden rounds of one reply");
            written = self.attempt.finish(without_rounds()).await?;
        }
        require_room(written).map(drop)
    }
}
