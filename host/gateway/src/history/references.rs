//! Keeps a request from naming what the upstream stores for another caller or user.
//!
//! All of them share the upstream's key, so the upstream would hand over any item or container whose id it is sent.
//! The journal notes each id that a caller's user is given, and only those go upstream. The local caller is not
//! confined until it names a user: before that, it is a host's only user, or else its operator.

use std::collections::HashSet;

use http::StatusCode;
use serde::de::IgnoredAny;
use toolcell_store::{NamespaceKind, ScopedJournal, WriteBatch, Written};
use toolcell_wire::{Entry, Format, IdNeed, Json, Reply, Request};

use super::recall::{Segment, check_count};
use super::record::response_key;
use super::{ApiClient, has_signed_thinking};
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};

/// Ids past this many, counted from the newest, are taken as unknown.
const MAX_IDS: usize = 40_000;

/// What was taken out of a history's replies.
#[derive(Default)]
pub(crate) struct Dropped {
    /// Replies that lost their thinking.
    pub(crate) thinking: usize,
    /// Items other than thinking.
    pub(crate) items: usize,
}

impl Dropped {
    /// Changes one reply, and counts what it loses.
    pub(crate) fn count(
        &mut self,
        reply: Vec<Entry>,
        change: impl FnOnce(Vec<Entry>) -> Vec<Entry>,
    ) -> Vec<Entry> {
        let items =
            |reply: &[Entry]| reply.iter().filter(|it| it.is_item() && !it.has_signed_thinking()).count();
        let (had_thinking, had_items) = (has_signed_thinking(&reply), items(&reply));
        let reply = change(reply);
        self.thinking += usize::from(had_thinking && !has_signed_thinking(&reply));
        self.items += had_items.saturating_sub(items(&reply));
        reply
    }
}

/// Notes the ids in a reply as this user's. `shown` are its entries, and `sent` is the request as it last went upstream.
pub(crate) fn note(asked: &Request, sent: &Request, reply: &Reply, shown: &[Entry], batch: &mut WriteBatch) {
    for item in shown.iter().filter(|item| item.format() == Format::OpenAiResponses) {
        let stored = asked.is_stored().then(|| item.json().to_json());
        item.item_id().into_iter().for_each(|id| batch.put(item_key(id), &stored));
    }
    let in_entries = shown.iter().flat_map(|entry| entry.containers().chain(entry.needed_objects()));
    for id in in_entries.chain(sent.container()).chain(reply.container()).filter(|id| !id.is_empty()) {
        batch.put(object_key(id), &true);
    }
}

/// The journal and the key of the note that the local caller has named a user. Conversations cannot evict it.
fn users_note(client: &ApiClient) -> (ScopedJournal, Key) {
    let mut journal = client.journal.with_kind(NamespaceKind::Claims);
    journal.namespace.owner.user = None;
    (journal, KeyHasher::of("has users").key())
}

/// Whether this is a user of the local caller, and that caller is not confined yet.
///
/// The answer is not cached, since the note can expire and this read is what renews it.
pub(crate) async fn is_first_user(client: &ApiClient) -> Result<bool> {
    if !client.caller.is_local() || client.user.is_none() {
        return Ok(false);
    }
    let (journal, key) = users_note(client);
    Ok(journal.read_bytes(&key).await?.is_none())
}

/// Confines the local caller from now on. It must come before that caller's first user is given any id.
pub(crate) async fn note_user(client: &ApiClient) -> Result<()> {
    let (journal, key) = users_note(client);
    let mut batch = WriteBatch::default();
    batch.put(key, &true);
    if journal.write(batch).await? == Written::Done {
        return Ok(());
    }
    let message = "The journal is too full to keep users apart. Try again later, or raise `journal_size` under [gateway].";
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "journal_full", message))
}

async fn is_confined(client: &ApiClient) -> Result<bool> {
    if !client.caller.is_local() || client.user.is_some() {
        return Ok(true);
    }
    let (journal, key) = users_note(client);
    Ok(journal.read_bytes(&key).await?.is_some())
}

/// The ids of items that an earlier release stored without saying for which user.
pub(super) struct Unproven(HashSet<String>);

impl Unproven {
    /// Such an item may only help to find its reply's record, which is this user's and goes upstream in its place.
    pub(super) fn check(&self, segments: &[Segment]) -> Result<()> {
        let mut sent = segments.iter().filter(|it| it.record().is_none()).flat_map(|it| &it.entries);
        let unproven =
            (!self.0.is_empty()).then(|| sent.find_map(|it| it.item_id().filter(|id| self.0.contains(*id))));
        unproven.flatten().map_or(Ok(()), |id| Err(not_found(id)))
    }
}

/// Replaces each reference with its item. Some clients send a stored Responses item back as its id alone.
pub(super) async fn expand(client: &ApiClient, entries: &mut [Entry]) -> Result<Unproven> {
    let references: Vec<_> = entries.iter_mut().filter(|entry| entry.reference().is_some()).collect();
    check_count(references.len())?;
    let (mut unknown, mut unproven) = (replace(&client.journal, references).await?, HashSet::new());
    if let Some(journal) = &client.before_users {
        unproven.extend(unknown.iter().filter_map(|entry| entry.item_id().map(str::to_owned)));
        unknown = replace(journal, unknown).await?;
    }
    let is_confined = !unknown.is_empty() && is_confined(client).await?;
    let refused =
        unknown.iter().filter_map(|entry| entry.reference()).find(|it| is_confined || it.is_declared);
    refused.map_or(Ok(Unproven(unproven)), |reference| Err(not_found(reference.id)))
}

