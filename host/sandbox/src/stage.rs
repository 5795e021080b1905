//! What stands in for the world while a test case runs: its clock, its network and its storage.
//!
//! Only [`Sandbox::rehearse`](crate::Sandbox::rehearse) gives a plugin a stage, and no config leads there.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, Response};
use toolcell_policy::Target;
use toolcell_policy::trial::Use;
use toolcell_store::KeyValue;
use wasmtime_wasi::{HostWallClock, WasiCtxBuilder};

use crate::lock;

const MAX_USES: usize = 1000;

/// Answers the requests that the grants allowed.
pub trait Mocks: Send + Sync {
    /// None if it has no answer, which the guest sees as a refused connection.
    fn answer(&self, target: &Target, headers: &HeaderMap, body: &[u8]) -> Option<Response<Vec<u8>>>;
}

/// One case's surroundings, and what the guest did in them.
pub struct Stage {
    now: Duration,
    pub(crate) mocks: Arc<dyn Mocks>,
    pub(crate) storage: Arc<dyn KeyValue>,
    pub(crate) log: Mutex<Vec<String>>,
    uses: Mutex<Vec<Use>>,
}

impl Stage {
    /// The wall clock stands still at `now`, since 1970.
    pub fn new(now: Duration, mocks: Arc<dyn Mocks>, storage: Arc<dyn KeyValue>) -> Self {
        Self { now, mocks, storage, log: Mutex::default(), uses: Mutex::default() }
    }

    /// The lines that the guest logged, which are untrusted, and the access that it used.
    pub fn record(&self) -> (Vec<String>, Vec<Use>) {
        (lock(&self.log).clone(), lock(&self.uses).clone())
    }

    pub(crate) fn note(&self, used: Use) {
        let mut uses = lock(&self.uses);
        if uses.len() < MAX_USES && !uses.contains(&used) {
            uses.push(used);
        }
    }

    pub(crate) fn dress(&self, wasi: &mut WasiCtxBuilder) {
        // Hash tables take this seed, and another layout would use other fuel.
        wasi.wall_clock(Stopped(self.now)).insecure_random_seed(0);
    }
}

struct Stopped(Duration);

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}
