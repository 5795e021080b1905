//! Lists a request's new attempt or takes over an earlier one, and reads that attempt's rounds.

use std::collections::HashSet;
use std::time::SystemTime;

use http::{HeaderMap, HeaderValue, StatusCode};
use serde::de::IgnoredAny;
use toolcell_store::{Guard, Lease, Token, Until, Watch, WriteBatch};
use toolcell_wire::{Format, mint_id};

use super::choose::{Earlier, Judgement, Pick, Remains, is_old, judge, pick};
use super::{
    Attempt, AttemptClaim, AttemptList, Attempts, Belonging, Checkpoint, Listed, answered_key, note_key,
    progress_key, round_key,
};
use crate::failure::{Failure, Result};
use crate::rounds::Prompt;
use crate::rounds::journal::require_room;
use crate::versions::Stored;

/// How many attempts that are over stay in a list.
const MAX_LISTED: usize = 256;

/// What a request's headers say of its being a retry.
pub(in crate::rounds) struct Retry {
    is_declared: bool,
    idempotency_key: String,
}

impl Retry {
    pub(in crate::rounds) fn of(headers: &HeaderMap) -> Self {
        let key =
            headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
        let is_counted = headers.get("x-stainless-retry-count").is_some_and(|count| count != "0");
        Self { is_declared: is_counted || key.is_some(), idempotency_key: key.unwrap_or_default() }
    }
}

impl<'a> Attempt<'a> {
    /// Also gives the rounds that an earlier attempt got through, if this is a retry of it.
    pub(in crate::rounds) async fn begin(
        attempts: &'a Attempts,
        prompt: &Prompt<'_>,
        retry: &Retry,
        max_rounds: usize,
    ) -> Result<(Self, Vec<Checkpoint>)> {
        let Prompt { client, identity, requester, is_conversation_named, .. } = prompt;
        let list = AttemptList {
            attempts,
            journal: client.journal.clone(),
            key: identity.clone().with(&retry.idempotency_key).key(),
            digits: identity.digits(),
            has_key: !retry.idempotency_key.is_empty(),
            conversation: Belonging {
                id: requester.conversation.id().to_string(),
                is_named: *is_conversation_named,
                is_continued: prompt.is_conversation_continued,
            },
        };
        if let Some(before_users) = client.before_users.as_ref().filter(|_| retry.is_declared) {
            list.copy_from(before_users, max_rounds).await?;
        }
        // Most requests are the first of their kind, and have nothing to resume. Those are listed while the model is asked.
        if !retry.is_declared && list.journal.read_bytes(&list.key).await?.is_none() {
            let (lease, listed, progress) = list.issue(mint_id("attempt"), Some(list.conversation.clone()));
            let attempt = Self {
                watch: attempts.leases.watch(),
                list,
                lease,
                listed,
                progress,
                is_listed: false,
                may_be_listed: false,
            };
            return Ok((attempt, Vec::new()));
        }
        // `ended` has the leases of other processes that were seen to end. It is None before the list is first read.
        let (mut watch, mut ended, mut has_waited) = (attempts.leases.watch(), None::<HashSet<Token>>, false);
        loop {
            let lock = attempts.list_locks.of(&list.key).lock().await;
            // The note is read before the list, so that an attempt which begins in between does not look lost.
            let last_effect = if retry.is_declared { list.read_note(&list.note_key()).await? } else { None };
            let (mut listed, unchanged) = list.read_recent(&watch).await?;
            // Liveness is read before the answers, so that an attempt which ends in between does not look failed.
            // A lease that was listed after the first read has only just begun, and counts as live.
            let is_live = |it: &Listed| {
                watch.is_live_here(it.owner).or(ended.as_ref().map(|ended| !ended.contains(&it.owner)))
            };
            let liveness: Vec<_> = listed.iter().map(is_live).collect();
            let earlier = list.read_answers(&listed, &liveness).await?;
            let ended = ended.get_or_insert_default();
            let candidate = match pick(&earlier, retry.is_declared, has_waited) {
                Pick::Candidate(at) => earlier.iter().find(|it| Some(it.at) == at),
                Pick::Watch(places, until) => {
                    drop(lock);
                    let owners = places.iter().map(|at| listed[*at].owner).collect();
                    ended.extend(watch.wait(owners, until).await?);
                    has_waited |= until == Until::EndedOrSilent;
                    continue;
                }
            };
            let (remains, progress) = list.read_remains(candidate.map(|it| &listed[it.at])).await?;
            let resumed = match judge(remains, retry.is_declared, list.has_key, last_effect) {
                Judgement::Refuse => return Err(rounds_are_gone()),
                Judgement::Resume => candidate.map(|it| (*it, progress)),
                Judgement::New => None,
            };
            if let Some((earlier, _)) = resumed {
                let is_surely_retry = list.has_key || retry.is_declared && !earlier.is_answered;
                list.settle_conversation(&mut listed[earlier.at], is_surely_retry).await?;
            }
            let mut is_over: Vec<_> = liveness.iter().map(|it| *it == Some(false)).collect();
            earlier.iter().for_each(|it| is_over[it.at] |= it.is_answered);
            let acquired = list.acquire(listed, is_over, resumed, unchanged).await?;
            let Some((lease, listed, progress)) = acquired else { continue };
            drop(lock);
            let mut attempt =
                Self { watch, list, lease, listed, progress, is_listed: true, may_be_listed: true };
            let rounds = if resumed.is_some() {
                attempt.earlier_rounds(max_rounds, client.format).await?
            } else {
                Vec::new()
            };
            return Ok((attempt, rounds));
        }
    }

