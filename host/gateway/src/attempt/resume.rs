//! Decides whether a request is new or a retry of an earlier attempt, and reads that attempt's rounds.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use http::{HeaderMap, HeaderValue, StatusCode};
use toolcell_store::HOLD;

use super::{Attempt, Checkpoint, Listed, Progress, Running, answered_key, attempt_mark, progress_key};
use crate::digest::Digest;
use crate::failure::Failure;
use crate::journal::{Journal, Writes};
use crate::json::mint_id;
use crate::presence::{Owner, Until};

/// Of attempts that are over.
const MAX_LISTED: usize = 256;

/// What a request's headers say of its being a retry.
pub(crate) struct Retry {
    is_declared: bool,
    idempotency_key: String,
}

impl Retry {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let key =
            headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
        let is_counted = headers.get("x-stainless-retry-count").is_some_and(|count| count != "0");
        Self { is_declared: is_counted || key.is_some(), idempotency_key: key.unwrap_or_default() }
    }
}

/// What a request has learnt while it looks for its attempt.
struct Search {
    is_declared: bool,
    has_waited: bool,
    /// Of other processes' attempts. None before the first look: one that is listed after that has only just begun.
    ended: Option<HashSet<Owner>>,
}

enum Choice {
    New,
    Earlier,
    /// It depends on what becomes of these.
    Watch(Vec<Owner>, Until),
    /// Another process changed the list meanwhile.
    LookAgain,
}

impl<'a> Attempt<'a> {
    /// Gives the rounds that an earlier attempt got through, if this is a retry of it.
    pub(crate) async fn begin(
        running: &'a Running,
        journal: Journal,
        request: Digest,
        retry: &Retry,
        max_rounds: usize,
    ) -> Result<(Self, Vec<Checkpoint>), Failure> {
        let (digits, request) = (request.digits(), request.with(&retry.idempotency_key).key());
        let work = running.presence.enter();
        let mut attempt = Self {
            watch: running.presence.watch(),
            turn: Arc::clone(running.turns().entry(request.clone()).or_default()),
            has_key: !retry.idempotency_key.is_empty(),
            id: String::new(),
            progress: Progress { owner: work.owner(), rounds: 0, at: SystemTime::now(), has_effects: false },
            has_progress: false,
            is_held: false,
            running,
            journal,
            request,
            digits,
            work,
        };
        let mut search = Search { is_declared: retry.is_declared, has_waited: false, ended: None };
        loop {
            let choice = attempt.choose(&search).await?;
            let ended = search.ended.get_or_insert_default();
            match choice {
                Choice::New => return Ok((attempt, Vec::new())),
                Choice::Earlier => break,
                Choice::Watch(owners, until) => {
                    ended.extend(attempt.watch.ended(owners, until).await?);
                    search.has_waited |= until == Until::Ended;
                }
                Choice::LookAgain => {}
            }
        }
        let rounds = attempt.earlier_rounds(max_rounds).await?;
        Ok((attempt, rounds))
    }

