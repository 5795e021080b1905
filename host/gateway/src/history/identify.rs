//! Decides which of the host's replies each one in a client's history is. There is no I/O here.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::BitOr;
use std::sync::Arc;

use foldhash::fast::RandomState;
use toolcell_policy::Marks;

use super::index::{Candidate, Index, Origin};
use super::seen::{Look, SeenReply};

pub(super) enum Identity<'a> {
    /// No listed reply is this one. An earlier release may have recorded it.
    Unlisted,
    /// It could be any of several replies, of which one hides something.
    Ambiguous,
    /// It could be any of several replies that hide nothing. This is what they have in common, with no record.
    Plain(Cow<'a, Origin>),
    /// It is this reply, though its calls may have other arguments.
    Known(Cow<'a, Origin>),
    /// It has the call id of this reply, and other words or calls.
    Edited(Cow<'a, Origin>),
}

impl Identity<'_> {
    pub(super) fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Unlisted | Self::Ambiguous => None,
            Self::Plain(origin) | Self::Known(origin) | Self::Edited(origin) => Some(origin),
        }
    }
}

/// What a request says of itself, beside its history.
#[derive(Clone, Copy)]
pub(super) struct Asker<'a> {
    pub(super) conversation: Option<&'a str>,
    pub(super) has_user: bool,
}

/// Goes from the last reply to the first, since a reply that is known names the one before it.
pub(super) fn identify<'a>(
    index: &'a Index<'_>,
    replies: &[Arc<SeenReply>],
    asker: Asker<'_>,
) -> Vec<Identity<'a>> {
    let (mut identities, mut used) = (
        Vec::<Identity<'a>>::with_capacity(replies.len()),
        HashSet::with_capacity_and_hasher(replies.len(), RandomState::default()),
    );
    for (at, reply) in replies.iter().enumerate().rev() {
        let candidates = index.candidates(reply);
        let as_parent = identities
            .last()
            .and_then(Identity::origin)
            .and_then(|next| as_parent_of(next, &reply.look, &candidates, at == 0));
        let identity = as_parent
            .map_or_else(|| choose(reply, candidates, index.is_full(&reply.key), asker), Identity::Known);
        // Rounds that were restored twice would repeat their call ids, which the vendors refuse.
        let record = match &identity {
            Identity::Known(Cow::Borrowed(origin)) => origin.record.as_deref().map(Cow::Borrowed),
            other => other.origin().and_then(|origin| origin.record.clone()).map(Cow::Owned),
        };
        identities.push(if record.is_none_or(|record| used.insert(record)) {
            identity
        } else {
            Identity::Ambiguous
        });
    }
    identities.reverse();
    identities
}

fn as_parent_of<'a>(
    next: &Origin,
    look: &Look,
    candidates: &[&'a Candidate],
    is_first: bool,
) -> Option<Cow<'a, Origin>> {
    let parent = next.parent.as_ref().filter(|parent| parent.reply == look.reply)?;
    let listed = candidates.iter().find(|it| it.origin.record.as_ref() == Some(&parent.record));
    if parent.question != look.question {
        // If another reply has this question, the client has taken the parent out from between that reply and the next.
        let is_another = candidates.iter().any(|it| it.look.question == look.question);
        // A history may be cut between a question and its reply, and that reply may be listed only under its question.
        if is_another || listed.is_none() && !is_first {
            return None;
        }
    }
    let unlisted = || Origin { record: Some(parent.record.clone()), hides: true, ..Origin::default() };
    Some(listed.map_or_else(|| Cow::Owned(unlisted()), |it| Cow::Borrowed(&it.origin)))
}