    async fn earlier_rounds(&mut self, max_rounds: usize, format: Format) -> Result<Vec<Checkpoint>> {
        let mut rounds = Vec::new();
        // The host that had the attempt may have saved one more round while it was being taken over.
        let count = max_rounds.max(self.progress.rounds);
        // One read is bounded in bytes, so only a read that finds nothing shows the end.
        loop {
            let start = rounds.len();
            let found =
                self.list.journal.read((start..count).map(|round| self.round_key(round)).collect()).await?;
            rounds
                .extend(found.into_iter().map_while(|round: Option<Stored<Checkpoint>>| round?.open(format)));
            if rounds.len() == start {
                break;
            }
        }
        if self.progress.has_effects && rounds.len() < self.progress.rounds {
            return Err(rounds_are_gone());
        }
        for (round, checkpoint) in rounds.iter_mut().enumerate().filter(|(_, it)| it.runner.is_some()) {
            let key = self.round_key(round);
            let (settled, _) = self.watch.read_settled::<Stored<_>>(&self.list.journal, &key).await?;
            if let Some(settled) = settled.and_then(|settled| settled.open(format)) {
                *checkpoint = settled;
            }
        }
        Ok(rounds)
    }
}

impl AttemptList<'_> {
    /// Without a key, an equal request is a retry only while the journal holds the attempt, so older ones are left out.
    /// That covers the SDKs' two retries, each after ten minutes.
    async fn read_recent(&self, watch: &Watch<'_>) -> Result<(Vec<Listed>, Guard)> {
        let (listed, unchanged) = self.journal.read_guarded::<Vec<Listed>>(&self.key).await?;
        let (mut old, recent): (Vec<_>, Vec<_>) = listed.into_iter().flatten().partition(|attempt| {
            !self.has_key && is_old(attempt.began) && watch.is_live_here(attempt.owner) != Some(true)
        });
        let keys = old.iter().map(|attempt| progress_key(&attempt.id)).collect();
        let mut progress = self.journal.read::<AttemptClaim>(keys).await?.into_iter();
        old.retain(|_| progress.next().flatten().is_some_and(|progress| !is_old(progress.at)));
        old.extend(recent);
        Ok((old, unchanged))
    }

    /// An attempt stays in its conversation, unless it has no rounds and the request may be someone else's equal one.
    async fn settle_conversation(&self, attempt: &mut Listed, is_surely_retry: bool) -> Result<()> {
        let stays = attempt.conversation.is_some()
            && (is_surely_retry
                || self.journal.read_one::<IgnoredAny>(&round_key(&attempt.id, 0)).await?.is_some());
        if !stays {
            attempt.conversation = Some(self.conversation.clone());
        }
        Ok(())
    }

    /// Whether `attempt` has this request's digits and conversation. An idempotency key names one request in any.
    fn is_of_this_request(&self, attempt: &Listed) -> bool {
        attempt.digits.as_ref().is_none_or(|digits| *digits == self.digits)
            && (self.has_key
                || attempt.conversation.as_ref().is_none_or(|it| self.conversation.may_resume(it)))
    }

    /// The attempts at this request, newest first.
    async fn read_answers(&self, listed: &[Listed], liveness: &[Option<bool>]) -> Result<Vec<Earlier>> {
        let equal = (0..listed.len()).rev().filter(|at| self.is_of_this_request(&listed[*at]));
        let mut earlier: Vec<_> =
            equal.map(|at| Earlier { at, is_live: liveness[at], is_answered: false }).collect();
        let stopped: Vec<_> = earlier.iter_mut().filter(|it| it.is_live != Some(true)).collect();
        let keys = stopped.iter().map(|it| answered_key(&listed[it.at].id)).collect();
        let answers = self.journal.read::<bool>(keys).await?;
        stopped.into_iter().zip(answers).for_each(|(it, answer)| it.is_answered = answer.is_some());
        Ok(earlier)
    }

    async fn read_remains(
        &self,
        attempt: Option<&Listed>,
    ) -> Result<(Option<Remains>, Option<AttemptClaim>)> {
        let Some(attempt) = attempt else { return Ok((None, None)) };
        let progress = self.journal.read_one::<AttemptClaim>(&progress_key(&attempt.id)).await?;
        let remains = match progress {
            Some(progress) if progress.has_effects && !attempt.is_held => Remains::ReleasedClaim,
            Some(_) => Remains::Claim,
            None if self.read_note(&note_key(&attempt.id)).await?.is_some() => Remains::Note,
            None => Remains::Nothing,
        };
        Ok((Some(remains), progress))
    }

    /// A lease on the attempt `id`, with its entry and its claim. This stores nothing.
    fn issue(&self, id: String, conversation: Option<Belonging>) -> (Lease, Listed, AttemptClaim) {
        let lease = self.attempts.leases.issue(&self.journal, progress_key(&id));
        let (owner, began, digits) = (lease.token(), SystemTime::now(), Some(self.digits.clone()));
        let listed = Listed { id, began, owner, digits, is_held: false, conversation };
        (lease, listed, AttemptClaim { owner, rounds: 0, at: began, has_effects: false })
    }

    /// Takes over the `resumed` attempt, or lists a new one. None if another process has changed the list meanwhile.
    async fn acquire(
        &self,
        mut listed: Vec<Listed>,
        mut is_over: Vec<bool>,
        resumed: Option<(Earlier, Option<AttemptClaim>)>,
        unchanged: Guard,
    ) -> Result<Option<(Lease, Listed, AttemptClaim)>> {
        let id = resumed.map_or_else(|| mint_id("attempt"), |(earlier, _)| listed[earlier.at].id.clone());
        let conversation = resumed.map_or_else(
            || Some(self.conversation.clone()),
            |(earlier, _)| listed[earlier.at].conversation.clone(),
        );
        let (mut lease, ours, mut progress) = self.issue(id, conversation);
        let (owner, mut batch) = (lease.token(), WriteBatch::default());
        if let Some((Earlier { at, is_answered, .. }, stored)) = resumed {
            let is_held = listed[at].is_held && !is_answered;
            (listed[at].owner, listed[at].is_held, is_over[at]) = (owner, is_held, false);
            progress = AttemptClaim { owner, ..stored.unwrap_or(progress) };
            batch = lease.batch(&progress, is_held, false);
        } else {
            listed.push(ours.clone());
        }
        let mut surplus = is_over.iter().filter(|is_over| **is_over).count().saturating_sub(MAX_LISTED);
        let mut is_over = is_over.into_iter();
        listed.retain(|_| {
            let is_dropped = is_over.next() == Some(true) && surplus > 0;
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
        self.put(&listed, &mut batch);
        Ok(require_room(lease.acquire(unchanged, batch).await?)?.then_some((lease, ours, progress)))
    }
}

fn rounds_are_gone() -> Failure {
    let message = "This is a retry of a request whose tools have run, and the journal no longer has their results. \
        Nothing ran again. To run them anew, send it as a new request, with a new Idempotency-Key if it had one.";
    let mut failure = Failure::new(StatusCode::CONFLICT, "interrupted", message);
    failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
    failure
}
