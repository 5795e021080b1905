//! The loop.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::Value;
use toolcell_runtime::{ErrorCode, Setting};
use toolcell_wire::{Format, Turn, read_turn};
use tracing::Instrument;

use crate::attempt::{Attempt, Checkpoint, Retry, Tally};
use crate::choice::Round;
use crate::dialect::{Dialect, Hidden};
use crate::digest::Key;
use crate::entry::{calls, last_thinking, texts};
use crate::exchange::Exchange;
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Deferred, Outcome, Record, Writes, item_key, response_key};
use crate::json::{Loose, mint_id};
use crate::meter::Meter;
use crate::output::Output;
use crate::prompt::{INTERRUPTED, Prompt, as_entries};
use crate::sink::Sink;
use crate::upstream::MAX_REPLY_BYTES;
use crate::{Request, Setup, transcript, usage};

const NOT_RUN: &str = "This call was not run: the request allowed no more tool calls.";
const NO_ANSWER: &str = "[The request reached its limit on tool use before the model gave an answer.]";

pub(crate) struct Rounds<'a> {
    gateway: &'a Setup<'a>,
    prompt: Prompt<'a>,
    sink: &'a mut Sink,
    deadline: Instant,
    /// Those that are over, an earlier attempt's included.
    rounds: usize,
    tally: Tally,
    /// What this request has added to the history.
    turns: Vec<Value>,
    /// What the client sees of the rounds so far, as one reply.
    shown: Option<Value>,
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
        let (attempt, earlier) = Attempt::begin(
            gateway.running,
            &prompt.journal,
            prompt.identity.clone(),
            &retry,
            gateway.limits.rounds,
        )
        .await?;
        let mut rounds = Self {
            gateway,
            prompt,
            sink,
            deadline,
            rounds: 0,
            tally: Tally::default(),
            turns: Vec::new(),
            shown: None,
        };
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
                return Ok(rounds.finish(&attempt, start, round, reply, step).await);
            }
            rounds.go_on(&attempt, reply, step).await?;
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
        let Checkpoint { mark, mut turns, tally, room } = checkpoint;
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

    fn checkpoint(&self, entries: &[Value], answers: Vec<Value>) -> Checkpoint {
        let turns = entries.iter().cloned().chain(answers).collect();
        Checkpoint {
            mark: self.prompt.history.mark(),
            turns,
            tally: self.tally.clone(),
            room: self.prompt.room,
        }
    }

    async fn go_on(&mut self, attempt: &Attempt<'_>, reply: Value, step: Step) -> Result<(), Failure> {
        let (mut answers, has_calls) = (Vec::new(), !step.ours.calls.is_empty());
        if has_calls {
            let if_interrupted = self.prompt.answer_unrun(&step.ours, ErrorCode::Timeout, INTERRUPTED);
            attempt
                .save(&self.prompt.journal, self.rounds, &self.checkpoint(&step.entries, if_interrupted))
                .await?;
            answers = self.execute(step.ours, &step.entries).await;
        }
        let checkpoint = self.checkpoint(&step.entries, answers);
        attempt.save(&self.prompt.journal, self.rounds, &checkpoint).await?;
        self.append(checkpoint.turns);
        self.prompt.dialect.follow(&reply, &mut self.prompt.body);
        self.shown = Some(self.show(reply, self.is_structured()));
        Ok(())
    }

    /// Runs the host's calls of the last reply, now that the client has answered its own.
    async fn run_deferred(&mut self) -> Result<(), Failure> {
        let Some((deferred, rest)) = self.prompt.waiting.take() else { return Ok(()) };
        let turn = self.prompt.calls_of(&deferred)?;
        let answers = self.prompt.answer_unrun(&turn, ErrorCode::Timeout, INTERRUPTED);
        let mut outcome = Outcome { answers, room: self.prompt.room };
        if self.prompt.journal.claim(&deferred.outcome, &outcome).await? {
            outcome = Outcome { answers: self.execute(turn, &rest).await, room: self.prompt.room };
            self.prompt.journal.write(Writes::one(&deferred.outcome, &outcome)).await?;
        }
        self.prompt.accept(outcome);
        self.prompt.history.push_theirs(rest);
        Ok(())
    }

    /// `latest` is what has been said since the history's last entry.
    async fn execute(&mut self, turn: Turn, latest: &[Value]) -> Vec<Value> {
        let Prompt { caller, dialect, offers, body, room, history, .. } = &mut self.prompt;
        let max_calls = self.gateway.limits.calls.saturating_sub(self.tally.calls);
        self.tally.calls += turn.calls.len();
        self.sink.has_run_tools = true;
        let (model, counters) = (body["model"].text(), &mut self.tally.counters);
        let transcript = &|| transcript::write(body, history.entries.iter().chain(latest));
        let setting =
            Setting { offers, model, transcript, max_calls, deadline: self.deadline, room, counters };
        let runtime = self.gateway.runtime;
        let running =
            async { runtime.settled().await.execute_in(caller, dialect.format(), turn, setting).await };
        if self.sink.is_open() {
            self.sink.send(vec![Output::KeepAlive]).await;
        }
        let (answers, reports) = self.sink.keep_alive_during(running).await;
        self.sink.send(reports.into_iter().map(|report| Output::Call(Box::new(report))).collect()).await;
        as_entries(answers)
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

    async fn finish(
        mut self,
        attempt: &Attempt<'_>,
        start: Mark,
        round: Round,
        reply: Value,
        step: Step,
    ) -> Value {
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
        let owed = match ours.halt {
            _ if ours.calls.is_empty() => Vec::new(),
            Some(halt) => self.prompt.answer_unrun(&ours, ErrorCode::InvalidInput, halt.advice()),
            None if has_theirs && !self.prompt.choice.forbids_calls() => {
                let call_ids = ours.calls.into_iter().map(|call| call.id).collect();
                record.deferred =
                    Some(Deferred { outcome: Key(mint_id("outcome")), reply: reply.clone(), call_ids });
                Vec::new()
            }
            None => self.prompt.answer_unrun(&ours, ErrorCode::Denied, NOT_RUN),
        };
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
        // The answer is good without its record, and the failure is in the log.
        _ = self.record(attempt, &reply, record, owed).await;
        reply
    }

    async fn record(
        &mut self,
        attempt: &Attempt<'_>,
        reply: &Value,
        mut record: Record,
        owed: Vec<Value>,
    ) -> Result<(), Failure> {
        let (mut writes, shown) = (Writes::default(), self.prompt.dialect.as_seen(reply));
        attempt.mark_answered(&mut writes);
        if let (key, Some(offering)) = &self.prompt.offering {
            writes.put(key, offering);
        }
        if self.prompt.dialect.format() == Format::OpenAiResponses && self.prompt.body["store"] != false {
            writes.put(&response_key(reply["id"].text()), &Record { turns: owed.clone(), ..record.clone() });
            for item in shown.iter().filter(|item| item["id"].is_string()) {
                writes.put(&item_key(item["id"].text()), item);
            }
        }
        record.showed_thinking = last_thinking(&shown).is_some();
        record.turns = std::mem::take(&mut self.turns).into_iter().chain(owed).collect();
        writes.put(&self.prompt.seen.add_reply(&shown), &record);
        self.prompt.journal.write(writes).await
    }
}
