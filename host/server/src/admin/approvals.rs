//! The calls that wait for a person, and that person's decision.

use axum::Json;
use axum::http::Uri;
use serde_json::json;
use toolcell_policy::Digest;
use toolcell_runtime::approval_json;
use toolcell_runtime::audit::refresh_flow;
use toolcell_store::{Approval, Cursor, Filter};

use super::redact::{as_exact_text, prepare_flow, reveal_names};
use super::{JsonReply, read_query, unavailable};
use crate::http::body::JsonBody;
use crate::http::rejection::Rejection;
use crate::http::{App, AppState, PathParam};

const MAX_REASON_CHARS: usize = 1000;
const GONE: Rejection = Rejection::Absent("No call waits under this id. It may be decided or expired.");

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RefuseBody {
    reason: String,
}

#[derive(serde::Deserialize)]
struct ApprovalsQuery {
    #[serde(default)]
    approved: bool,
}

/// Lists only the ids. An input can be large and never changes, so the console fetches each once.
pub(super) async fn list(app: AppState, uri: Uri) -> JsonReply {
    let (ApprovalsQuery { approved }, store) = (read_query(&uri)?, app.runtime.store());
    Ok(Json(if approved {
        json!({"approved": store.approved().await.map_err(unavailable)?})
    } else {
        let (pending, awaited) = tokio::try_join!(store.pending(), store.awaited()).map_err(unavailable)?;
        json!({"pending": pending, "awaited": awaited})
    }))
}

pub(super) async fn show(app: AppState, id: PathParam) -> JsonReply {
    let store = app.runtime.store();
    let found = store.approval(&id?.0).await.map_err(unavailable)?.ok_or(GONE)?;
    let (mut approval, Approval { id, caller, conversation, input, .. }) = (approval_json(&found), found.0);
    approval["input_digest"] = Digest::of(input.as_bytes()).to_string().into();
    approval["is_awaited"] = store.awaited().await.map_err(unavailable)?.contains(&id).into();
    let filter = Filter { caller: Some(caller), conversation, leaves_out_input: true, ..Filter::default() };
    let latest = store.records(&filter, Cursor::Before(i64::MAX), 1).await.map_err(unavailable)?.pop();
    approval["conversation_key"] =
        latest.filter(|_| filter.conversation.is_some()).and_then(|it| it.id).into();
    refresh_flow(&app.runtime.config(), &mut approval["flow"]);
    as_exact_text(&mut approval["input"]);
    as_exact_text(&mut approval["parameters"]);
    reveal_names(&mut approval);
    prepare_flow(&mut approval["flow"]);
    Ok(Json(approval))
}

pub(super) async fn approve(app: AppState, id: PathParam) -> JsonReply {
    decide(&app, &id?.0, true, "").await
}

pub(super) async fn refuse(app: AppState, id: PathParam, mut body: JsonBody) -> JsonReply {
    let sent = if body.is_empty() { json!({}) } else { toolcell_wire::parse_json(&body.take_bytes())? };
    let parsed = serde_json::from_value::<RefuseBody>(sent);
    let Some(RefuseBody { reason }) = parsed.ok().filter(|it| it.reason.chars().count() <= MAX_REASON_CHARS)
    else {
        let expected =
            format!("The body is {{\"reason\": TEXT}}, with at most {MAX_REASON_CHARS} characters.");
        return Err(Rejection::BadQuery(expected));
    };
    decide(&app, &id?.0, false, &reason).await
}

pub(super) async fn withdraw(app: AppState, id: PathParam) -> JsonReply {
    let id = id?.0;
    if !app.runtime.store().remove_approved(&id).await.map_err(unavailable)? {
        let why = "No unspent approval has this id. Its call may have run, or may still wait.";
        return Err(Rejection::Absent(why));
    }
    tracing::info!(approval = id, "the operator withdrew an approval");
    Ok(Json(json!({"id": id, "decision": "withdrawn"})))
}

async fn decide(app: &App, id: &str, is_approved: bool, reason: &str) -> JsonReply {
    if !app.runtime.store().decide(id, is_approved, reason).await.map_err(unavailable)? {
        return Err(GONE);
    }
    let decision = if is_approved { "approved" } else { "refused" };
    tracing::info!(approval = id, "the operator {decision} a call");
    Ok(Json(json!({"id": id, "decision": decision})))
}
