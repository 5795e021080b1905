//! Lists conversations by their latest calls, and tells one from its records.

use axum::Json;
use axum::http::Uri;
use serde::Serialize;
use serde_json::{Value, json};
use toolcell_engine::{escape_hidden, escape_hidden_in};
use toolcell_policy::Marks;
use toolcell_runtime::audit::{Rise, by_beginning};
use toolcell_runtime::time_text;
use toolcell_store::{Cursor, Filter, Record};

use super::calls::{find, read_filter, whole};
use super::{JsonReply, read_query, unavailable};
use crate::http::rejection::Rejection;
use crate::http::{AppState, PathParam};

/// The records that one page of the list is made from.
const LISTED_RECORDS: usize = 500;
const CALLS_IN_A_PAGE: usize = 200;

/// One conversation, as far as the records of a page tell.
#[derive(Serialize)]
struct Summary {
    /// The id of one of its records, since a client chose its own id and two callers may choose the same.
    key: Option<i64>,
    caller: String,
    conversation: String,
    user: Option<String>,
    last_time: String,
    last_tool: String,
    marks: Marks,
    calls: usize,
    errors: usize,
    holds: usize,
}

impl Summary {
    fn of_latest(record: &Record, conversation: &str) -> Self {
        Self {
            key: record.id,
            caller: record.caller.clone(),
            conversation: escape_hidden(conversation).into_owned(),
            user: record.user.as_deref().map(|user| escape_hidden(user).into_owned()),
            last_time: time_text(record.time),
            last_tool: record.tool.clone(),
            marks: Marks::default(),
            calls: 0,
            errors: 0,
            holds: 0,
        }
    }

    fn add(&mut self, record: &Record) {
        #[derive(serde::Deserialize)]
        struct Holds {
            holds: Vec<serde::de::IgnoredAny>,
        }
        let receipt = record.receipt.as_deref().and_then(|json| serde_json::from_str::<Holds>(json).ok());
        self.holds += receipt.map_or(0, |receipt| receipt.holds.len());
        self.calls += 1;
        self.errors += usize::from(record.is_error());
        self.marks.untrusted |= record.is_untrusted;
        self.marks.private |= record.is_private;
    }
}

pub(super) async fn list(app: AppState, uri: Uri) -> JsonReply {
    let (filter, from @ Cursor::Before(_)) = read_filter(&uri)? else {
        return Err(Rejection::BadQuery("This list goes back in time. Give `before`.".to_owned()));
    };
    let records = app.runtime.store().records(&filter, from, LISTED_RECORDS).await.map_err(unavailable)?;
    let (mut places, mut listed) = (std::collections::HashMap::new(), Vec::new());
    for record in &records {
        let Some(id) = &record.conversation else { continue };
        let at = *places.entry((&record.caller, id)).or_insert_with(|| {
            listed.push(Summary::of_latest(record, id));
            listed.len() - 1
        });
        listed[at].add(record);
    }
    let next = records.get(LISTED_RECORDS - 1).and_then(|record| record.id);
    Ok(Json(json!({"conversations": listed, "next": next})))
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct StoryQuery {
    #[serde(default)]
    after: i64,
}

pub(super) async fn show(app: AppState, key: PathParam, uri: Uri) -> JsonReply {
    let (StoryQuery { after }, store) = (read_query(&uri)?, app.runtime.store());
    let Record { caller, conversation, .. } = find(&**store, key?.0).await?;
    let id = conversation.ok_or(Rejection::Absent("That call was in no conversation."))?;
    let marks = store.marks(&caller, &id).await.map_err(unavailable)?;
    let filter =
        Filter { caller: Some(caller), conversation: Some(id), leaves_out_input: true, ..Filter::default() };
    let mut page =
        store.records(&filter, Cursor::After(after), CALLS_IN_A_PAGE + 1).await.map_err(unavailable)?;
    let has_more = page.len() > CALLS_IN_A_PAGE;
    page.truncate(CALLS_IN_A_PAGE);
    let next = page.last().and_then(|record| record.id).filter(|_| has_more);
    let (calls, config) = (by_beginning(page), app.runtime.config());
    let rises = Rise::all(&marks, &calls);
    let up = Vec::from_iter(rises.iter().map(|rise| rise.mark));
    // A mark that is up from the start of a later page rose on an earlier one, and one that no call has may rise on the next.
    let is_on_page = |rise: &&Rise| match rise.at {
        Some(at) => rise.is_by_call || at > 0 || after == 0,
        None => !has_more,
    };
    let rises = Vec::from_iter(rises.iter().filter(is_on_page).map(|rise| rise_json(rise, &calls)));
    Ok(Json(json!({
        "caller": filter.caller,
        "conversation": filter.conversation.as_deref().map(escape_hidden),
        "marks": up,
        "calls": Vec::from_iter(calls.iter().map(|record| whole(&config, record))),
        "rises": rises,
        "next": next,
    })))
}

fn rise_json(Rise { mark, at, is_by_call, cause }: &Rise, calls: &[Record]) -> Value {
    let mut cause = cause
        .as_object()
        .map(|_| json!({"tool": cause["tool"], "call_id": cause["call_id"], "reads": cause["reads"]}));
    cause.as_mut().map(escape_hidden_in);
    json!({"mark": mark, "at": at.map(|at| &calls[at].call_id), "is_by_call": is_by_call, "cause": cause})
}
