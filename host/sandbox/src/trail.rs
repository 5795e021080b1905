//! What a call did beyond its own memory, kept for its receipt.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use toolcell_policy::{Refusal, Target};

use crate::capability::log::GuestLog;
use crate::limiter::Limiter;
use crate::lock;
use crate::run::Usage;

const MAX_REFUSALS: usize = 32;
const MAX_REQUESTS: usize = 1000;
const MAX_URL_BYTES: usize = 300;

/// One outbound request that was allowed.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct HttpRequest {
    /// In upper case.
    pub method: String,
    /// Without its query.
    pub url: String,
    /// None if no response came.
    pub status: Option<u16>,
}

/// Shared with the streams and tasks that work for the call, and with its slot, so that it outlives a cancelled call.
#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) log: Mutex<GuestLog>,
    pub(crate) refusals: Mutex<Vec<Refusal>>,
    pub(crate) requests: Mutex<Vec<HttpRequest>>,
    http_bytes: AtomicU64,
    fuel: AtomicU64,
    peak_memory: AtomicU64,
    hit_memory_limit: AtomicBool,
}

impl Trail {
    /// Notes what the instance used, as it ends.
    pub(crate) fn record_end(&self, fuel: u64, memory: &Limiter) {
        self.fuel.store(fuel, Relaxed);
        self.peak_memory.store(memory.used, Relaxed);
        self.hit_memory_limit.store(memory.has_refused, Relaxed);
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage {
            fuel: self.fuel.load(Relaxed),
            peak_memory: self.peak_memory.load(Relaxed),
            hit_memory_limit: self.hit_memory_limit.load(Relaxed),
            requests: lock(&self.requests).clone(),
            refusals: lock(&self.refusals).clone(),
        }
    }

    pub(crate) fn refuse(&self, refusal: Refusal) {
        let mut refusals = lock(&self.refusals);
        let is_repeat =
            |earlier: &Refusal| earlier.target == refusal.target && earlier.reason == refusal.reason;
        if refusals.len() < MAX_REFUSALS && !refusals.iter().any(is_repeat) {
            refusals.push(refusal);
        }
    }

    /// Gives the index for [`Trail::record_status`].
    pub(crate) fn record_request(&self, target: &Target) -> usize {
        let mut requests = lock(&self.requests);
        let index = requests.len();
        if index < MAX_REQUESTS {
            let mut url = target.url();
            url.truncate(url.floor_char_boundary(MAX_URL_BYTES));
            requests.push(HttpRequest { method: target.method().to_owned(), url, status: None });
        }
        index
    }

    pub(crate) fn record_status(&self, index: usize, status: u16) {
        if let Some(request) = lock(&self.requests).get_mut(index) {
            request.status = Some(status);
        }
    }

    /// Gives the call's total.
    pub(crate) fn count_http_bytes(&self, bytes: usize) -> u64 {
        self.http_bytes.fetch_add(bytes as u64, Relaxed) + bytes as u64
    }
}
