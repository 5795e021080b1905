//! Lists and shows the audit's records, newest first.

use std::time::SystemTime;

use axum::Json;
use axum::http::Uri;
use serde_json::{Value, json};
use toolcell_engine::ConversationId;
use toolcell_policy::{Config, User};
use toolcell_runtime::audit::refresh_receipt;
use toolcell_runtime::record_json;
use toolcell_store::{Cursor, Filter, Record, Store};

use super::redact::{as_exact_text, prepare_receipt, reveal_names};
use super::{JsonReply, read_query, unavailable};
use crate::http::rejection::Rejection;
use crate::http::{AppState, PathParam};

const PAGE: usize = 50;

/// Which records a list is made from.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordsQuery {
    caller: Option<String>,
    user: Option<String>,
    conversation: Option<String>,
    call_id: Option<String>,
    plugin: Option<String>,
    tool: Option<String>,
    outcome: Option<String>,
    #[serde(default)]
    errors: bool,
    #[serde(default)]
    refusals: bool,
    since: Option<String>,
    until: Option<String>,
    before: Option<i64>,
    after: Option<i64>,
}

/// The filter in a request's query, and where its page starts.
pub(super) fn read_filter(uri: &Uri) -> Result<(Filter, Cursor), Rejection> {
    let query: RecordsQuery = read_query(uri)?;
    let RecordsQuery { caller, user, conversation, call_id, plugin, tool, outcome, .. } = query;
    let bad = |name| move |reason| Rejection::BadQuery(format!("`{name}` cannot be used: {reason}."));
    user.as_deref().map(User::parse).transpose().map_err(bad("user"))?;
    conversation.as_deref().map(ConversationId::parse).transpose().map_err(bad("conversation"))?;
    let filter = Filter {
        call_id,
        caller,
        user,
        conversation,
        plugin,
        tool,
        outcome,
        since: query.since.map(|text| parse_time("since", &text)).transpose()?,
        until: query.until.map(|text| parse_time("until", &text)).transpose()?,
        is_error: query.errors,
        has_refusals: query.refusals,
        leaves_out_input: true,
    };
    match (query.before, query.after) {
        (Some(_), Some(_)) => Err(Rejection::BadQuery("Give `before` or `after`, not both.".to_owned())),
        (None, Some(id)) => Ok((filter, Cursor::After(id))),
        (before, None) => Ok((filter, Cursor::Before(before.unwrap_or(i64::MAX)))),
    }
}

fn parse_time(name: &str, text: &str) -> Result<i64, Rejection> {
    let time = humantime::parse_rfc3339(text).map_err(|_| {
        Rejection::BadQuery(format!("`{name}` must be a time in UTC, such as 2026-12-01T09:30:00Z."))
    })?;
    Ok(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64))
}

pub(super) async fn list(app: AppState, uri: Uri) -> JsonReply {
    let (store, (filter, from)) = (app.runtime.store(), read_filter(&uri)?);
    let mut page = store.records(&filter, from, PAGE + 1).await.map_err(unavailable)?;
    let has_more = page.len() > PAGE;
    page.truncate(PAGE);
    let (has_older, has_newer) = match from {
        Cursor::Before(id) => (has_more, id != i64::MAX),
        Cursor::After(id) => {
            page.reverse();
            (id > 0, has_more)
        }
    };
    let next = page.last().and_then(|record| record.id).filter(|_| has_older);
    let previous = page.first().and_then(|record| record.id).filter(|_| has_newer);
    Ok(Json(json!({"calls": Vec::from_iter(page.iter().map(summary)), "next": next, "previous": previous})))
}

/// A record without its receipt's lists, which can be large.
fn summary(record: &Record) -> Value {
    let mut call = record_json(record);
    reveal_names(&mut call);
    let count = |list: &str| call["receipt"][list].as_array().map_or(0, Vec::len);
    json!({
        "id": call["id"],
        "call_id": call["call_id"],
        "parent_id": call["parent_id"],
        "time": call["time"],
        "caller": call["caller"],
        "user": call["user"],
        "conversation": call["conversation"],
        "marks": call["marks"],
        "tool": call["tool"],
        "outcome": call["outcome"],
        "error": call["error"],
        "duration_ms": call["receipt"]["duration_ms"],
        "requests": count("requests"),
        "refusals": count("refusals"),
        "holds": count("holds"),
    })
}

pub(super) async fn show(app: AppState, id: PathParam) -> JsonReply {
    Ok(Json(whole(&app.runtime.config(), &find(&**app.runtime.store(), id?.0).await?)))
}

/// The record with this number, or of the call with this id.
pub(super) async fn find(store: &dyn Store, id: String) -> Result<Record, Rejection> {
    let number = id.parse::<i64>().ok();
    let filter = Filter { call_id: number.is_none().then_some(id), ..Filter::default() };
    let from = number.map_or(Cursor::Before(i64::MAX), |number| Cursor::After(number.saturating_sub(1)));
    let found = store.records(&filter, from, 1).await.map_err(unavailable)?.pop();
    let found = found.filter(|record| number.is_none() || record.id == number);
    found.ok_or(Rejection::Absent("The audit has no such call. It may be too old."))
}

pub(super) fn whole(config: &Config, record: &Record) -> Value {
    let mut call = record_json(record);
    as_exact_text(&mut call["input"]);
    reveal_names(&mut call);
    refresh_receipt(config, &mut call["receipt"]);
    prepare_receipt(&mut call["receipt"]);
    call
}
