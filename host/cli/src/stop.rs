//! The signals that ask the host to stop.

use std::process::ExitCode;

use tokio::signal::unix::{Signal, SignalKind, signal};
use toolcell_runtime::Runtime;

use crate::Result;

/// Listens for SIGTERM and Ctrl-C.
pub(crate) struct StopSignals(Signal, Signal);

impl StopSignals {
    pub(crate) fn new() -> std::io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

/// Runs `work` until it ends or a signal comes, and then writes the audit.
pub(crate) async fn recorded(runtime: &Runtime, work: impl Future<Output = Result>) -> Result {
    let mut stop = StopSignals::new()?;
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = stop.next() => Ok(ExitCode::from(130)),
    };
    runtime.flush().await;
    outcome
}