/// Gives the references whose items `journal` lacks.
async fn replace<'a>(journal: &ScopedJournal, references: Vec<&'a mut Entry>) -> Result<Vec<&'a mut Entry>> {
    let keys = references.iter().map(|entry| item_key(entry.item_id().unwrap_or_default())).collect();
    let (items, mut unknown) = (journal.read::<Json>(keys).await?, Vec::new());
    for (reference, item) in references.into_iter().zip(items) {
        match item.filter(|item| item.node().is_object()) {
            Some(item) => *reference = Entry::new(reference.format(), item),
            None => unknown.push(reference),
        }
    }
    Ok(unknown)
}

fn not_found(id: &str) -> Failure {
    Failure::invalid(format!("Item with id '{id:.128}' not found. Send the item itself."))
}

/// Refuses a request that needs something of another caller's or user's, and takes unknown ids off the items that it spells out.
///
/// A reply that has a record is left alone, since the record goes upstream in its place.
pub(crate) async fn confine(
    client: &ApiClient,
    body: &mut Request,
    segments: &mut [Segment],
) -> Result<Dropped> {
    let (journal, mut dropped) = (&client.journal, Dropped::default());
    let entries = || segments.iter().filter(|it| it.record().is_none()).flat_map(|it| &it.entries);
    let ids = Vec::from_iter(entries().flat_map(Entry::needed_objects).chain(body.needed_objects()));
    let has_items = client.format == Format::OpenAiResponses;
    if ids.is_empty() && !has_items || !is_confined(client).await? {
        return Ok(dropped);
    }
    require(journal, ids, object_key, "The container or audio").await?;
    if !has_items {
        return Ok(dropped);
    }
    if body.has_stored_instructions() {
        return Err(Failure::invalid("`instructions` cannot name stored items. Put them in `input`."));
    }
    require(
        journal,
        entries().filter_map(Entry::approval_request).collect(),
        item_key,
        "The approval request",
    )
    .await?;

    let keys: Vec<_> = entries().rev().flat_map(keys_of).take(MAX_IDS).collect();
    let found = journal.read::<IgnoredAny>(keys.clone()).await?;
    let known: HashSet<_> =
        keys.into_iter().zip(found).filter_map(|(key, found)| found.map(|_| key)).collect();
    let is_unknown = |entry: &Entry| keys_of(entry).any(|key| !known.contains(&key));
    let remove_ids = |entries: &mut [Entry]| {
        entries.iter_mut().filter(|entry| is_unknown(entry)).for_each(|entry| *entry = entry.without_ids());
    };
    for segment in segments.iter_mut().filter(|it| it.record().is_none()) {
        if !segment.is_reply() {
            // Nothing that a client writes needs its id.
            remove_ids(&mut segment.entries);
        } else if segment.entries.iter().any(is_unknown) {
            segment.entries.iter().filter(|item| is_unknown(item)).try_for_each(check_detachable)?;
            segment.entries = dropped.count(std::mem::take(&mut segment.entries), |shown| {
                // Thinking is bound to the ids of the items after it.
                let mut shown = Entry::without_thinking(shown);
                shown.retain(|item| !is_unknown(item) || item.id_need() == IdNeed::Optional);
                remove_ids(&mut shown);
                shown
            });
        }
    }
    // With another caller's response id, the upstream would say how that prompt differs from this one. The option is
    // only a hint, so an unknown id is dropped.
    if let Some(id) = body.compared_response() {
        let record = client.read_records(vec![response_key(id)]).await?.pop().flatten();
        body.set_compared_response(record.and_then(|record| record.upstream_id).as_deref());
    }
    Ok(dropped)
}

fn check_detachable(item: &Entry) -> Result<()> {
    let IdNeed::Required(kind) = item.id_need() else { return Ok(()) };
    Err(Failure::invalid(format!(
        "The `{kind:.64}` item with id '{:.128}' was not found, and cannot go without its id. It has expired, or this \
         host did not give it to this key and user. Leave it out, with its output.",
        item.item_id().unwrap_or_default()
    )))
}

async fn require(journal: &ScopedJournal, ids: Vec<&str>, key: fn(&str) -> Key, what: &str) -> Result<()> {
    check_count(ids.len())?;
    let found = journal.read::<IgnoredAny>(ids.iter().map(|id| key(id)).collect()).await?;
    let Some((id, _)) = ids.iter().zip(found).find(|(_, found)| found.is_none()) else { return Ok(()) };
    Err(Failure::invalid(format!(
        "{what} with id '{id:.128}' was not found. It has expired, or this host did not give it to this key and user. \
         Leave it out."
    )))
}

fn keys_of(entry: &Entry) -> impl Iterator<Item = Key> {
    entry.item_id().map(item_key).into_iter().chain(entry.containers().map(object_key))
}

/// The entry under this key is the item, or null if the upstream was told not to store it.
fn item_key(id: &str) -> Key {
    KeyHasher::of("item").with(id).key()
}

fn object_key(id: &str) -> Key {
    KeyHasher::of("object").with(id).key()
}
