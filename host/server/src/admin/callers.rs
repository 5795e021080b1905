//! Lists the callers, with what each has spent against its budgets.

use std::collections::BTreeSet;
use std::time::SystemTime;

use axum::Json;
use serde_json::{Value, json};
use toolcell_engine::escape_hidden;
use toolcell_policy::{Budget, Caller};
use toolcell_runtime::{Runtime, time_text};
use toolcell_store::{Filter, Spent, StoreError};

use super::{JsonReply, unavailable};
use crate::http::AppState;

const DAY: u64 = 24 * 3600;
const USERS_LISTED: usize = 10;

/// A caller that has left the config is listed for as long as it has records.
pub(super) async fn list(app: AppState) -> JsonReply {
    let (store, config) = (app.runtime.store(), app.runtime.config());
    app.runtime.budgets.write().await;
    let mut names = BTreeSet::from_iter(store.recorded_callers().await.map_err(unavailable)?);
    names.extend(config.callers.iter().map(|caller| caller.name().to_owned()));
    names.insert(String::new());
    let mut callers = Vec::new();
    for name in &names {
        let configured = config.callers.iter().find(|caller| caller.name() == name);
        callers.push(describe(&app.runtime, name, configured).await.map_err(unavailable)?);
    }
    Ok(Json(json!({"callers": callers})))
}

async fn describe(runtime: &Runtime, name: &str, caller: Option<&Caller>) -> Result<Value, StoreError> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let spending = async |budget: Option<Budget>, by_user| {
        let since = budget.map_or(now - now % DAY, |budget| budget.period_at(now).start) as i64 * 1000;
        runtime
            .store()
            .spending(&Filter { caller: Some(name.into()), since: Some(since), ..Filter::default() }, by_user)
            .await
    };
    let limit = |budget: Budget| {
        let resets_at = time_text(budget.period_at(now).end as i64 * 1000);
        json!({"tokens": budget.tokens, "period": budget.period(), "resets_at": resets_at})
    };
    let total = |spent: &Spent| spent.input + spent.output;
    let (budget, user_budget) = (caller.and_then(Caller::budget), caller.and_then(Caller::user_budget));
    let mut against_budget = budget.map(limit);
    if let Some((shown, caller)) = against_budget.as_mut().zip(caller) {
        shown["spent"] = runtime.budgets.spent_of_budget(caller).await?.into();
    }
    let today = spending(None, false).await?.pop().unwrap_or_default();
    let mut users = spending(user_budget, true).await?;
    users.sort_by_key(|spent| std::cmp::Reverse(total(spent)));
    // Requests that name no user share one user's budget.
    let user =
        |spent: &Spent| json!({"user": spent.user.as_deref().map(escape_hidden), "spent": total(spent)});
    Ok(json!({
        "name": name,
        "is_configured": caller.is_some() || name.is_empty(),
        "budget": against_budget,
        "user_budget": user_budget.map(limit),
        "today": {"input": today.input, "output": today.output},
        "users": Vec::from_iter(users.iter().take(USERS_LISTED).map(user)),
    }))
}
