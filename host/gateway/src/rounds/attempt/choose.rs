//! Decides which earlier attempt, if any, a request resumes. There is no I/O here.

use std::time::SystemTime;

use toolcell_store::{HOLD, Until};

/// An earlier attempt at an equal request.
#[derive(Clone, Copy)]
pub(super) struct Earlier {
    /// Its place in the list.
    pub(super) at: usize,
    /// Whether its lease is live. None if only watching its process can tell.
    pub(super) is_live: Option<bool>,
    pub(super) is_answered: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Pick {
    /// The choice depends on what becomes of the attempts at these places.
    Watch(Vec<usize>, Until),
    /// The place of the attempt that the request may be a retry of.
    Candidate(Option<usize>),
}

/// `earlier` is newest first. A request is `declared` if its headers say that it is a retry.
pub(super) fn pick(earlier: &[Earlier], is_declared: bool, has_waited: bool) -> Pick {
    let (live, stopped): (Vec<&Earlier>, Vec<_>) = earlier.iter().partition(|it| it.is_live == Some(true));
    // A declared retry may be of an attempt whose answer was lost on the way.
    let candidates = || stopped.iter().filter(|it| is_declared || !it.is_answered);
    let unknown: Vec<_> = candidates().filter(|it| it.is_live.is_none()).map(|it| it.at).collect();
    if !unknown.is_empty() {
        return Pick::Watch(unknown, Until::Known);
    }
    let failed = stopped.iter().find(|it| !it.is_answered);
    // A proxy may have kept the first attempt alive after its client gave up.
    if is_declared && failed.is_none() && !live.is_empty() && (!has_waited || stopped.is_empty()) {
        return Pick::Watch(live.iter().map(|it| it.at).collect(), Until::EndedOrSilent);
    }
    Pick::Candidate(failed.or(candidates().next()).map(|it| it.at))
}

/// What the journal still has of the candidate.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remains {
    /// No claim and no note of effects.
    Nothing,
    /// A claim, which a retry can take over.
    Claim,
    /// A claim with effects that is no longer held. So the attempt was answered, and the entry that said so was evicted.
    ReleasedClaim,
    /// Only the note that it had effects.
    Note,
}

#[derive(Debug, PartialEq)]
pub(super) enum Judgement {
    New,
    Resume,
    /// The request is a retry, its tools have run, and their results are gone.
    Refuse,
}

/// `last_effect` is when any attempt at this request last had effects, if the request is a declared retry.
pub(super) fn judge(
    candidate: Option<Remains>,
    is_declared: bool,
    has_key: bool,
    last_effect: Option<SystemTime>,
) -> Judgement {
    match candidate {
        Some(Remains::Note | Remains::ReleasedClaim) if !is_declared => Judgement::New,
        Some(Remains::Note) => Judgement::Refuse,
        // A key names one request, so the effects were this attempt's or those of one that is lost.
        Some(Remains::Nothing) if has_key && last_effect.is_some() => Judgement::Refuse,
        Some(_) => Judgement::Resume,
        None if last_effect.is_some_and(|time| has_key || !is_old(time)) => Judgement::Refuse,
        None => Judgement::New,
    }
}

pub(super) fn is_old(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > HOLD)
}

#[cfg(test)]
mod tests {
    use super::Pick::{Candidate, Watch};
    use super::*;

    const LIVE: (Option<bool>, bool) = (Some(true), false);
    const FAILED: (Option<bool>, bool) = (Some(false), false);
    const ANSWERED: (Option<bool>, bool) = (Some(false), true);
    const UNKNOWN: (Option<bool>, bool) = (None, false);
    const ANSWERED_ELSEWHERE: (Option<bool>, bool) = (None, true);

    fn picked(states: &[(Option<bool>, bool)], is_declared: bool, has_waited: bool) -> Pick {
        let earlier =
            (0..).zip(states).map(|(at, &(is_live, is_answered))| Earlier { at, is_live, is_answered });
        pick(&earlier.collect::<Vec<_>>(), is_declared, has_waited)
    }

    #[test]
    fn an_undeclared_request_resumes_only_an_attempt_that_failed() {
        assert_eq!(picked(&[LIVE, ANSWERED, ANSWERED_ELSEWHERE], false, false), Candidate(None));
        assert_eq!(picked(&[LIVE, ANSWERED, FAILED, FAILED], false, false), Candidate(Some(2)));
        assert_eq!(picked(&[FAILED, UNKNOWN], false, false), Watch(vec![1], Until::Known));
    }

    #[test]
    fn a_declared_retry_prefers_a_failed_attempt_then_a_live_one_then_an_answered_one() {
        assert_eq!(picked(&[LIVE, ANSWERED, FAILED], true, false), Candidate(Some(2)));
        assert_eq!(picked(&[ANSWERED, LIVE], true, false), Watch(vec![1], Until::EndedOrSilent));
        assert_eq!(picked(&[ANSWERED, ANSWERED], true, false), Candidate(Some(0)));
        assert_eq!(picked(&[ANSWERED_ELSEWHERE], true, false), Watch(vec![0], Until::Known));
        assert_eq!(picked(&[], true, false), Candidate(None));
    }

    #[test]
    fn a_retry_waits_a_second_time_only_if_it_has_nothing_to_resume() {
        assert_eq!(picked(&[LIVE, ANSWERED], true, true), Candidate(Some(1)));
        assert_eq!(picked(&[LIVE], true, true), Watch(vec![0], Until::EndedOrSilent));
    }

    #[test]
    fn effects_whose_results_are_gone_refuse_a_retry_and_not_a_new_request() {
        let (recent, old) = (Some(SystemTime::now()), Some(SystemTime::now() - 2 * HOLD));
        assert_eq!(judge(Some(Remains::Note), true, false, None), Judgement::Refuse);
        assert_eq!(judge(Some(Remains::Note), false, false, None), Judgement::New);
        assert_eq!(judge(Some(Remains::Nothing), true, true, old), Judgement::Refuse);
        assert_eq!(judge(None, true, false, recent), Judgement::Refuse);
        assert_eq!(judge(None, true, true, old), Judgement::Refuse);
        assert_eq!(judge(None, true, false, old), Judgement::New);
    }

    #[test]
    fn an_attempt_resumes_unless_it_was_answered_and_the_request_is_undeclared() {
        let recent = Some(SystemTime::now());
        assert_eq!(judge(Some(Remains::Claim), false, false, None), Judgement::Resume);
        assert_eq!(judge(Some(Remains::Nothing), true, false, recent), Judgement::Resume);
        assert_eq!(judge(Some(Remains::ReleasedClaim), true, true, recent), Judgement::Resume);
        assert_eq!(judge(Some(Remains::ReleasedClaim), false, false, None), Judgement::New);
    }
}