/// With `has_spilled`, there may be more candidates that have another question.
fn choose<'a>(
    reply: &SeenReply,
    mut pool: Vec<&'a Candidate>,
    has_spilled: bool,
    asker: Asker<'_>,
) -> Identity<'a> {
    let look = &reply.look;
    let is_in_conversation = |it: &Candidate| {
        asker.conversation.is_some() && it.origin.conversation.as_deref() == asker.conversation
    };
    prefer_or_summary(&mut pool, |it| it.look.reply == look.reply);
    prefer_or_summary(&mut pool, |it| look.detail.is_some() && it.look.detail == look.detail);
    let has_question = prefer(&mut pool, |it| it.look.question == look.question);
    prefer(&mut pool, is_in_conversation);
    prefer(&mut pool, |it| it.look.history == look.history || may_be_trimmed(look, &it.look));
    prefer_or_summary(&mut pool, |it| it.look.preamble == look.preamble);
    if pool.is_empty() || has_spilled && !has_question {
        return Identity::Unlisted;
    }
    let is_unchanged = |it: &Candidate| it.look.reply == look.reply;
    if let [only @ Candidate { is_summary: false, .. }] = pool[..] {
        // Being the only one listed is not enough, since the reply's own entry may have been evicted.
        let is_in_place =
            only.look.history == look.history || reply.has_calls && has_question && is_unchanged(only);
        let has_preamble = asker.has_user || only.look.preamble == look.preamble;
        if reply.has_random_id || is_in_conversation(only) || is_in_place && has_preamble {
            let origin = Cow::Borrowed(&only.origin);
            let is_same = is_unchanged(only) || look.outline.is_some() && only.look.outline == look.outline;
            return if is_same { Identity::Known(origin) } else { Identity::Edited(origin) };
        }
    }
    if pool.iter().any(|it| it.origin.hides) {
        return if pool.len() > 1 || pool[0].is_summary { Identity::Ambiguous } else { Identity::Unlisted };
    }
    let is_exchange_listed =
        has_question && pool.iter().any(|it| is_unchanged(it) || it.is_summary && !reply.has_calls);
    if is_exchange_listed {
        Identity::Plain(Cow::Owned(in_common(&pool, reply.has_thinking)))
    } else {
        Identity::Unlisted
    }
}

/// Whether `look` could be what is left of `listed` without its oldest exchanges.
fn may_be_trimmed(look: &Look, listed: &Look) -> bool {
    listed.depth > look.depth && listed.recent.iter().zip(&look.recent).all(|(listed, seen)| listed == seen)
}

/// Keeps the candidates that pass, unless none does. Says whether any did.
fn prefer(pool: &mut Vec<&Candidate>, passes: impl Fn(&Candidate) -> bool) -> bool {
    let has_any = pool.iter().any(|it| passes(it));
    pool.retain(|it| !has_any || passes(it));
    has_any
}

/// Like [`prefer`], for something that a summary does not record, and that so cannot rule one out.
fn prefer_or_summary(pool: &mut Vec<&Candidate>, passes: impl Fn(&Candidate) -> bool) {
    if pool.iter().any(|it| !it.is_summary && passes(it)) {
        pool.retain(|it| it.is_summary || passes(it));
    }
}

fn in_common(pool: &[&Candidate], has_thinking: bool) -> Origin {
    // Words that a conversation without a mark has also said carry nothing of what raised that mark. Thinking may.
    let in_both =
        |a: Marks, b: Marks| Marks { untrusted: a.untrusted && b.untrusted, private: a.private && b.private };
    let marks =
        pool.iter().map(|it| it.origin.marks).reduce(if has_thinking { Marks::bitor } else { in_both });
    Origin {
        conversation: agreed(pool.iter().map(|it| &it.origin.conversation)),
        parent: agreed(pool.iter().map(|it| &it.origin.parent)),
        marks: marks.unwrap_or(Marks::BOTH),
        ..Origin::default()
    }
}

fn agreed<'a, T: Clone + PartialEq + 'a>(mut values: impl Iterator<Item = &'a Option<T>>) -> Option<T> {
    let first = values.next()?;
    first.clone().filter(|_| values.all(|other| other == first))
}
