//! Lists and shows the audit's records, newest first.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use serde_json::{Value, json};
use toolcell_runtime::record_json;
use toolcell_store::{Cursor, Filter, Record};

use super::redact::{as_exact_text, drop_fixes_with_values};
use super::{Segment, read_query, read_segment, unavailable};
use crate::http::App;
use crate::http::rejection::Rejection;

const PAGE: usize = 50;
/// The store cannot filter on refusals, so one request looks through this many pages for them.
const MAX_PAGES: usize = 40;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct CallsQuery {
    caller: Option<String>,
    plugin: Option<String>,
    tool: Option<String>,
    outcome: Option<String>,
    #[serde(default)]
    refusals: bool,
    before: Option<i64>,
}

pub(super) async fn list(State(app): State<Arc<App>>, uri: Uri) -> Result<Json<Value>, Rejection> {
    let CallsQuery { caller, plugin, tool, outcome, refusals, before } = read_query(&uri)?;
    let (runtime, filter) = (&app.runtime, Filter { caller, plugin, tool, outcome, ..Filter::default() });
    let (mut calls, mut next) = (Vec::new(), Some(before.unwrap_or(i64::MAX)));
    for _ in 0..MAX_PAGES {
        let Some(before) = next.filter(|_| calls.len() < PAGE) else { break };
        let page =
            runtime.store().records(&filter, Cursor::Before(before), PAGE).await.map_err(unavailable)?;
        next = page.get(PAGE - 1).and_then(|record| record.id);
        calls.extend(page.into_iter().map(summary).filter(|call| !refusals || call["refusals"] != 0));
    }
    Ok(Json(json!({"calls": calls, "next": next})))
}

/// A record without its input and its receipt's lists, which can be large.
fn summary(record: Record) -> Value {
    let call = record_json(&Record { input: None, ..record });
    let count = |list: &str| call["receipt"][list].as_array().map_or(0, Vec::len);
    json!({
        "id": call["id"],
        "time": call["time"],
        "caller": call["caller"],
        "tool": call["tool"],
        "outcome": call["outcome"],
        "error": call["error"],
        "duration_ms": call["receipt"]["duration_ms"],
        "requests": count("requests"),
        "refusals": count("refusals"),
    })
}

pub(super) async fn show(State(app): State<Arc<App>>, id: Segment<i64>) -> Result<Json<Value>, Rejection> {
    let (runtime, id, any) = (&app.runtime, read_segment(id)?, Filter::default());
    let found =
        runtime.store().records(&any, Cursor::After(id.saturating_sub(1)), 1).await.map_err(unavailable)?;
    let record = found.iter().find(|record| record.id == Some(id));
    let mut call =
        record_json(record.ok_or(Rejection::Absent("The audit has no such call. It may be too old."))?);
    as_exact_text(&mut call["input"]);
    drop_fixes_with_values(call.pointer_mut("/receipt/refusals"));
    Ok(Json(call))
}
