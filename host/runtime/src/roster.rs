//! The callers as the config has them now, whatever an older request or session remembers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use toolcell_policy::{Caller, Rate, TokenBucket};

use crate::lock;

/// Why a caller may not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barred {
    /// Its key, or its right to the tool or model, is no longer in the config.
    Revoked,
    /// It is over its rate until this much time has passed.
    OverRate(Duration),
}

type Meter = Option<Arc<Mutex<TokenBucket>>>;

struct Member {
    caller: Caller,
    calls: Meter,
    model_requests: Meter,
}

#[derive(Default)]
pub(crate) struct Roster(RwLock<HashMap<String, Member>>);

impl Roster {
    /// A rate keeps its count even if it changes, so that a reload is no way around it.
    pub(crate) fn set(&self, callers: &[Caller]) {
        let mut members = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let meter = |rate: Option<Rate>, old: Option<&Meter>| {
            let (rate, now) = (rate?, Instant::now());
            let kept = old.cloned().flatten().inspect(|bucket| lock(bucket).set_rate(rate, now));
            kept.or_else(|| Some(Arc::new(Mutex::new(TokenBucket::new(rate, now)))))
        };
        let member = |caller: &Caller| {
            let old = members.get(caller.name());
            let calls = meter(caller.rate(), old.map(|old| &old.calls));
            let model_requests = meter(caller.model_rate(), old.map(|old| &old.model_requests));
            (caller.name().to_owned(), Member { caller: caller.clone(), calls, model_requests })
        };
        *members = callers.iter().map(member).collect();
    }

    pub(crate) fn check_call(
        &self,
        caller: &Caller,
        tool: Option<&str>,
        is_counted: bool,
    ) -> Result<(), Barred> {
        self.check(caller, |member| {
            tool.is_none_or(|tool| member.caller.may_use(tool)).then_some(if is_counted {
                &member.calls
            } else {
                &None
            })
        })
    }

    pub(crate) fn check_model(&self, caller: &Caller, model: &str, is_counted: bool) -> Result<(), Barred> {
        self.check(caller, |member| {
            member.caller.may_ask(model).then_some(if is_counted { &member.model_requests } else { &None })
        })
    }

    fn check(
        &self,
        caller: &Caller,
        meter_if_allowed: impl FnOnce(&Member) -> Option<&Meter>,
    ) -> Result<(), Barred> {
        if caller.is_local() {
            return Ok(());
        }
        let members = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let member =
            members.get(caller.name()).filter(|member| member.caller.key_digest() == caller.key_digest());
        match member.and_then(meter_if_allowed).ok_or(Barred::Revoked)? {
            Some(bucket) => lock(bucket).take(Instant::now()).map_err(Barred::OverRate),
            None => Ok(()),
        }
    }
}
