//! Runs the host's calls, each at most once: a lease stores a claim on them before they start.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use http::StatusCode;
use toolcell_engine::{Batch, ErrorCode, Progress, RequestLimits, RunOptions, ToolError};
use toolcell_policy::{ToolSearch, UserWords};
use toolcell_store::{Guard, Lease, ScopedJournal, WriteBatch, Written};
use toolcell_wire::{Call, Entry, Halt, Turn, mint_id};

use super::attempt::Checkpoint;
use super::journal::{require_room, warn_of_loss};
use super::{Prompt, ToolLoop};
use crate::failure::{Failure, Result};
use crate::history::record::{Deferred, DeferredResults, interrupted_answers};
use crate::history::restore::open_results;
use crate::history::{Position, transcript};
use crate::output::Report;
use crate::versions::Version;

pub(super) const NOT_SAVED: &str = "This call was not run: the host could not save it in its journal first.";
pub(super) const DEFERRED: &str =
    "This call waits for the client's results. If it runs, that has a record of its own.";
const PASSED_BY: &str = "This call was not run: the conversation went on without its result.";

impl ToolLoop<'_> {
    /// Runs a round's calls, and gives the entries that stand for the round.
    pub(super) async fn run_round(&mut self, entries: Vec<Entry>, ours: Turn) -> Result<Vec<Entry>> {
        let start = self.prompt.history.position_of_round(&entries);
        if ours.calls.is_empty() {
            let checkpoint = self.checkpoint(start, &entries, Vec::new());
            return self.attempt.save(self.rounds, &checkpoint, false).await.map(|()| checkpoint.entries);
        }
        self.choose_branch(&ours);
        let Prompt { client, link, requester, tools, .. } = &self.prompt;
        let lease = self.services.attempts.leases.issue(&client.journal, self.attempt.round_key(self.rounds));
        let if_interrupted =
            self.checkpoint(start.clone(), &entries, interrupted_answers(link.format, &ours));
        let claim = Checkpoint { runner: Some(lease.token()), ..if_interrupted };
        let has_effects = self.has_effects(&ours);
        let (requester, offers) = (requester.clone(), Arc::clone(&tools.offers));
        let batch = Batch::new(&self.services.runtime, &requester, Some(&offers), ours.calls);
        if let Err(error) = self.store_marks().await {
            batch.refuse(&error);
            return Err(marks_not_stored());
        }
        // The attempt's lease fences this claim, so a request that was taken over runs no call.
        if let Err(failure) = self.attempt.save(self.rounds, &claim, has_effects).await {
            batch.refuse(&ErrorCode::Overloaded.with(NOT_SAVED));
            return Err(failure);
        }
        let (answers, reports) = self.execute(batch, ours.halt, &entries).await;
        let checkpoint = self.checkpoint(start, &entries, answers);
        let results = lease.batch(&checkpoint, self.attempt.has_effects(), has_effects);
        let journal = self.prompt.client.journal.clone();
        self.complete(&journal, lease, results, reports).await.map(|()| checkpoint.entries)
    }

    fn checkpoint(&self, start: Position, entries: &[Entry], answers: Vec<Entry>) -> Checkpoint {
        Checkpoint {
            version: Version,
            upstream: Some(self.prompt.link.upstream.name.clone()),
            usage: self.usages.last().cloned().unwrap_or_default(),
            start,
            entries: entries.iter().cloned().chain(answers).collect(),
            tally: self.tally.clone(),
            room: self.prompt.history.room,
            runner: None,
            marks: Some(self.prompt.marks()),
        }
    }

    /// Runs the host's calls of the last reply, now that the client has answered its own with `rest`.
    ///
    /// If another request has started them, this waits for their results.
    pub(super) async fn run_deferred(&mut self, deferred: Deferred, rest: Vec<Entry>) -> Result<()> {
        let results = loop {
            let settled =
                self.attempt.watch.read_settled(self.prompt.client.journal_of(&deferred), &deferred.key);
            let (stored, unchanged) = self.sink.keep_alive_during(settled).await?;
            let stored = open_results(stored, self.prompt.client.format);
            if !deferred.is_waiting(&stored) {
                let lost = || deferred.interrupted(self.prompt.history.room);
                break stored.flatten().map_or_else(lost, Ok)?;
            }
            if let Some(results) = self.start_deferred(&deferred, unchanged, &rest).await? {
                break results;
            }
        };
        self.prompt.history.push_results(results);
        self.prompt.history.push_theirs(rest);
        self.held_results = Some(deferred.key);
        Ok(())
    }

    /// None if another request was first.
    async fn start_deferred(
        &mut self,
        deferred: &Deferred,
        unchanged: Guard,
        rest: &[Entry],
    ) -> Result<Option<DeferredResults>> {
        let (format, room) = (deferred.reply.format(), self.prompt.history.room);
        // This comes before the claim, so that the calls still wait if it fails.
        self.store_marks().await.map_err(|_| marks_not_stored())?;
        let turn = deferred.calls()?;
        self.choose_branch(&turn);
        let journal = self.prompt.client.journal_of(deferred).clone();
        let mut lease = self.services.attempts.leases.issue(&journal, deferred.key.clone());
        let claim = DeferredResults {
            version: Version,
            answers: interrupted_answers(format, &turn),
            room,
            runner: Some(lease.token()),
            marks: Some(self.prompt.marks()),
        };
        let has_effects = self.has_effects(&turn);
        if !require_room(lease.acquire(unchanged, lease.batch(&claim, has_effects, has_effects)).await?)? {
            return Ok(None);
        }
        let (requester, offers) = (self.prompt.requester.clone(), Arc::clone(&self.prompt.tools.offers));
        let batch = Batch::new(&self.services.runtime, &requester, Some(&offers), turn.calls);
        self.user_words = Some(Arc::new(UserWords::new(self.prompt.history.user_texts(rest))));
        let (answers, reports) = self.execute(batch, turn.halt, rest).await;
        let (room, marks) = (self.prompt.history.room, Some(self.prompt.marks()));
        let results = DeferredResults { version: Version, answers, room, runner: None, marks };
        let writes = lease.batch(&results, has_effects, has_effects);
        self.complete(&journal, lease, writes, reports).await.map(|()| Some(results))
    }

    /// Closes calls that the history has passed by, so that each gets one audit record and never runs.
    pub(super) async fn close_passed(&mut self, deferred: Deferred, results: DeferredResults) -> Result<()> {
        let mut writes = WriteBatch { guard: Some(deferred.still_waiting()), ..WriteBatch::default() };
        writes.put(&deferred.key, &results);
        if require_room(self.prompt.client.journal_of(&deferred).write(writes).await?)? {
            self.refuse(deferred.calls()?.calls, &ErrorCode::Denied.with(PASSED_BY));
        }
        Ok(())
    }

    /// Records `calls` as answered with `error`, and not run.
    pub(super) fn refuse(&self, calls: Vec<Call>, error: &ToolError) {
        let Prompt { requester, tools, .. } = &self.prompt;
        Batch::new(&self.services.runtime, requester, Some(&tools.offers), calls).refuse(error);
    }

    pub(super) fn store_marks(&self) -> impl Future<Output = Result<(), ToolError>> {
        self.prompt.history.exposure.store(&self.services.runtime, &self.prompt.requester)
    }

    /// Many chats can go on from one opening, such as a stored greeting, and so be in one conversation. Unless the
    /// client names that, each gets a state of its own from the first call that could keep one.
    fn choose_branch(&mut self, turn: &Turn) {
        let (catalog, Prompt { client, tools, .. }) = (self.services.runtime.catalog(), &self.prompt);
        let has_state = |name: &str| {
            let access = catalog.tool(&client.caller, name).map(|tool| tool.plugin.runner.access());
            name == ToolSearch::CALL || access.is_some_and(|it| it.has_conversation_state() || it.can_call())
        };
        let mut called =
            tools.offers.iter().filter(|offer| turn.calls.iter().any(|call| call.name == offer.name));
        if self.tally.branch.is_none() && called.any(|offer| has_state(&offer.tool)) {
            let is_named = self.prompt.is_conversation_named;
            self.tally.branch = Some(if is_named { String::new() } else { mint_id("branch") });
        }
    }

    /// Whether running a call again could do harm. Only then is a write worth a wait for the disk and a hold.
    fn has_effects(&self, turn: &Turn) -> bool {
        let (catalog, Prompt { client, tools, .. }) = (self.services.runtime.catalog(), &self.prompt);
        let mut called =
            tools.offers.iter().filter(|offer| turn.calls.iter().any(|call| call.name == offer.name));
        called.any(|offer| {
            !catalog.tool(&client.caller, &offer.tool).is_some_and(|tool| tool.definition.hints.is_read_only)
        })
    }

    /// `latest` is what has been said since the history's last entry.
    async fn execute(
        &mut self,
        batch: Batch<'_>,
        halt: Option<Halt>,
        latest: &[Entry],
    ) -> (Vec<Entry>, Vec<Report>) {
        let format = self.prompt.answer_format();
        let Prompt { translation, link, history, tools, .. } = &mut self.prompt;
        if self.sink.is_open() {
            self.sink.keep_alive().await;
        }
        let max_calls = self.limits.calls.saturating_sub(self.tally.calls);
        self.sink.has_run_tools = true;
        let (calls_made, counters) = (AtomicUsize::new(batch.count()), self.tally.counters.clone().into());
        let transcript =
            &|| Some(transcript::write(translation.client(), history.entries().iter().chain(latest)));
        let request = Some(RequestLimits {
            model: &link.model,
            client_tools: &|| tools.theirs.callable(),
            branch: self.tally.branch.as_deref().unwrap_or_default(),
            max_calls,
            calls_made: &calls_made,
            deadline: self.deadline,
            counters: &counters,
        });
        let read_words = || Arc::new(UserWords::new(history.user_texts(&[])));
        let user_words = Some(Arc::clone(self.user_words.get_or_insert_with(read_words)));
        let options =
            RunOptions { halt, transcript: Some(transcript), request, user_words, ..RunOptions::default() };
        let (calls, results) = match &mut self.watched {
            Some(watched) => Box::pin(watched.run(self.sink, batch.run(options))).await,
            None => self.sink.keep_alive_during(pin!(batch.run(options))).await,
        };
        self.tally.calls += calls_made.into_inner();
        self.tally.counters = counters.into_inner();
        let answers = toolcell_runtime::answers(format, &calls, &results, &mut history.room);
        let reports = calls.into_iter().zip(results).map(|(call, result)| Report {
            name: call.name,
            input: call.input.unwrap_or_default(),
            error: result.error().cloned(),
            receipt: (result.progress() == Progress::Started).then(|| result.receipt().clone()),
        });
        (Entry::all_in(format, &answers), reports.collect())
    }

    /// Stores the results of calls in place of their claim. If they do not fit, the claim stays, so that the calls
    /// are not repeated, and this request goes on with the results that it has.
    async fn complete(
        &mut self,
        journal: &ScopedJournal,
        lease: Lease,
        results: WriteBatch,
        reports: Vec<Report>,
    ) -> Result<()> {
        if lease.complete(journal, results).await? != Written::Done {
            warn_of_loss(journal, "a retry will not get the results of some calls");
        }
        // Sending waits for a slow client, so it comes after the results are stored.
        self.sink.flush().await;
        self.sink.report(reports).await;
        Ok(())
    }
}

/// The engine's own message is for a model, and says that a result is withheld.
pub(super) fn marks_not_stored() -> Failure {
    let message = "The host cannot store this conversation's marks, so no tool can run in it. Its database has failed, or \
        this key has as many conversations as `max_conversations` under [flow] allows. Try again later.";
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, "marks_unavailable", message)
}
