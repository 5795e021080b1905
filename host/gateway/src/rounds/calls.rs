//! Runs the host's calls, each at most once: the journal has a claim on them before they start.

use serde_json::Value;
use toolcell_runtime::{ErrorCode, Report, Setting, Tool};
use toolcell_wire::Turn;

use super::{Rounds, Step};
use crate::attempt::Checkpoint;
use crate::failure::Failure;
use crate::journal::{Deferred, Guard, Outcome, Standing, Writes};
use crate::json::Loose;
use crate::output::Output;
use crate::prompt::{INTERRUPTED, Prompt, as_entries};
use crate::transcript;

pub(super) const NOT_SAVED: &str = "This call was not run: the host could not save it in its journal first.";
const PASSED_BY: &str = "This call was not run: the conversation went on without its result.";

impl Rounds<'_> {
    /// Runs a round's calls, and gives the entries that stand for the round.
    pub(super) async fn run_round(&mut self, step: Step) -> Result<Vec<Value>, Failure> {
        let Step { entries, ours, .. } = step;
        if ours.calls.is_empty() {
            let checkpoint = self.checkpoint(&entries, Vec::new());
            return self.attempt.save(self.rounds, &checkpoint, false).await.map(|()| checkpoint.turns);
        }
        let (work, has_effects) = (self.gateway.running.presence.enter(), self.has_effects(&ours));
        let if_interrupted = self.prompt.answer_unrun(&ours, ErrorCode::Timeout, INTERRUPTED);
        let claim = Checkpoint { runner: Some(work.owner()), ..self.checkpoint(&entries, if_interrupted) };
        let unstarted = self.gateway.runtime.unstarted(&self.prompt.caller, &self.prompt.offers, &ours.calls);
        if let Err(failure) = self.attempt.save(self.rounds, &claim, has_effects).await {
            unstarted.refuse(ErrorCode::Overloaded, NOT_SAVED);
            return Err(failure);
        }
        unstarted.hand_over();
        let (answers, reports) = self.execute(ours, &entries).await;
        let checkpoint = self.checkpoint(&entries, answers);
        let mut writes = Writes::default().durable_if(has_effects);
        writes.put_held_if(self.attempt.has_effects(), &self.attempt.round_key(self.rounds), &checkpoint);
        self.prompt.journal.keep_result(work, writes).await?;
        self.report(reports).await;
        Ok(checkpoint.turns)
    }

    fn checkpoint(&self, entries: &[Value], answers: Vec<Value>) -> Checkpoint {
        Checkpoint {
            mark: self.prompt.history.mark(),
            turns: entries.iter().cloned().chain(answers).collect(),
            tally: self.tally.clone(),
            room: self.prompt.room,
            runner: None,
        }
    }

    /// Runs the host's calls of the last reply, now that the client has answered its own.
    ///
    /// If another request has started them, this waits for their results.
    pub(super) async fn run_deferred(&mut self) -> Result<(), Failure> {
        let Some((deferred, rest)) = self.prompt.waiting.take() else { return Ok(()) };
        let mut has_waited = false;
        let outcome = loop {
            let (stored, unchanged) = self.prompt.journal.read_guarded(&deferred.outcome).await?;
            match deferred.standing(stored) {
                Standing::Waiting => match self.start_deferred(&deferred, unchanged, &rest).await? {
                    Some(outcome) => break outcome,
                    None => continue,
                },
                Standing::Started(Outcome { runner: Some(runner), .. }) if !has_waited => {
                    self.sink.keep_alive_during(self.attempt.wait_for(runner)).await?;
                    has_waited = true;
                }
                Standing::Started(outcome) => break outcome,
                Standing::Unknown => break self.prompt.interrupted(&deferred)?,
            }
        };
        self.prompt.accept(outcome);
        self.prompt.history.push_theirs(rest);
        self.held_outcome = Some(deferred.outcome);
        Ok(())
    }

    /// None if another request was first.
    async fn start_deferred(
        &mut self,
        deferred: &Deferred,
        unchanged: Guard,
        rest: &[Value],
    ) -> Result<Option<Outcome>, Failure> {
        let (turn, work) = (self.prompt.calls_of(deferred)?, self.gateway.running.presence.enter());
        let claim = Outcome { runner: Some(work.owner()), ..self.prompt.interrupted(deferred)? };
        let has_effects = self.has_effects(&turn);
        let mut writes = Writes::guarded(unchanged).durable_if(has_effects);
        writes.put_held_if(has_effects, &deferred.outcome, &claim);
        if !self.prompt.journal.write(writes).await? {
            return Ok(None);
        }
        let (answers, reports) = self.execute(turn, rest).await;
        let outcome = Outcome { answers, room: self.prompt.room, runner: None };
        let mut writes = Writes::default().durable_if(has_effects);
        writes.put_held_if(has_effects, &deferred.outcome, &outcome);
        self.prompt.journal.keep_result(work, writes).await?;
        self.report(reports).await;
        Ok(Some(outcome))
    }

    /// Closes the calls that the history has passed by, so that each gets one audit record and never runs.
    pub(super) async fn close_passed(&mut self) -> Result<(), Failure> {
        for (deferred, outcome) in std::mem::take(&mut self.prompt.passed) {
            let mut writes = Writes::guarded(deferred.still_waiting());
            writes.put(&deferred.outcome, &outcome);
            if self.prompt.journal.write(writes).await? {
                self.record_unrun(&self.prompt.calls_of(&deferred)?, ErrorCode::Denied, PASSED_BY);
            }
        }
        Ok(())
    }

    pub(super) fn record_unrun(&self, turn: &Turn, code: ErrorCode, advice: &str) {
        let Prompt { caller, offers, .. } = &self.prompt;
        self.gateway.runtime.now().record_unrun_calls(caller, offers, &turn.calls, code, advice);
    }

    /// Waiting for the disk and holding room in the journal are worth it only if running a call again could do harm.
    fn has_effects(&self, turn: &Turn) -> bool {
        let (runtime, Prompt { caller, offers, .. }) = (self.gateway.runtime.now(), &self.prompt);
        let mut called = offers.iter().filter(|offer| turn.calls.iter().any(|call| call.name == offer.name));
        called.any(|offer| !runtime.tool(caller, &offer.tool).is_some_and(Tool::is_read_only))
    }

    /// `latest` is what has been said since the history's last entry.
    async fn execute(&mut self, turn: Turn, latest: &[Value]) -> (Vec<Value>, Vec<Report>) {
        let Prompt { caller, dialect, offers, body, room, history, .. } = &mut self.prompt;
        let unstarted = self.gateway.runtime.unstarted(caller, offers, &turn.calls);
        if self.sink.is_open() {
            self.sink.send(vec![Output::KeepAlive]).await;
        }
        let runtime = self.sink.keep_alive_during(self.gateway.runtime.settled()).await;
        unstarted.hand_over();
        let max_calls = self.gateway.limits.calls.saturating_sub(self.tally.calls);
        self.tally.calls += turn.calls.len();
        self.sink.has_run_tools = true;
        let (model, counters) = (body["model"].text(), &mut self.tally.counters);
        let transcript = &|| transcript::write(body, history.entries.iter().chain(latest));
        let setting =
            Setting { offers, model, transcript, max_calls, deadline: self.deadline, room, counters };
        let running = runtime.execute_in(caller, dialect.format(), turn, setting);
        let (answers, reports) = self.sink.keep_alive_during(running).await;
        (as_entries(answers), reports)
    }

    /// This waits for a slow client, so it comes after the results are stored.
    async fn report(&mut self, reports: Vec<Report>) {
        self.sink.send(reports.into_iter().map(|report| Output::Call(Box::new(report))).collect()).await;
    }
}
