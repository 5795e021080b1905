//! Text that a tool writes while it runs, which is part of its result however the call ends.

use super::CallContext;

/// Past the output limit, a tool is stopped after this many more writes or bytes. One that merely says too much is not.
const MAX_DROPPED_WRITES: usize = 10_000;
const MAX_DROPPED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct EarlyOutput {
    pub(crate) text: String,
    pub(crate) dropped_bytes: usize,
    dropped_writes: usize,
}

impl CallContext {
    /// Keeps as much of `text` as the output limit allows. Gives the bytes kept so far, or None if the tool must be stopped.
    pub fn write_output(&self, text: &str) -> Option<usize> {
        let output = &mut *self.early_output.lock();
        let room = if output.dropped_bytes > 0 { 0 } else { self.max_output - output.text.len() };
        let kept = text.floor_char_boundary(room);
        output.text.push_str(&text[..kept]);
        output.dropped_bytes += text.len() - kept;
        output.dropped_writes += usize::from(kept < text.len());
        (output.dropped_writes <= MAX_DROPPED_WRITES && output.dropped_bytes <= MAX_DROPPED_BYTES)
            .then_some(output.text.len())
    }
}
