//! Splits a client's history into replies and the rest, and finds the record behind each reply.

use std::sync::Arc;

use http::StatusCode;
use toolcell_engine::ConversationId;
use toolcell_policy::Marks;
use toolcell_wire::{Entry, Request, Role};

use super::identify::{Asker, Identity, identify};
use super::index::{Index, Parent};
use super::record::{Deferred, ReplyRecord};
use super::seen::{RecentExchanges, SeenHash, SeenReply};
use super::{ApiClient, references};
use crate::failure::{Failure, Result};

const MAX_REPLIES: usize = 10_000;

/// A stretch of a client's history: one reply as it was shown, or what the client wrote between two replies.
pub(crate) struct Segment {
    pub(crate) entries: Vec<Entry>,
    pub(super) source: Source,
}

/// What the host knows of a segment.
pub(super) enum Source {
    Client,
    /// A reply that the host does not know, or cannot tell from another.
    Unknown,
    /// A reply of the host's that hides nothing and has these marks. It goes upstream as the client sent it.
    Plain(Marks),
    /// The record goes upstream in the reply's place.
    Recorded(Box<ReplyRecord>),
    /// The client has changed the reply, so its version goes upstream, with these calls put back.
    Edited(Deferred),
}

impl Segment {
    pub(super) fn is_reply(&self) -> bool {
        !matches!(self.source, Source::Client)
    }

    pub(crate) fn record(&self) -> Option<&ReplyRecord> {
        if let Source::Recorded(record) = &self.source { Some(record) } else { None }
    }

    pub(super) fn deferred(&self) -> Option<&Deferred> {
        if let Source::Edited(deferred) = &self.source {
            Some(deferred)
        } else {
            self.record()?.deferred.as_ref()
        }
    }
}

/// A client's history, with what the journal has of it.
pub(crate) struct Recalled {
    pub(crate) seen: SeenHash,
    pub(crate) segments: Vec<Segment>,
    /// The conversation of the last reply that is known to be in one.
    pub(crate) conversation: Option<ConversationId>,
    /// The last reply, if the host knows which it is.
    pub(crate) last: Option<Parent>,
    /// Whether all up to that reply is as it was when the reply was given.
    pub(super) is_history_unchanged: bool,
}

impl Recalled {
    /// `named` is the conversation that the request names.
    pub(crate) async fn read(
        client: &ApiClient,
        body: &Request,
        mut entries: Vec<Entry>,
        named: Option<&ConversationId>,
        recent: &RecentExchanges,
    ) -> Result<Self> {
        let unproven = references::expand(client, &mut entries).await?;
        let (seen, mut segments, replies) = split(client, body, entries, recent)?;
        let asker =
            Asker { conversation: named.map(ConversationId::as_str), has_user: client.user.is_some() };
        let index = Index::read(&client.journal, &replies, asker.conversation).await?;
        let identities = identify(&index, &replies, asker);
        let sources = read_sources(client, &replies, &identities).await?;
        segments
            .iter_mut()
            .filter(|it| it.is_reply())
            .zip(sources)
            .for_each(|(it, source)| it.source = source);
        unproven.check(&segments)?;

        let mut origins = identities.iter().rev().filter_map(Identity::origin);
        let conversation = origins.find_map(|it| ConversationId::parse(it.conversation.as_ref()?).ok());
        let last = match (identities.last(), replies.last()) {
            (Some(Identity::Known(origin)), Some(reply)) => origin.record.clone().map(|record| Parent {
                record,
                question: reply.look.question,
                reply: reply.look.reply,
            }),
            _ => None,
        };
        let is_history_unchanged = last.as_ref().zip(replies.last()).is_some_and(|(last, reply)| {
            let mut listed = index
                .candidates(reply)
                .into_iter()
                .filter(|it| it.origin.record.as_ref() == Some(&last.record));
            listed.any(|it| it.look.history == reply.look.history && it.look.preamble == reply.look.preamble)
        });
        Ok(Self { seen, segments, conversation, last, is_history_unchanged })
    }

    /// The entries that go upstream as the client sent them.
    pub(crate) fn sent_entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.segments.iter().filter(|it| it.record().is_none()).flat_map(|it| &it.entries)
    }

    /// Every entry that is in the client's format.
    pub(crate) fn clients_entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.segments.iter().flat_map(|it| &it.entries)
    }
}

fn split(
    client: &ApiClient,
    body: &Request,
    entries: Vec<Entry>,
    recent: &RecentExchanges,
) -> Result<(SeenHash, Vec<Segment>, Vec<Arc<SeenReply>>)> {
    let instructions = entries.iter().take_while(|entry| entry.role() == Role::System).count();
    let mut seen = SeenHash::begin(body, &entries[..instructions]);
    let (places, replies): (Vec<_>, Vec<_>) =
        seen.add_history(client, &entries[instructions..], recent)?.into_iter().unzip();
    let (mut entries, mut segments, mut at) =
        (entries.into_iter(), Vec::with_capacity(2 * places.len() + 1), 0);
    for place in places {
        let (before, after) = (instructions + place.start, instructions + place.end);
        segments
            .push(Segment { entries: entries.by_ref().take(before - at).collect(), source: Source::Client });
        segments
            .push(Segment { entries: entries.by_ref().take(place.len()).collect(), source: Source::Unknown });
        at = after;
    }
    segments.push(Segment { entries: entries.collect(), source: Source::Client });
    Ok((seen, segments, replies))
}

async fn read_sources(
    client: &ApiClient,
    replies: &[Arc<SeenReply>],
    identities: &[Identity<'_>],
) -> Result<Vec<Source>> {
    // The last record is always read, since it has the conversation's tools and what is left of its budget.
    let last =
        identities.iter().rposition(|it| matches!(it, Identity::Known(origin) if origin.record.is_some()));
    let keys = Vec::from_iter(identities.iter().zip(replies).enumerate().map(|(at, (identity, reply))| {
        let origin = identity.origin()?;
        let is_as_sent = || origin.bare_text.is_some() && origin.bare_text == reply.bare_text;
        origin.record.as_ref().filter(|_| Some(at) == last || !is_as_sent())
    }));
    let may_be_released = |identity: &Identity<'_>| match identity {
        Identity::Known(origin) => origin.record.is_none(),
        other => matches!(other, Identity::Unlisted | Identity::Plain(_)),
    };
    let records = client.read_records(keys.iter().copied().flatten().cloned().collect());
    let unlisted = replies.iter().zip(identities).filter(|(_, identity)| may_be_released(identity));
    let released = client.read_released(unlisted.map(|(reply, _)| &**reply).collect());
    let (records, released) = tokio::try_join!(records, released)?;
    let (mut records, mut released) = (records.into_iter(), released.into_iter());
    let sources = identities.iter().zip(keys).map(|(identity, key)| {
        let record =
            if may_be_released(identity) { released.next() } else { key.and_then(|_| records.next()) };
        match (identity, record.flatten()) {
            (Identity::Edited(_), record) => {
                record.and_then(|it| it.deferred).map_or(Source::Unknown, Source::Edited)
            }
            (_, Some(record)) => Source::Recorded(record),
            (Identity::Known(origin) | Identity::Plain(origin), None) if !origin.hides => {
                Source::Plain(origin.marks)
            }
            _ => Source::Unknown,
        }
    });
    Ok(sources.collect())
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    if count <= MAX_REPLIES {
        return Ok(());
    }
    let message = format!("The history holds over {MAX_REPLIES} replies. Leave the oldest out.");
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
}
