//! `wasi:clocks`: the system's time, unless the environment fixes it.

use std::time::Duration;

use wasmtime_wasi::{HostWallClock, WasiCtxBuilder};

use super::environment::Environment;

pub(super) fn prepare(wasi: &mut WasiCtxBuilder, environment: &dyn Environment) {
    if let Some(time) = environment.fixed_time() {
        // A guest's hash tables take this seed, and another layout would use another amount of fuel.
        wasi.wall_clock(Fixed(time)).insecure_random_seed(0);
    }
}

struct Fixed(Duration);

impl HostWallClock for Fixed {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}
