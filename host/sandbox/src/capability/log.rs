//! Standard output, standard error and `wasi:logging`: bounded, and sent to the host's log.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use self::wasi::logging::logging::{self, Level};
use crate::capability::InstanceState;

wasmtime::component::bindgen!({ path: "../../wit", world: "wasi:logging/imports" });

// These limits are for one call, over all its channels.
const MAX_BYTES: usize = 16 << 10;
const MAX_LINES: usize = 100;

/// The most bytes in one write. It is bounded because `write-zeroes` allocates that much.
const WRITE_PERMIT: usize = 64 << 10;

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    logging::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

pub(super) fn prepare(wasi: &mut WasiCtxBuilder, log: &Arc<Mutex<GuestLog>>) {
    let stream = |channel| LogStream { log: Arc::clone(log), channel };
    wasi.stdout(stream(Channel::Stdout)).stderr(stream(Channel::Stderr));
}

/// A standard stream, or a level of `wasi:logging`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Channel {
    Stdout,
    Stderr,
    Debug,
    Info,
    Warn,
    Error,
}

/// What a guest printed. Past the limit it is counted and dropped, so that printing never fails.
#[derive(Default)]
pub struct GuestLog {
    runs: Vec<(Channel, Vec<u8>)>,
    kept: usize,
    /// The bytes past the limit.
    pub dropped: u64,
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

    /// Each line that is not empty. The lines are the guest's bytes, unescaped.
    pub fn lines(&self) -> impl Iterator<Item = (&Channel, &[u8])> {
        self.runs.iter().flat_map(|(channel, run)| {
            run.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(move |line| (channel, line))
        })
    }

    pub(super) fn emit(&self, plugin: &str, call: &str) {
        let mut dropped = self.dropped;
        for (index, (channel, line)) in self.lines().enumerate() {
            if index >= MAX_LINES {
                dropped += line.len() as u64;
                continue;
            }
            // Quoted and escaped, so that a guest can neither forge a line nor steer a terminal.
            let text = String::from_utf8_lossy(line);
            match channel {
                Channel::Stdout => tracing::info!(plugin, call, "stdout: {text:?}"),
                Channel::Stderr => tracing::info!(plugin, call, "stderr: {text:?}"),
                Channel::Debug => tracing::debug!(plugin, call, "log: {text:?}"),
                Channel::Info => tracing::info!(plugin, call, "log: {text:?}"),
                Channel::Warn => tracing::warn!(plugin, call, "log: {text:?}"),
                Channel::Error => tracing::error!(plugin, call, "log: {text:?}"),
            }
        }
        if dropped > 0 {
            tracing::info!(plugin, call, "{dropped} more bytes of the guest's output were dropped");
        }
    }
}

impl logging::Host for InstanceState {
    fn log(&mut self, level: Level, context: String, message: String) {
        let separator = if context.is_empty() { "" } else { ": " };
        let channel = match level {
            Level::Trace | Level::Debug => Channel::Debug,
            Level::Info => Channel::Info,
            Level::Warn => Channel::Warn,
            Level::Error | Level::Critical => Channel::Error,
        };
        let mut log = self.wasi.log().lock();
        for part in [&context, separator, &message, "\n"] {
            log.write(channel, part.as_bytes());
        }
    }
}

#[derive(Clone)]
struct LogStream {
    log: Arc<Mutex<GuestLog>>,
    channel: Channel,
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
        self.log.lock().write(self.channel, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT)
    }
}
