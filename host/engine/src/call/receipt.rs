//! What one call used, did and was refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};
use toolcell_policy::{Marks, Refusal};

use super::{Hold, HttpRequest, Place};
use crate::budgets::ModelTokens;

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
    /// The first 100 distinct files and keys that it read.
    pub reads: Vec<Place>,
    /// How many reads were of other places than those.
    #[serde(skip_serializing_if = "is_zero")]
    pub more_reads: u64,
    /// The first 100 distinct files and keys that it wrote or removed.
    pub writes: Vec<Place>,
    /// How many writes were to other places than those.
    #[serde(skip_serializing_if = "is_zero")]
    pub more_writes: u64,
    /// The marks that it raises in its conversation.
    pub marks: Marks,
    /// The first 32 requests and writes that a flow rule held.
    pub holds: Vec<Hold>,
    /// The first 32 distinct accesses that were refused, and then the holds that did not pass.
    pub refusals: Vec<Refusal>,
    /// The tool's own counters, which the host cannot verify.
    pub usage: BTreeMap<String, u64>,
    /// What its own requests to models spent, by the host's count.
    #[serde(skip_serializing_if = "ModelTokens::is_zero")]
    pub model_tokens: ModelTokens,
    /// The id of the call that made this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<Arc<str>>,
    /// The calls that it made to other tools, in the order in which it asked for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<MadeCall>,
}

/// A call that another call made. It has a record of its own.
#[derive(Clone, Debug, Serialize)]
pub struct MadeCall {
    /// Names its record.
    pub call_id: Arc<str>,
    /// The name that was called, which is the parent's text.
    pub tool: String,
    /// `ok`, an error code, or `cancelled`.
    pub outcome: &'static str,
    /// Whether it had its turn, and `tool` is the name of a tool.
    #[serde(skip)]
    pub(crate) is_of_tool: bool,
    /// Whether its tool was started.
    #[serde(skip)]
    pub(crate) has_run: bool,
}

impl Receipt {
    /// The receipt of a call that has used nothing yet. `plugin` is empty if no tool has the name that was called.
    pub(crate) fn blank(call_id: Arc<str>, plugin: Arc<str>, digest: Arc<str>) -> Self {
        let (fuel_used, peak_memory, duration, requests, refusals, usage) = Default::default();
        let (reads, more_reads, writes, more_writes, marks, holds) = Default::default();
        Self {
            call_id,
            plugin,
            digest,
            fuel_used,
            peak_memory,
            duration,
            requests,
            reads,
            more_reads,
            writes,
            more_writes,
            marks,
            holds,
            refusals,
            usage,
            model_tokens: ModelTokens::default(),
            parent_id: None,
            calls: Vec::new(),
        }
    }

    /// The receipt of a call that the host answers itself, with no component.
    pub(crate) fn of_host(call_id: Arc<str>) -> Self {
        Self { call_id, plugin: "toolcell".into(), ..Self::default() }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn as_milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}
