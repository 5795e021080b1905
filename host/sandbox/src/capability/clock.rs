//! `wasi:clocks` and `wasi:random`: the system's, unless the environment fixes the time or the call has a tape.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::PluginState;
use super::tape::{Tape, exact};

pub(super) fn prepare(wasi: &mut WasiCtxBuilder, plugin: &PluginState) {
    let (fixed, tape) = (plugin.environment.fixed_time(), plugin.tape.clone());
    if fixed.is_some() || tape.is_some() {
        // A guest's hash tables take this seed, and another layout would use another amount of fuel.
        wasi.wall_clock(Wall { fixed, tape: tape.clone() }).insecure_random_seed(0);
    }
    if let Some(tape) = tape {
        // This generator is named, since `StdRng` may change and a saved case's seed must not.
        let mut random = ChaCha12Rng::from_seed(tape.seed);
        wasi.insecure_random_seed(random.random()).insecure_random(ChaCha12Rng::from_rng(&mut random));
        wasi.secure_random(random).monotonic_clock(Monotonic { start: Instant::now(), tape });
    }
}

struct Wall {
    fixed: Option<Duration>,
    tape: Option<Arc<Tape>>,
}

impl HostWallClock for Wall {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        let now = self.fixed.unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        self.tape.as_ref().inspect(|tape| tape.note_time(now));
        exact(self.tape.as_deref(), "time", now)
    }
}

struct Monotonic {
    start: Instant,
    tape: Arc<Tape>,
}

impl HostMonotonicClock for Monotonic {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.tape.exact("elapsed", self.start.elapsed().as_nanos() as u64)
    }
}
