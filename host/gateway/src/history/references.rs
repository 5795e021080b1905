//! Keeps a request from naming what the upstream stores for another caller or user.
//!
//! All of them share the upstream's key, so the upstream would hand over any item or container whose id it is sent.
//! The journal notes each id that a caller's user is given, and only those go upstream. The local caller is not
//! confined until it names a user: before that, it is a host's only user, or else its operator.

use std::collections::HashSet;

use http::StatusCode;
use serde::de::IgnoredAny;
use serde_json::Value;
use toolcell_store::{NamespaceKind, ScopedJournal, WriteBatch, Written};
use toolcell_wire::Format;

use super::ApiClient;
use super::recall::{Segment, check_count};
use super::record::{ReplyRecord, response_key};
use crate::api::entry::{is_thinking, last_thinking};
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};
use crate::json::{Loose, fields};

/// Ids past this many, counted from the newest, are taken as unknown.
const MAX_IDS: usize = 40_000;

/// The types of item that the API takes without an id. A message needs no type.
const VALID_WITHOUT_ID: [&str; 13] = [
    "",
    "message",
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "apply_patch_call",
    "shell_call",
    "shell_call_output",
    "tool_search_call",
    "tool_search_output",
    "additional_tools",
    "compaction",
    "compaction_trigger",
];
/// The types of item that need their id, and that a history is valid without.
const DISPENSABLE: [&str; 8] = [
    "reasoning",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_list_tools",
    "mcp_call",
    "mcp_approval_request",
];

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
        reply: Vec<Value>,
        change: impl FnOnce(Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let items = |reply: &[Value]| {
            reply.iter().filter(|item| item.field("role").is_null() && !is_thinking(item)).count()
        };
        let (had_thinking, had_items) = (last_thinking(&reply).is_some(), items(&reply));
        let reply = change(reply);
        self.thinking += usize::from(had_thinking && last_thinking(&reply).is_none());
        self.items += had_items.saturating_sub(items(&reply));
        reply
    }
}

/// Notes the ids in a reply as this user's. `body` is the request as it last went upstream.
pub(crate) fn note(client: &ApiClient, body: &Value, reply: &Value, shown: &[Value], batch: &mut WriteBatch) {
    let has_items = client.dialect.format() == Format::OpenAiResponses;
    for item in shown.iter().filter(|item| has_items && item["id"].is_string()) {
        batch.put(item_key(&item["id"]), if body["store"] == false { &Value::Null } else { item });
    }
    let in_entries = shown.iter().flat_map(|entry| containers_of(entry).chain([&entry["audio"]["id"]]));
    for id in in_entries.chain([body, reply].map(container_id)).filter(|id| id.is_string()) {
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
        sent.find(|entry| self.0.contains(entry.field("id").text()))
            .map_or(Ok(()), |entry| Err(not_found(entry)))
    }
}

/// Replaces each reference with its item. Some clients send a stored Responses item back as its id alone.
pub(super) async fn expand(client: &ApiClient, entries: &mut [Value]) -> Result<Unproven> {
    let references: Vec<_> = entries.iter_mut().filter(|entry| is_reference(entry)).collect();
    check_count(references.len())?;
    let (mut unknown, mut unproven) = (replace(&client.journal, references).await?, HashSet::new());
    if let Some(journal) = &client.before_users {
        unproven.extend(unknown.iter().map(|reference| reference["id"].text().to_owned()));
        unknown = replace(journal, unknown).await?;
    }
    let is_confined = !unknown.is_empty() && is_confined(client).await?;
    let refused = unknown.iter().find(|reference| is_confined || reference["type"] == "item_reference");
    refused.map_or(Ok(Unproven(unproven)), |reference| Err(not_found(reference)))
}

/// Gives the references whose items `journal` lacks.
async fn replace<'a>(journal: &ScopedJournal, references: Vec<&'a mut Value>) -> Result<Vec<&'a mut Value>> {
    let items =
        journal.read::<Value>(references.iter().map(|entry| item_key(&entry["id"])).collect()).await?;
    let mut unknown = Vec::new();
    for (reference, item) in references.into_iter().zip(items) {
        match item.filter(Value::is_object) {
            Some(item) => *reference = item,
            None => unknown.push(reference),
        }
    }
    Ok(unknown)
}

fn not_found(item: &Value) -> Failure {
    Failure::invalid(format!("Item with id '{:.128}' not found. Send the item itself.", item["id"].text()))
}

/// A reference needs no `type`. A vendor's own call, such as a generated image, can also be named by its id alone.
fn is_reference(entry: &Value) -> bool {
    let is_bare = || fields(entry).all(|(key, value)| value.is_null() || key == "id" || key == "type");
    match entry.field("type").text() {
        "item_reference" => true,
        "" => !entry.field("id").is_null() && entry.field("role").is_null(),
        kind => kind.ends_with("_call") && !entry.field("id").is_null() && is_bare(),
    }
}

