//! What one call used, did and was refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};
use toolcell_policy::Refusal;
use toolcell_sandbox::{HttpRequest, Usage};

use crate::visible::visible_line;

/// The host's own account of a call. A call that never ran has one too, with nothing used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// Names the call in the log.
    pub call_id: String,
    /// The plugin's name in the config.
    pub plugin: Arc<str>,
    /// `sha256:` and the hash of the component that ran.
    pub digest: Arc<str>,
    /// Roughly, WebAssembly instructions.
    pub fuel_used: u64,
    /// Bytes, over all the guest's memories and tables.
    pub peak_memory: u64,
    /// From the input's arrival to the sealed result.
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
    pub(crate) fn blank(plugin: Arc<str>, digest: Arc<str>) -> Self {
        Self {
            call_id: new_call_id(),
            plugin,
            digest,
            fuel_used: 0,
            peak_memory: 0,
            duration: Duration::ZERO,
            requests: Vec::new(),
            refusals: Vec::new(),
            usage: BTreeMap::new(),
        }
    }

    /// Takes what the sandbox saw. A refusal's target is the guest's text.
    pub(crate) fn set_usage(&mut self, usage: Usage) {
        (self.fuel_used, self.peak_memory) = (usage.fuel, usage.peak_memory);
        (self.requests, self.refusals) = (usage.requests, usage.refusals);
        for refusal in &mut self.refusals {
            refusal.target = visible_line(&refusal.target);
        }
    }

    /// Copies all but its names, which a copy of the blank receipt has already.
    pub(crate) fn take_usage_from(&mut self, other: &Self) {
        (self.fuel_used, self.peak_memory, self.duration) =
            (other.fuel_used, other.peak_memory, other.duration);
        (self.requests, self.refusals, self.usage) =
            (other.requests.clone(), other.refusals.clone(), other.usage.clone());
    }

    /// For a call that the host answers itself, with no component.
    pub(crate) fn of_host() -> Self {
        Self::blank("toolcell".into(), "".into())
    }

    /// For a call to a name that no tool has.
    pub(crate) fn of_no_tool() -> Self {
        Self::blank("".into(), "".into())
    }
}

fn as_milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}

fn new_call_id() -> String {
    let mut id = *b"call_000000000000000000000000";
    _ = hex::encode_to_slice(rand::random::<[u8; 12]>(), &mut id[5..]);
    String::from_utf8_lossy(&id).into_owned()
}
