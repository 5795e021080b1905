//! The loop: asks the model, runs the host's calls, and asks again, until a reply needs the client.

pub(crate) mod attempt;
mod budget;
mod calls;
mod exchange;
pub(crate) mod journal;
pub(crate) mod meter;
mod prompt;
mod recording;
mod turn;
mod watched;

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use toolcell_engine::ErrorCode;
use toolcell_policy::{GatewayLimits, UserWords};
use toolcell_runtime::{Runtime, answer_unrun};
use toolcell_wire::{Entry, Format, Reply, Usage, mint_id};
use tracing::Instrument;

use self::attempt::{Attempt, Attempts, Checkpoint, Retry, Tally};
use self::calls::{DEFERRED, NOT_SAVED, marks_not_stored};
use self::exchange::ModelRound;
use self::journal::{KeyLocks, LateRecords};
use self::meter::{OnRound, RoundMeter, RoundRequest};
pub(crate) use self::prompt::Prompt;
use self::turn::SortedTurn;
use self::watched::Watched;
use crate::digest::Key;
use crate::failure::{Failure, Result};
use crate::history::record::{Deferred, ReplyRecord};
use crate::history::seen::RecentExchanges;
use crate::request::Request;
use crate::sink::ReplySink;
use crate::tools::choice::RoundKind;
use crate::upstream::{MAX_REPLY_BYTES, Upstreams};
use crate::versions::Version;

const NOT_RUN: &str = "This call was not run: the request allowed no more tool calls.";
const NO_ANSWER: &str = "[The request reached its limit on tool use before the model gave an answer.]";
const NO_WORDS: &str = "[The model's turn ended without an answer.]";

/// What all the requests of one process share.
pub(crate) struct Services {
    pub(crate) runtime: Runtime,
    pub(crate) attempts: Attempts,
    /// For the lists of replies that look alike.
    pub(crate) reply_locks: KeyLocks,
    pub(crate) late_records: LateRecords,
    pub(crate) recent: RecentExchanges,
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
    added: Vec<Entry>,
    /// The usage of each round, in the client's format.
    usages: Vec<Usage>,
    /// Whether this attempt has asked the model.
    has_asked: bool,
    /// Set if the client is to see the host's calls.
    watched: Option<Watched>,
    /// The key of the results of deferred calls, which the journal holds until this request is answered.
    held_results: Option<Key>,
    /// Made for the first calls, and shared by all the later ones.
    user_words: Option<Arc<UserWords>>,
}

