//! Keeps what the host logs, such as a crash's backtrace, to show it with the case that caused it.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use toolcell_engine::escape_line;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// The lines that the host has logged, each with its level.
#[derive(Clone, Default)]
pub struct HostLog(Arc<Mutex<Vec<(Level, String)>>>);

impl HostLog {
    /// Makes a log, and installs it as the process's global subscriber.
    pub fn capture() -> Result<Self> {
        let (log, ours) = (Self::default(), Targets::new().with_target("toolcell", Level::INFO));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log.clone()).with(ours))?;
        Ok(log)
    }

    /// Empties the log, and returns the lines that are at least as severe as `level`.
    pub fn take(&self, level: Level) -> Vec<String> {
        let lines = std::mem::take(&mut *self.0.lock());
        lines.into_iter().filter(|line| line.0 <= level).map(|(_, line)| format!("host: {line}")).collect()
    }
}

impl<S: Subscriber> Layer<S> for HostLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            if field.name() == "message" {
                let line = (*event.metadata().level(), escape_line(&format!("{value:?}")));
                self.0.lock().push(line);
            }
        });
    }
}
