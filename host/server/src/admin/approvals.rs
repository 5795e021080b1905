//! The calls that wait for a person, and that person's decision.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use serde_json::{Value, json};
use toolcell_runtime::approval_json;

use super::redact::as_exact_text;
use super::{Segment, read_query, read_segment, unavailable};
use crate::http::App;
use crate::http::body::JsonBody;
use crate::http::rejection::Rejection;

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
pub(super) async fn list(State(app): State<Arc<App>>, uri: Uri) -> Result<Json<Value>, Rejection> {
    let (runtime, ApprovalsQuery { approved }) = (&app.runtime, read_query(&uri)?);
    Ok(Json(if approved {
        json!({"approved": runtime.store().approved().await.map_err(unavailable)?})
    } else {
        json!({"pending": runtime.store().pending().await.map_err(unavailable)?})
    }))
}

pub(super) async fn show(State(app): State<Arc<App>>, id: Segment) -> Result<Json<Value>, Rejection> {
    let found = app.runtime.store().approval(&read_segment(id)?).await.map_err(unavailable)?;
    let mut approval = approval_json(&found.ok_or(GONE)?);
    as_exact_text(&mut approval["input"]);
    as_exact_text(&mut approval["parameters"]);
    Ok(Json(approval))
}

pub(super) async fn approve(State(app): State<Arc<App>>, id: Segment) -> Result<Json<Value>, Rejection> {
    decide(&app, &read_segment(id)?, true, "").await
}

pub(super) async fn refuse(
    State(app): State<Arc<App>>,
    id: Segment,
    mut body: JsonBody,
) -> Result<Json<Value>, Rejection> {
    let parsed =
        if body.is_empty() { Ok(RefuseBody::default()) } else { serde_json::from_value(body.parse()?) };
    let Some(RefuseBody { reason }) = parsed.ok().filter(|it| it.reason.chars().count() <= MAX_REASON_CHARS)
    else {
        let expected =
            format!("The body is {{\"reason\": TEXT}}, with at most {MAX_REASON_CHARS} characters.");
        return Err(Rejection::BadQuery(expected));
    };
    decide(&app, &read_segment(id)?, false, &reason).await
}

pub(super) async fn withdraw(State(app): State<Arc<App>>, id: Segment) -> Result<Json<Value>, Rejection> {
    let id = read_segment(id)?;
    if !app.runtime.store().remove_approved(&id).await.map_err(unavailable)? {
        return Err(Rejection::Absent(
            "No unspent approval has this id. Its call may have run, or may still wait.",
        ));
    }
    tracing::info!(approval = id, "the operator withdrew an approval");
    Ok(Json(json!({"id": id, "decision": "withdrawn"})))
}

async fn decide(app: &App, id: &str, is_approved: bool, reason: &str) -> Result<Json<Value>, Rejection> {
    if !app.runtime.store().decide(id, is_approved, reason).await.map_err(unavailable)? {
        return Err(GONE);
    }
    let decision = if is_approved { "approved" } else { "refused" };
    tracing::info!(approval = id, "the operator {decision} a call");
    Ok(Json(json!({"id": id, "decision": decision})))
}