impl ToolLoop<'_> {
    /// Gives the reply as the client sees it. If the client wants a stream, all but the ending is sent by then.
    ///
    /// A request spends most of its time waiting for the model, and a future is as large as its largest step.
    /// So the other steps are boxed.
    pub(crate) async fn run(services: &Services, request: Request, sink: &mut ReplySink) -> Result<Reply> {
        let upstreams = Upstreams::new(&services.runtime);
        let limits = upstreams.config.gateway;
        let (retry, deadline) = (Retry::of(&request.headers), Instant::now() + limits.timeout);
        let shows_calls = request.shows_calls()?;
        let (mut prompt, restored) =
            Box::pin(Prompt::prepare(&upstreams, services, request, &mut sink.conversation)).await?;
        restored.describe(&mut sink.headers);
        prompt.describe(&mut sink.headers);
        prompt.adapt(&mut sink.assembler);
        // The loop checks before each round, which is too late for the calls that wait from the last request.
        if restored.waiting.is_some() {
            services.runtime.budgets.check(&prompt.requester).await?;
        }
        let beginning = Box::pin(Attempt::begin(&services.attempts, &prompt, &retry, limits.rounds));
        let (attempt, earlier) = sink.keep_alive_during(beginning).await?;
        // A stream that opened during the wait has named its conversation. The checkpoints still bring their marks.
        let may_move = !prompt.is_conversation_named && !sink.is_open();
        if let Some(first) =
            attempt.conversation().filter(|it| may_move && it != prompt.requester.conversation.id())
        {
            sink.conversation = Some(first.clone());
            let (caller, user) = (prompt.client.caller.clone(), prompt.client.user.clone());
            prompt.requester.conversation = services.runtime.requester_in(caller, user, first).conversation;
        }
        let tally = Tally { branch: prompt.branch.take(), ..Tally::default() };
        let watched = shows_calls.then(|| Watched::new(&mut prompt.requester));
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
            usages: Vec::new(),
            has_asked: false,
            watched,
            held_results: None,
            user_words: None,
        };
        for (deferred, results) in restored.passed {
            Box::pin(rounds.close_passed(deferred, results)).await?;
        }
        if let Some((deferred, rest)) = restored.waiting {
            Box::pin(rounds.attempt.list()).await?;
            Box::pin(rounds.run_deferred(deferred, rest)).await?;
        }
        rounds.prompt.history.start_reply();
        rounds.added = rounds.prompt.instruct();
        earlier.into_iter().for_each(|checkpoint| rounds.resume(checkpoint));
        loop {
            // The client can use a conversation's id on any door, as soon as it has the id and some of the model's words.
            rounds.store_marks().await.map_err(|_| marks_not_stored())?;
            upstreams.admit(&rounds.prompt.client.caller, rounds.prompt.asked().model()?, false)?;
            if let Some(words) = rounds.check_budget().await? {
                return Box::pin(rounds.end_over_budget(&words)).await;
            }
            let (round, body) = rounds.next_request()?;
            let may_go_on = round != RoundKind::Last && !rounds.prompt.tools.choice.forbids_calls();
            let reply = rounds.ask(body, may_go_on).await?;
            let turn = rounds.take(reply)?;
            if !turn.ours.calls.is_empty() || turn.is_paused {
                Box::pin(rounds.attempt.list()).await?;
            }
            let goes_on = may_go_on && turn.needs_only_the_host();
            // An SDK parses all the text of a structured reply as JSON, so only the last round's may show.
            let hides_text = goes_on && rounds.is_structured();
            if hides_text && rounds.has_streamed_words_of(&turn) {
                return Err(Failure::malformed(
                    "it began a structured answer, and then called a tool that nobody offered",
                ));
            }
            rounds.sink.assembler.end_round(&turn.our_ids, hides_text);
            if !goes_on {
                return Box::pin(rounds.finish((round == RoundKind::Last).then_some(NO_ANSWER), turn)).await;
            }
            Box::pin(rounds.go_on(turn)).await?;
        }
    }

    fn is_structured(&self) -> bool {
        self.prompt.asked().output_format().is_some()
    }

    /// Text is held back only if the host offers tools. Without any, it still answers a call to an unknown name.
    fn has_streamed_words_of(&self, turn: &SortedTurn) -> bool {
        self.sink.assembler.is_streamed()
            && self.prompt.tools.offers.is_empty()
            && !turn.ours.calls.is_empty()
            && turn.entries.iter().flat_map(Entry::texts).any(|text| !text.is_blank())
    }

    fn next_request(&mut self) -> Result<(RoundKind, Bytes)> {
        let is_spent = self.rounds + 1 >= self.limits.rounds
            || self.tally.calls >= self.limits.calls
            || Instant::now() >= self.deadline;
        let round = match self.rounds {
            0 => RoundKind::First,
            _ if is_spent => RoundKind::Last,
            _ => RoundKind::Later,
        };
        match self.prompt.write(round)? {
            // Without this bound, an upstream could make the history grow by a whole reply in every round.
            body if round == RoundKind::Later && body.len() > 2 * MAX_REPLY_BYTES => {
                Ok((RoundKind::Last, self.prompt.write(RoundKind::Last)?))
            }
            body => Ok((round, body)),
        }
    }

    async fn ask(&mut self, body: Bytes, may_go_on: bool) -> Result<Reply> {
        let (is_structured, Prompt { link, sent, requester, tools, .. }) =
            (self.is_structured(), &self.prompt);
        let request = RoundRequest {
            upstream: link.upstream,
            sent,
            conversation: requester.conversation.id().as_str(),
            number: self.rounds + 1,
            is_first: !std::mem::replace(&mut self.has_asked, true),
            is_structured,
        };
        let meter = RoundMeter::start(&self.services.observer, &request);
        let exchange = ModelRound {
            link,
            is_mid_loop: self.rounds > 0 || self.sink.has_run_tools,
            sink: self.sink,
            is_hosts: &|call| tools.is_hosts(call),
            holds_text: may_go_on && is_structured && !tools.offers.is_empty(),
            body: Some(body),
            charge: &|reply, so_far| budget::charge(self.services, &self.prompt, reply, so_far),
            is_charge_due: false,
        };
        let asking = pin!(exchange.run().instrument(meter.span.clone()));
        let reply = self.attempt.list_during(asking).await;
        meter.end(&reply);
        self.services.runtime.budgets.settle(&requester.caller).await;
        reply
    }

    /// Counts a round's reply, and sorts its calls.
    fn take(&mut self, reply: Reply) -> Result<SortedTurn> {
        let usage = reply.usage(self.prompt.client.format);
        self.tally.usage.add(&usage);
        self.usages.push(usage);
        let turn = SortedTurn::new(&self.prompt, reply)?;
        self.prompt.history.exposure.add_from_model(&turn.entries);
        self.prompt.history.exposure.add_from_search(&self.prompt.sent, &turn.reply);
        Ok(turn)
    }

    /// Adds an earlier attempt's round to the history. The client is not shown it again.
    fn resume(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { upstream, start, entries, usage, tally, room, marks, .. } = checkpoint;
        self.prompt.history.exposure.add_restored(marks);
        let (entries, _) = self.prompt.history.admit(entries, &start, upstream.as_deref());
        (self.tally, self.prompt.history.room, self.sink.has_run_tools) = (tally, room, true);
        self.usages.push(usage);
        self.append(entries);
    }

    fn append(&mut self, entries: Vec<Entry>) {
        self.added.extend_from_slice(&entries);
        self.prompt.history.push_ours(entries);
        self.rounds += 1;
    }

    async fn go_on(&mut self, turn: SortedTurn) -> Result<()> {
        self.sink.flush().await;
        self.prompt.sent.follow(&turn.reply);
        let entries = self.run_round(turn.entries, turn.ours).await?;
        self.append(entries);
        Ok(())
    }

    /// `cut_short` is set if a limit has ended the loop. It is what the host says if the model said nothing.
    async fn finish(&mut self, cut_short: Option<&str>, turn: SortedTurn) -> Result<Reply> {
        let SortedTurn { reply, entries, ours, our_ids, faults, has_theirs, is_paused } = turn;
        let is_speechless =
            !has_theirs && !is_paused && entries.iter().flat_map(Entry::texts).all(|it| it.is_blank());
        let is_stopped = cut_short.is_some() || !ours.calls.is_empty() && ours.halt.is_none();
        let mut deferred = None;
        // Each call needs an answer, even one that will never run.
        let refusal = match ours.halt {
            _ if ours.calls.is_empty() => None,
            Some(halt) => Some((ErrorCode::InvalidInput, halt.advice())),
            None if has_theirs && !self.prompt.tools.choice.forbids_calls() => {
                deferred = Some(Deferred {
                    key: mint_id("outcome"),
                    reply: reply.clone(),
                    call_ids: our_ids,
                    faults,
                    is_marked: true,
                    is_before_users: false,
                });
                None
            }
            None => Some((ErrorCode::Denied, NOT_RUN)),
        };
        let owed = refusal.map_or(Vec::new(), |(code, advice)| {
            self.refuse(ours.calls.clone(), &code.with(advice));
            Entry::all_in(reply.format(), &answer_unrun(reply.format(), &ours.calls, &code.with(advice)))
        });
        self.added.extend(entries);
        let is_continuable =
            reply.format() == Format::OpenAiResponses && !self.prompt.translation.is_across();
        let record = ReplyRecord {
            version: Version,
            key: None,
            upstream: Some(self.prompt.link.upstream.name.clone()),
            start: self.prompt.history.position_of_reply(&self.added),
            showed_thinking: false,
            entries: owed,
            renamed_calls: self.sink.assembler.renamed_calls(),
            deferred,
            offering: self.prompt.tools.offering_key.clone(),
            room: self.prompt.history.room,
            upstream_id: reply.id().filter(|id| is_continuable && !id.is_empty()).map(str::to_owned),
            is_kept_upstream: reply.is_stored(),
            chain: Vec::new(),
            conversation: Some(self.prompt.requester.conversation.id().to_string()),
            branch: self.tally.branch.clone(),
            marks: Some(self.prompt.marks()),
            user_words: Vec::new(),
        };

        if is_speechless && is_stopped {
            self.sink.assembler.say(cut_short.unwrap_or(NO_ANSWER));
        } else if is_speechless && self.hides(&record) && self.sink.assembler.may_leave_no_trace() {
            self.sink.assembler.say(NO_WORDS);
        }
        let mut usage = std::mem::take(&mut self.tally.usage);
        self.tally.counters.values().flatten().for_each(|(name, amount)| usage.count(name, *amount));
        let reply = self.sink.assembler.compose(reply, usage, &self.usages);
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
