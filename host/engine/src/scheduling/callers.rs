//! The callers as the config has them now, whatever an older request or session remembers.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::RwLock;
use toolcell_policy::Caller;

use super::RateLimiter;
use crate::error::{ErrorCode, ToolError};

/// Why a caller may not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerDenied {
    /// Its key, or its right to the tool or model, is no longer in the config.
    Revoked,
    /// It is over its rate until this much time has passed.
    OverRate(Duration),
}

impl From<CallerDenied> for ToolError {
    fn from(denied: CallerDenied) -> Self {
        match denied {
            CallerDenied::Revoked => ErrorCode::Denied
                .with("The right to this tool has been revoked, so it did not run. Tell the user."),
            CallerDenied::OverRate(wait) => ErrorCode::RateLimited.with(format!(
                "You are over your rate of tool calls, so this one did not run. Try again in {} s.",
                wait.as_secs() + 1
            )),
        }
    }
}

#[derive(Default)]
struct Rates {
    calls: RateLimiter,
    model_requests: RateLimiter,
}

#[derive(Default)]
pub(crate) struct Callers(RwLock<HashMap<String, (Caller, Rates)>>);

impl Callers {
    pub(crate) fn set(&self, callers: &[Caller]) {
        let mut known = self.0.write();
        let mut earlier = std::mem::take(&mut *known);
        for caller in callers {
            let rates = earlier.remove(caller.name()).map(|(_, rates)| rates).unwrap_or_default();
            rates.calls.set(caller.rate());
            rates.model_requests.set(caller.model_rate());
            known.insert(caller.name().to_owned(), (caller.clone(), rates));
        }
    }

    /// `tool` is None for tool search, which every caller may use.
    pub(crate) fn check_call(
        &self,
        caller: &Caller,
        tool: Option<&str>,
        is_counted: bool,
    ) -> Result<(), CallerDenied> {
        let may_use = |latest: &Caller| tool.is_none_or(|tool| latest.may_use(tool));
        self.check(caller, may_use, |rates| is_counted.then_some(&rates.calls))
    }

    pub(crate) fn check_model(
        &self,
        caller: &Caller,
        model: &str,
        is_counted: bool,
    ) -> Result<(), CallerDenied> {
        self.check(
            caller,
            |latest| latest.may_ask(model),
            |rates| is_counted.then_some(&rates.model_requests),
        )
    }

    fn check(
        &self,
        caller: &Caller,
        is_allowed: impl FnOnce(&Caller) -> bool,
        rate: impl FnOnce(&Rates) -> Option<&RateLimiter>,
    ) -> Result<(), CallerDenied> {
        if caller.is_local() {
            return Ok(());
        }
        match self.0.read().get(caller.name()) {
            Some((latest, rates)) if latest.accepts(caller) && is_allowed(latest) => {
                rate(rates).map_or(Ok(()), RateLimiter::take).map_err(CallerDenied::OverRate)
            }
            _ => Err(CallerDenied::Revoked),
        }
    }
}
