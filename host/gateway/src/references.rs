//! Keeps a request from naming what the upstream stores for another caller.
//!
//! All callers share the upstream's key, so the upstream would hand over any item or container whose id it is sent.
//! The journal notes each id that a caller is given, and only those go upstream.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_policy::Caller;
use toolcell_wire::Format;

use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::journal::{Journal, Record, Writes, response_key};
use crate::json::{Loose, fields};
use crate::recall::{Span, check_count};

/// Ids past this many, counted from the newest, are taken as unknown.
const MAX_IDS: usize = 40_000;

/// Notes the ids in a reply as this caller's. `body` is the request as it last went upstream.
pub(crate) fn note(format: Format, body: &Value, reply: &Value, shown: &[Value], writes: &mut Writes) {
    for item in shown.iter().filter(|item| format == Format::OpenAiResponses && item["id"].is_string()) {
        writes.put(&item_key(&item["id"]), if body["store"] == false { &Value::Null } else { item });
    }
    let in_entries = shown.iter().flat_map(|entry| containers_of(entry).chain([&entry["audio"]["id"]]));
    for id in in_entries.chain([body, reply].map(container_id)).filter(|id| id.is_string()) {
        writes.put(&object_key(id), &true);
    }
}

/// Some clients send a stored Responses item back as its id alone.
pub(crate) async fn expand(journal: &Journal, entries: &mut [Value]) -> Result<(), Failure> {
    let references: Vec<_> = entries.iter_mut().filter(|entry| is_reference(entry)).collect();
    check_count(references.len())?;
    let items =
        journal.read::<Value>(references.iter().map(|entry| item_key(&entry["id"])).collect()).await?;
    for (reference, item) in references.into_iter().zip(items) {
        *reference = item.filter(Value::is_object).ok_or_else(|| {
            let id = reference["id"].text();
            Failure::invalid(format!("Item with id '{id:.128}' not found. Send the item itself."))
        })?;
    }
    Ok(())
}

/// A reference needs no `type`. A vendor's own call, such as a generated image, can also be named by its id alone.
fn is_reference(entry: &Value) -> bool {
    let is_bare = || fields(entry).all(|(key, value)| value.is_null() || key == "id" || key == "type");
    match entry["type"].text() {
        "item_reference" => true,
        "" => !entry["id"].is_null() && entry["role"].is_null(),
        kind => kind.ends_with("_call") && !entry["id"].is_null() && is_bare(),
    }
}

/// Refuses a request that needs something of another caller's, and takes unknown ids off the items that it spells out.
///
/// A reply that has a record is left alone, since the record goes upstream in its place.
pub(crate) async fn confine(
    format: Format,
    caller: &Caller,
    journal: &Journal,
    body: &mut Value,
    spans: &mut [Span],
) -> Result<(), Failure> {
    let entries = || spans.iter().flat_map(Span::forwarded);
    // A host without callers has one user, who may have made a container at the vendor directly.
    if !caller.is_local() {
        let tools = entries().chain([&*body]).flat_map(|holder| holder["tools"].items());
        let audio = entries().map(|entry| &entry["audio"]["id"]);
        let ids = tools.flat_map(containers_of).chain(audio).chain([container_id(body)]);
        require(journal, ids, object_key, "The container or audio").await?;
    }
    if format != Format::OpenAiResponses {
        return Ok(());
    }
    let answers = entries().filter(|entry| entry["type"] == "mcp_approval_response");
    require(journal, answers.map(|entry| &entry["approval_request_id"]), item_key, "The approval request")
        .await?;

    let keys: Vec<_> = entries().rev().flat_map(keys_of).take(MAX_IDS).collect();
    let found = journal.read::<serde::de::IgnoredAny>(keys.clone()).await?;
    let known: HashSet<_> =
        keys.into_iter().zip(found).filter_map(|(key, found)| found.map(|_| key)).collect();
    let is_unknown = |entry: &Value| keys_of(entry).any(|key| !known.contains(&key));
    for span in spans {
        match span {
            Span::Theirs(entries) => {
                entries.iter_mut().filter(|entry| is_unknown(entry)).for_each(remove_ids)
            }
            Span::Reply { shown, record: None, has_unknown_ids } => {
                *has_unknown_ids = shown.iter().any(is_unknown)
            }
            Span::Reply { .. } => {}
        }
    }
    rename_compared_response(journal, body).await
}

/// Leaves a reply's items as the client spelt them out, with nothing for the upstream to look up.
pub(crate) fn detach(items: &mut Vec<Value>) {
    // These cannot be sent without their container.
    items.retain(|item| item["container_id"].is_null());
    items.iter_mut().for_each(remove_ids);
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
    journal: &Journal,
    ids: impl Iterator<Item = &'a Value>,
    key: fn(&Value) -> Key,
    what: &str,
) -> Result<(), Failure> {
    let ids: Vec<_> = ids.filter(|id| !id.is_null()).collect();
    check_count(ids.len())?;
    let found = journal.read::<serde::de::IgnoredAny>(ids.iter().map(|id| key(id)).collect()).await?;
    let Some((id, _)) = ids.iter().zip(found).find(|(_, found)| found.is_none()) else { return Ok(()) };
    Err(Failure::invalid(format!(
        "{what} with id '{:.128}' was not found. It has expired, or this host did not give it to this key. Leave it out.",
        id.text()
    )))
}

/// The upstream would say how another caller's prompt differs from this one. It is only a hint, so it can be dropped.
async fn rename_compared_response(journal: &Journal, body: &mut Value) -> Result<(), Failure> {
    const KEY: &str = "comparison_response_id";
    let Some(options) = body.get_mut("prompt_cache_options").filter(|options| !options[KEY].is_null()) else {
        return Ok(());
    };
    let record = journal.read_one::<Record>(&response_key(options[KEY].text())).await?;
    options.set(KEY, record.and_then(|record| record.upstream_id));
    Ok(())
}

fn keys_of(entry: &Value) -> impl Iterator<Item = Key> {
    item_id(entry).map(item_key).into_iter().chain(containers_of(entry).map(object_key))
}

/// A local shell's output has its call's `call_id` there.
fn item_id(entry: &Value) -> Option<&Value> {
    Some(&entry["id"]).filter(|id| !id.is_null() && entry["type"] != "local_shell_call_output")
}

/// For an item, or a tool's definition.
fn containers_of(holder: &Value) -> impl Iterator<Item = &Value> {
    let ids = [container_id(holder), &holder["container_id"], &holder["environment"]["container_id"]];
    ids.into_iter().filter(|id| !id.is_null())
}

/// `container` is an id, or an object that may have one.
fn container_id(holder: &Value) -> &Value {
    if holder["container"].is_object() { &holder["container"]["id"] } else { &holder["container"] }
}

/// Holds the item, or null if the upstream was told not to store it.
fn item_key(id: &Value) -> Key {
    Digest::of("item").with(id.text()).key()
}

fn object_key(id: &Value) -> Key {
    Digest::of("object").with(id.text()).key()
}
