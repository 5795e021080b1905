//! What one call, one plugin and one compilation may use.

use std::time::Duration;

use crate::reader::{Node, Result};
use crate::units::{self, GIB, KIB, MIB, format_duration, format_size};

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
    /// Calls at once. None is half of the host's `concurrency`.
    pub concurrency: Option<usize>,
    /// Calls over time. None is unlimited.
    pub rate: Option<Rate>,
}

/// At most `calls` in a burst, refilled evenly over `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The size of a burst.
    pub calls: u32,
    /// A second, a minute or an hour.
    pub period: Duration,
}

/// A limit that a guest can run into and carry on.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// [`Limits::http_requests`].
    HttpRequests,
    /// [`Limits::http_bytes`].
    HttpBytes,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 5_000_000_000,
            memory: 128 * MIB,
            timeout: Duration::from_secs(30),
            output: 256 * KIB,
            media: 8 * MIB,
            http_requests: 100,
            http_bytes: 32 * MIB,
            concurrency: None,
            rate: None,
        }
    }
}

const KEYS: [&str; 9] =
    ["fuel", "memory", "timeout", "output", "media", "http_requests", "http_bytes", "concurrency", "rate"];

impl Limits {
    pub(crate) fn read(node: &Node<'_>, default: &Self) -> Result<Self> {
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
            concurrency: integer("concurrency", 4096)?.map(|calls| calls as usize),
            rate: table.optional("rate", |node| node.parsed(Rate::parse))?,
        })
    }

    /// The `limits` line that raises `limit` to its default or tenfold, and keeps the rest.
    /// None if it is at the top of its range.
    pub(crate) fn line_raising(&self, limit: Limit) -> Option<String> {
        let (mut raised, default) = (self.clone(), Self::default());
        match limit {
            Limit::HttpRequests => {
                raised.http_requests = (self.http_requests * 10).clamp(default.http_requests, 100_000);
            }
            Limit::HttpBytes => {
                raised.http_bytes = (self.http_bytes * 10).clamp(default.http_bytes, 1024 * GIB);
            }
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
            self.concurrency.map(|calls| calls.to_string()).unwrap_or_default(),
            self.rate.map(|rate| format!("\"{rate}\"")).unwrap_or_default(),
        ]
    }
}

impl Rate {
    pub(crate) fn parse(text: &str) -> std::result::Result<Self, String> {
        let parse = || {
            let (calls, unit) = text.split_once('/')?;
            let seconds = match unit.trim().to_lowercase().as_str() {
                "s" | "sec" | "second" => 1,
                "m" | "min" | "minute" => 60,
                "h" | "hour" => 3600,
                _ => return None,
            };
            let calls = calls.trim().parse().ok().filter(|calls| *calls > 0)?;
            Some(Self { calls, period: Duration::from_secs(seconds) })
        };
        parse().ok_or_else(|| "expected a rate such as \"10/s\", \"60/min\" or \"1000/h\"".to_owned())
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unit = match self.period.as_secs() {
            1 => "s",
            60 => "min",
            _ => "h",
        };
        write!(f, "{}/{unit}", self.calls)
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
