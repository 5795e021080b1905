//! What one call, one plugin and one compilation may use.

mod budget;
mod rate;

use std::time::Duration;

pub use self::budget::Budget;
pub use self::rate::{Rate, TokenBucket};
use crate::reader::units::{self, GIB, KIB, MIB, format_duration, format_size};
use crate::reader::{Node, Result};

/// The `limits` of a plugin. All but `concurrency` and `rate` apply to each call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Roughly, WebAssembly instructions.
    pub fuel: u64,
    /// Bytes, summed over the guest's memories and tables.
    pub memory: u64,
    /// Wall-clock time, waiting included.
    pub timeout: Duration,
    /// Bytes of text, and bytes of structured output.
    pub output: u64,
    /// Bytes of images and PDFs.
    pub media: u64,
    /// Outbound requests.
    pub http_requests: u64,
    /// Bytes of outbound request and response bodies, summed.
    pub http_bytes: u64,
    /// Calls to other tools, with those that they make in turn.
    pub calls: u64,
    /// How many calls may run at once. `None` means half of the host's `concurrency`.
    pub concurrency: Option<usize>,
    /// How many calls may start over time. `None` means no limit.
    pub rate: Option<Rate>,
}

/// A limit that refuses one request of a guest, without ending its call.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// [`Limits::http_requests`].
    HttpRequests,
    /// [`Limits::http_bytes`].
    HttpBytes,
    /// [`Limits::calls`].
    Calls,
}

impl Limit {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::HttpRequests => "the call has made all the requests that it may",
            Self::HttpBytes => "the call has moved all the bytes that it may",
            Self::Calls => "the call has made all the calls that it may",
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 50_000_000_000,
            memory: 128 * MIB,
            timeout: Duration::from_secs(30),
            output: 256 * KIB,
            media: 8 * MIB,
            http_requests: 100,
            http_bytes: 32 * MIB,
            calls: 256,
            concurrency: None,
            rate: None,
        }
    }
}

const KEYS: [&str; 10] = [
    "fuel",
    "memory",
    "timeout",
    "output",
    "media",
    "http_requests",
    "http_bytes",
    "calls",
    "concurrency",
    "rate",
];

impl Limits {
    /// Reads a `limits` table. What it leaves out is as in `default`.
    pub fn read(node: &Node<'_>, default: &Self) -> Result<Self> {
        let table = node.table(&KEYS)?;
        let size = |key, least, most| table.optional(key, |node| units::size(node, least, most));
        let integer = |key, most| table.optional(key, |node| node.integer(1, most));
        Ok(Self {
            fuel: integer("fuel", i64::MAX as u64)?.unwrap_or(default.fuel),
            memory: size("memory", 64 * KIB, 4 * GIB)?.unwrap_or(default.memory),
            timeout: table.optional("timeout", units::duration)?.unwrap_or(default.timeout),
            // The upper bounds keep one result within what the model APIs accept.
            output: size("output", 1, 8 * MIB)?.unwrap_or(default.output),
            media: size("media", 0, 16 * MIB)?.unwrap_or(default.media),
            http_requests: integer("http_requests", 100_000)?.unwrap_or(default.http_requests),
            http_bytes: size("http_bytes", 1, 1024 * GIB)?.unwrap_or(default.http_bytes),
            calls: integer("calls", 10_000)?.unwrap_or(default.calls),
            concurrency: table.count("concurrency", 1, 4096)?,
            rate: table.parsed("rate", Rate::parse)?,
        })
    }

    /// How long a call may wait in the queue, and how long for more memory once it runs.
    pub fn max_wait(&self) -> Duration {
        self.timeout.clamp(Duration::from_secs(1), Duration::from_mins(1))
    }

    /// The `limits` line that raises `limit` to its default or tenfold, and keeps the rest.
    /// Gives `None` if the limit is already at the top of its range.
    pub(crate) fn line_raising(&self, limit: Limit) -> Option<String> {
        let (mut raised, default) = (self.clone(), Self::default());
        match limit {
            Limit::HttpRequests => {
                raised.http_requests = (self.http_requests * 10).clamp(default.http_requests, 100_000);
            }
            Limit::HttpBytes => {
                raised.http_bytes = (self.http_bytes * 10).clamp(default.http_bytes, 1024 * GIB);
            }
            Limit::Calls => raised.calls = (self.calls * 10).clamp(default.calls, 10_000),
        }
        let settings = KEYS.iter().zip(raised.values()).zip(self.values().into_iter().zip(default.values()));
        let set: Vec<_> = settings
            .filter(|((_, value), (old, default))| value != default || old != default)
            .map(|((key, value), _)| format!("{key} = {value}"))
            .collect();
        (raised != *self).then(|| format!("limits = {{ {} }}", set.join(", ")))
    }

    /// Each setting as TOML, in the order of `KEYS`.
    fn values(&self) -> [String; KEYS.len()] {
        let size = |bytes| format!("\"{}\"", format_size(bytes));
        [
            self.fuel.to_string(),
            size(self.memory),
            format!("\"{}\"", format_duration(self.timeout)),
            size(self.output),
            size(self.media),
            self.http_requests.to_string(),
            size(self.http_bytes),
            self.calls.to_string(),
            self.concurrency.map(|calls| calls.to_string()).unwrap_or_default(),
            self.rate.map(|rate| format!("\"{rate}\"")).unwrap_or_default(),
        ]
    }
}

/// The `[compile]` table: what compiling one plugin may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileLimits {
    /// Bytes of the `.wasm` file.
    pub size: u64,
    /// Bytes of the compiler's memory.
    pub memory: u64,
    /// Wall-clock time.
    pub timeout: Duration,
}

impl Default for CompileLimits {
    fn default() -> Self {
        Self { size: 64 * MIB, memory: 4 * GIB, timeout: Duration::from_secs(120) }
    }
}

impl CompileLimits {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let table = node.table(&["size", "memory", "timeout"])?;
        let default = Self::default();
        let size = |key, most| table.optional(key, |node| units::size(node, 1, most));
        Ok(Self {
            size: size("size", GIB)?.unwrap_or(default.size),
            memory: size("memory", 1024 * GIB)?.unwrap_or(default.memory),
            timeout: table.optional("timeout", units::duration)?.unwrap_or(default.timeout),
        })
    }
}
