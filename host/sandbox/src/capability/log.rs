//! Standard output, standard error and `wasi:logging`: bounded, and sent to the host's log.

use std::sync::Arc;

use bytes::Bytes;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use self::wasi::logging::logging::{self, Level};
use crate::lock;
use crate::state::State;
use crate::trail::Trail;

wasmtime::component::bindgen!({ path: "../../wit", world: "wasi:logging/imports" });

// For one call, over all three channels.
const MAX_BYTES: usize = 16 << 10;
const MAX_LINES: usize = 100;

/// `write-zeroes` allocates as much as this allows.
const WRITE_PERMIT: usize = 64 << 10;

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    logging::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    Stdout,
    Stderr,
    Log(Level),
}

/// What a guest printed. Past the limit it is counted and dropped, so that printing never fails.
#[derive(Default)]
pub(crate) struct GuestLog {
    runs: Vec<(Channel, Vec<u8>)>,
    kept: usize,
    dropped: u64,
}

impl GuestLog {
    fn write(&mut self, channel: Channel, bytes: &[u8]) {
        let (kept, dropped) = bytes.split_at(bytes.len().min(MAX_BYTES - self.kept));
        self.kept += kept.len();
        self.dropped += dropped.len() as u64;
        match self.runs.last_mut() {
            _ if kept.is_empty() => {}
            Some((last, run)) if *last == channel => run.extend_from_slice(kept),
            _ => self.runs.push((channel, kept.to_vec())),
        }
    }

    fn split(&self) -> impl Iterator<Item = (&Channel, &[u8])> {
        self.runs.iter().flat_map(|(channel, run)| {
            run.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(move |line| (channel, line))
        })
    }

    /// Each line after its channel or level, for a test case.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let lines = self.split().map(|(channel, line)| {
            let channel = match channel {
                Channel::Stdout => "stdout",
                Channel::Stderr => "stderr",
                Channel::Log(Level::Trace | Level::Debug) => "debug",
                Channel::Log(Level::Info) => "info",
                Channel::Log(Level::Warn) => "warn",
                Channel::Log(Level::Error | Level::Critical) => "error",
            };
            format!("{channel}: {}", String::from_utf8_lossy(line))
        });
        lines.chain((self.dropped > 0).then(|| format!("host: {} more bytes were dropped", self.dropped)))
    }

    pub(crate) fn emit(&self, plugin: &str, call: &str) {
        let mut dropped = self.dropped;
        for (index, (channel, line)) in self.split().enumerate() {
            if index >= MAX_LINES {
                dropped += line.len() as u64;
                continue;
            }
            // Quoted and escaped, so that a guest can neither forge a line nor steer a terminal.
            let text = String::from_utf8_lossy(line);
            match channel {
                Channel::Stdout => tracing::info!(plugin, call, "stdout: {text:?}"),
                Channel::Stderr => tracing::info!(plugin, call, "stderr: {text:?}"),
                Channel::Log(Level::Trace | Level::Debug) => tracing::debug!(plugin, call, "log: {text:?}"),
                Channel::Log(Level::Info) => tracing::info!(plugin, call, "log: {text:?}"),
                Channel::Log(Level::Warn) => tracing::warn!(plugin, call, "log: {text:?}"),
                Channel::Log(Level::Error | Level::Critical) => {
                    tracing::error!(plugin, call, "log: {text:?}")
                }
            }
        }
        if dropped > 0 {
            tracing::info!(plugin, call, "{dropped} more bytes of the guest's output were dropped");
        }
    }
}

impl logging::Host for State {
    fn log(&mut self, level: Level, context: String, message: String) {
        let separator = if context.is_empty() { "" } else { ": " };
        let mut log = lock(&self.trail.log);
        for part in [&context, separator, &message, "\n"] {
            log.write(Channel::Log(level), part.as_bytes());
        }
    }
}

#[derive(Clone)]
pub(crate) struct LogStream {
    trail: Arc<Trail>,
    channel: Channel,
}

impl LogStream {
    pub(crate) fn new(trail: &Arc<Trail>, channel: Channel) -> Self {
        Self { trail: Arc::clone(trail), channel }
    }
}

impl IsTerminal for LogStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LogStream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    // Only WASI 0.3, which is not linked, asks for this.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[async_trait::async_trait]
impl Pollable for LogStream {
    async fn ready(&mut self) {}
}

impl OutputStream for LogStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        lock(&self.trail.log).write(self.channel, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT)
    }
}
