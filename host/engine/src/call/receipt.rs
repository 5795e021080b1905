//! What one call used, did and was refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};
use toolcell_policy::Refusal;

use super::HttpRequest;

/// The host's own account of a call. A call that never ran has one too, with nothing used.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Receipt {
    /// Names the call in the log.
    pub call_id: Arc<str>,
    /// The plugin's name in the config.
    pub plugin: Arc<str>,
    /// `sha256:` and the hash of the component that ran.
    pub digest: Arc<str>,
    /// Roughly the number of WebAssembly instructions that it ran.
    pub fuel_used: u64,
    /// The most bytes that it held, over all the guest's memories and tables.
    pub peak_memory: u64,
    /// The time from the input's arrival to the sealed result.
    #[serde(rename = "duration_ms", serialize_with = "as_milliseconds")]
    pub duration: Duration,
    /// The first 1,000 outbound requests.
    pub requests: Vec<HttpRequest>,
    /// The first 32 distinct accesses that were refused.
    pub refusals: Vec<Refusal>,
    /// The tool's own counters, which the host cannot verify.
    pub usage: BTreeMap<String, u64>,
}

impl Receipt {
    /// The receipt of a call that has used nothing yet. `plugin` is empty if no tool has the name that was called.
    pub(crate) fn blank(call_id: Arc<str>, plugin: Arc<str>, digest: Arc<str>) -> Self {
        let (fuel_used, peak_memory, duration, requests, refusals, usage) = Default::default();
        Self { call_id, plugin, digest, fuel_used, peak_memory, duration, requests, refusals, usage }
    }

    /// The receipt of a call that the host answers itself, with no component.
    pub(crate) fn of_host(call_id: Arc<str>) -> Self {
        Self { call_id, plugin: "toolcell".into(), ..Self::default() }
    }
}

fn as_milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}