    /// Takes over an earlier attempt or lists a new one, if it can tell which is right.
    async fn choose(&mut self, search: &Search) -> Result<Choice, Failure> {
        let _turn = self.turn.lock().await;
        // Before the list, so that an attempt which begins in between does not look as if it were lost.
        let last_run = if search.is_declared { self.read_mark(&self.request_mark()).await? } else { None };
        let (listed, unchanged) = self.journal.read_guarded::<Vec<Listed>>(&self.request).await?;
        let mut listed = self.without_old(listed.unwrap_or_default()).await?;
        // Before the answers are read, so that one that ends in between does not look as if it had failed.
        let is_running: Vec<_> = listed.iter().map(|attempt| self.is_running(attempt, search)).collect();
        let (alive, over): (Vec<_>, Vec<_>) = (0..listed.len())
            .rev()
            .filter(|at| listed[*at].digits.as_ref().is_none_or(|digits| *digits == self.digits))
            .partition(|at| is_running[*at] == Some(true));
        let answers = over.iter().map(|at| answered_key(&listed[*at].id)).collect();
        let (mut failed, mut is_over) =
            (Vec::new(), Vec::from_iter(is_running.iter().map(|it| *it == Some(false))));
        for (&at, answer) in over.iter().zip(self.journal.read::<bool>(answers).await?) {
            if answer.is_some() { is_over[at] = true } else { failed.push(at) }
        }

        let candidates = if search.is_declared { &over } else { &failed };
        let unknown = candidates.iter().filter(|at| is_running[**at].is_none());
        let unknown: Vec<_> = unknown.filter_map(|at| listed[*at].owner).collect();
        if !unknown.is_empty() {
            return Ok(Choice::Watch(unknown, Until::Known));
        }
        // A proxy may have kept the first attempt alive after its client gave up.
        if search.is_declared && failed.is_empty() && (!search.has_waited || over.is_empty()) {
            let alive: Vec<_> = alive.iter().filter_map(|at| listed[*at].owner).collect();
            if !alive.is_empty() {
                return Ok(Choice::Watch(alive, Until::Ended));
            }
        }
        // If none failed, a declared retry's answer was lost on the way.
        let mut earlier = None;
        if let Some(&at) = failed.first().or(candidates.first()) {
            let progress = self.journal.read_one::<Progress>(&progress_key(&listed[at].id)).await?;
            let is_gone =
                progress.is_none() && self.read_mark(&attempt_mark(&listed[at].id)).await?.is_some();
            // If it had effects and is not held, it had its answer, and the note of that has been pushed out.
            let was_answered = is_gone || progress.is_some_and(|it| it.has_effects && !listed[at].is_held);
            if is_gone && search.is_declared {
                return Err(rounds_are_gone());
            }
            is_over[at] |= was_answered;
            earlier = (search.is_declared || !was_answered).then_some((at, progress));
        }
        let has_run = match earlier {
            Some((_, progress)) => self.has_key && last_run.is_some() && progress.is_none(),
            None => last_run.is_some_and(|time| self.has_key || !is_old(time)),
        };
        if has_run {
            return Err(rounds_are_gone());
        }
        let (owner, mut writes) = (self.work.owner(), Writes::guarded(unchanged));
        let fresh = Progress { owner, rounds: 0, at: SystemTime::now(), has_effects: false };
        self.progress = Progress { owner, ..earlier.and_then(|(_, progress)| progress).unwrap_or(fresh) };
        self.has_progress = earlier.is_some();
        self.is_held = earlier.is_some_and(|(at, _)| listed[at].is_held && !failed.is_empty());
        let choice = if let Some((at, _)) = earlier {
            (self.id, is_over[at]) = (listed[at].id.clone(), false);
            (listed[at].owner, listed[at].is_held) = (Some(owner), self.is_held);
            writes.put_held_if(self.is_held, &progress_key(&self.id), &self.progress);
            Choice::Earlier
        } else {
            self.id = mint_id("attempt");
            listed.push(self.listing());
            Choice::New
        };
        let mut surplus = is_over.iter().filter(|is_over| **is_over).count().saturating_sub(MAX_LISTED);
        let mut is_over = is_over.into_iter();
        listed.retain(|_| {
            let is_dropped = is_over.next() == Some(true) && surplus > 0;
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
        writes.put_held_if(listed.iter().any(|attempt| attempt.is_held), &self.request, &listed);
        Ok(if self.journal.write(writes).await? { choice } else { Choice::LookAgain })
    }

    /// Without a key, an equal request is a retry only while the journal holds the attempt. That covers the SDKs'
    /// two retries, each after ten minutes.
    async fn without_old(&self, listed: Vec<Listed>) -> Result<Vec<Listed>, Failure> {
        let runs_here = |owner| self.running.presence.is_running_here(owner) == Some(true);
        let (mut old, recent): (Vec<_>, Vec<_>) = listed.into_iter().partition(|attempt| {
            !self.has_key && is_old(attempt.began) && !attempt.owner.is_some_and(runs_here)
        });
        let keys = old.iter().map(|attempt| progress_key(&attempt.id)).collect();
        let mut progress = self.journal.read::<Progress>(keys).await?.into_iter();
        old.retain(|_| progress.next().flatten().is_some_and(|progress| !is_old(progress.at)));
        old.extend(recent);
        Ok(old)
    }

    /// None if only watching its process can tell.
    fn is_running(&self, attempt: &Listed, search: &Search) -> Option<bool> {
        let Some(owner) = attempt.owner else { return Some(false) };
        let elsewhere = || search.ended.as_ref().map(|ended| !ended.contains(&owner));
        self.running.presence.is_running_here(owner).or_else(elsewhere)
    }

    async fn earlier_rounds(&mut self, max_rounds: usize) -> Result<Vec<Checkpoint>, Failure> {
        let mut rounds = Vec::new();
        // The host that had the attempt may have saved one more round while it was being taken over.
        let count = max_rounds.max(self.progress.rounds);
        // One read is bounded in bytes, so only a read that finds nothing shows the end.
        loop {
            let wanted = rounds.len()..count;
            let found =
                self.journal.read(wanted.clone().map(|round| self.round_key(round)).collect()).await?;
            rounds.extend(found.into_iter().map_while(|round: Option<Checkpoint>| round));
            if rounds.len() == wanted.start {
                break;
            }
        }
        if self.progress.has_effects && rounds.len() < self.progress.rounds {
            return Err(rounds_are_gone());
        }
        for (round, checkpoint) in rounds.iter_mut().enumerate() {
            if let Some(runner) = checkpoint.runner {
                self.wait_for(runner).await?;
                if let Some(ended) = self.journal.read_one(&self.round_key(round)).await? {
                    *checkpoint = ended;
                }
            }
        }
        Ok(rounds)
    }
}

fn is_old(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > HOLD)
}

fn rounds_are_gone() -> Failure {
    let message = "This is a retry of a request whose tools have run, and the journal no longer has their results. \
        Nothing ran again. To run them anew, send it as a new request, with a new Idempotency-Key if it had one.";
    let mut failure = Failure::new(StatusCode::CONFLICT, "interrupted", message);
    failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
    failure
}
