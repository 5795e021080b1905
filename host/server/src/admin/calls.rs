//! Lists and shows the audit's records, newest first.

use axum::Json;
use axum::http::Uri;
use serde_json::{Value, json};
use toolcell_engine::ConversationId;
use toolcell_policy::User;
use toolcell_runtime::record_json;
use toolcell_store::{Cursor, Filter, Record};

use super::redact::{as_exact_text, prepare_receipt, reveal_names};
use super::{JsonReply, read_query, unavailable};
use crate::http::rejection::Rejection;
use crate::http::{AppState, PathParam};

const PAGE: usize = 50;
/// The store cannot filter on refusals, so one request looks through this many pages for them.
const MAX_PAGES: usize = 40;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct CallsQuery {
    caller: Option<String>,
    user: Option<String>,
    conversation: Option<String>,
    plugin: Option<String>,
    tool: Option<String>,
    outcome: Option<String>,
    #[serde(default)]
    refusals: bool,
    before: Option<i64>,
}

pub(super) async fn list(app: AppState, uri: Uri) -> JsonReply {
    let CallsQuery { caller, user, conversation, plugin, tool, outcome, refusals, before } =
        read_query(&uri)?;
    let bad = |name| move |reason| Rejection::BadQuery(format!("`{name}` cannot be used: {reason}."));
    user.as_deref().map(User::parse).transpose().map_err(bad("user"))?;
    conversation.as_deref().map(ConversationId::parse).transpose().map_err(bad("conversation"))?;
    let (store, filter) = (
        app.runtime.store(),
        Filter { caller, user, conversation, plugin, tool, outcome, ..Filter::default() },
    );
    let (mut calls, mut next) = (Vec::new(), Some(before.unwrap_or(i64::MAX)));
    for _ in 0..MAX_PAGES {
        let Some(before) = next.filter(|_| calls.len() < PAGE) else { break };
        let page = store.records(&filter, Cursor::Before(before), PAGE).await.map_err(unavailable)?;
        next = page.get(PAGE - 1).and_then(|record| record.id);
        calls.extend(page.into_iter().map(summary).filter(|call| !refusals || call["refusals"] != 0));
    }
    Ok(Json(json!({"calls": calls, "next": next})))
}

/// A record without its input and its receipt's lists, which can be large.
fn summary(record: Record) -> Value {
    let mut call = record_json(&Record { input: None, ..record });
    reveal_names(&mut call);
    let count = |list: &str| call["receipt"][list].as_array().map_or(0, Vec::len);
    json!({
        "id": call["id"],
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

pub(super) async fn show(app: AppState, id: PathParam<i64>) -> JsonReply {
    let (store, id, any) = (app.runtime.store(), id?.0, Filter::default());
    let found = store.records(&any, Cursor::After(id.saturating_sub(1)), 1).await.map_err(unavailable)?;
    let record = found.iter().find(|record| record.id == Some(id));
    let mut call =
        record_json(record.ok_or(Rejection::Absent("The audit has no such call. It may be too old."))?);
    as_exact_text(&mut call["input"]);
    reveal_names(&mut call);
    prepare_receipt(&mut call["receipt"]);
    Ok(Json(call))
}