/// Refuses a request that needs something of another caller's or user's, and takes unknown ids off the items that it spells out.
///
/// A reply that has a record is left alone, since the record goes upstream in its place.
pub(crate) async fn confine(
    client: &ApiClient,
    body: &mut Value,
    segments: &mut [Segment],
) -> Result<Dropped> {
    let (ApiClient { dialect, journal, .. }, mut dropped) = (client, Dropped::default());
    let entries = || segments.iter().filter(|it| it.record().is_none()).flat_map(|it| &it.entries);
    let tools = entries().chain([&*body]).flat_map(|holder| holder.field("tools").items());
    let audio = entries().map(|entry| entry.field("audio").field("id"));
    let ids = tools.flat_map(containers_of).chain(audio).chain([container_id(body)]);
    let (ids, has_items) =
        (Vec::from_iter(ids.filter(|id| !id.is_null())), dialect.format() == Format::OpenAiResponses);
    if ids.is_empty() && !has_items || !is_confined(client).await? {
        return Ok(dropped);
    }
    require(journal, ids.into_iter(), object_key, "The container or audio").await?;
    if !has_items {
        return Ok(dropped);
    }
    if body["instructions"].items().iter().any(|item| !item["id"].is_null()) {
        return Err(Failure::invalid("`instructions` cannot name stored items. Put them in `input`."));
    }
    let answers = entries().filter(|entry| entry["type"] == "mcp_approval_response");
    require(journal, answers.map(|entry| &entry["approval_request_id"]), item_key, "The approval request")
        .await?;

    let keys: Vec<_> = entries().rev().flat_map(keys_of).take(MAX_IDS).collect();
    let found = journal.read::<IgnoredAny>(keys.clone()).await?;
    let known: HashSet<_> =
        keys.into_iter().zip(found).filter_map(|(key, found)| found.map(|_| key)).collect();
    let is_unknown = |entry: &Value| keys_of(entry).any(|key| !known.contains(&key));
    for segment in segments.iter_mut().filter(|it| it.record().is_none()) {
        if !segment.is_reply() {
            // Nothing that a client writes needs its id.
            segment.entries.iter_mut().filter(|entry| is_unknown(entry)).for_each(remove_ids);
        } else if segment.entries.iter().any(is_unknown) {
            segment.entries.iter().filter(|item| is_unknown(item)).try_for_each(check_detachable)?;
            segment.entries = dropped.count(std::mem::take(&mut segment.entries), |shown| {
                // Thinking is bound to the ids of the items after it.
                let mut shown = dialect.without_thinking(shown);
                shown.retain(|item| !is_unknown(item) || VALID_WITHOUT_ID.contains(&item["type"].text()));
                shown.iter_mut().filter(|item| is_unknown(item)).for_each(remove_ids);
                shown
            });
        }
    }
    rename_compared_response(journal, body).await.map(|()| dropped)
}

fn check_detachable(item: &Value) -> Result<()> {
    let kind = item["type"].text();
    if VALID_WITHOUT_ID.contains(&kind) || DISPENSABLE.contains(&kind) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "The `{kind:.64}` item with id '{:.128}' was not found, and cannot go without its id. It has expired, or this \
         host did not give it to this key and user. Leave it out, with its output.",
        item["id"].text()
    )))
}

fn remove_ids(item: &mut Value) {
    if item_id(item).is_some() {
        item.remove("id");
    }
    if containers_of(item).next().is_some() {
        ["container", "container_id", "environment"].into_iter().for_each(|key| _ = item.remove(key));
    }
}

async fn require<'a>(
    journal: &ScopedJournal,
    ids: impl Iterator<Item = &'a Value>,
    key: fn(&Value) -> Key,
    what: &str,
) -> Result<()> {
    let ids: Vec<_> = ids.filter(|id| !id.is_null()).collect();
    check_count(ids.len())?;
    let found = journal.read::<IgnoredAny>(ids.iter().map(|id| key(id)).collect()).await?;
    let Some((id, _)) = ids.iter().zip(found).find(|(_, found)| found.is_none()) else { return Ok(()) };
    Err(Failure::invalid(format!(
        "{what} with id '{:.128}' was not found. It has expired, or this host did not give it to this key and user. \
         Leave it out.",
        id.text()
    )))
}

/// With another caller's response id, the upstream would say how that prompt differs from this one. The option is only
/// a hint, so an unknown id is dropped.
async fn rename_compared_response(journal: &ScopedJournal, body: &mut Value) -> Result<()> {
    const KEY: &str = "comparison_response_id";
    let Some(options) = body.get_mut("prompt_cache_options").filter(|options| !options[KEY].is_null()) else {
        return Ok(());
    };
    let record = journal.read_one::<ReplyRecord>(&response_key(options[KEY].text())).await?;
    options.set(KEY, record.and_then(|record| record.upstream_id));
    Ok(())
}

fn keys_of(entry: &Value) -> impl Iterator<Item = Key> {
    item_id(entry).map(item_key).into_iter().chain(containers_of(entry).map(object_key))
}

/// A local shell's output has no id of its own: its `id` is its call's `call_id`.
fn item_id(entry: &Value) -> Option<&Value> {
    Some(entry.field("id")).filter(|id| !id.is_null() && entry.field("type") != "local_shell_call_output")
}

/// The container ids in an item, or in a tool's definition.
fn containers_of(holder: &Value) -> impl Iterator<Item = &Value> {
    let ids = [
        container_id(holder),
        holder.field("container_id"),
        holder.field("environment").field("container_id"),
    ];
    ids.into_iter().filter(|id| !id.is_null())
}

/// `container` is an id, or an object that may have one.
fn container_id(holder: &Value) -> &Value {
    if holder.field("container").is_object() {
        holder.field("container").field("id")
    } else {
        holder.field("container")
    }
}

/// The entry under this key is the item, or null if the upstream was told not to store it.
fn item_key(id: &Value) -> Key {
    KeyHasher::of("item").with(id.text()).key()
}

fn object_key(id: &Value) -> Key {
    KeyHasher::of("object").with(id.text()).key()
}
