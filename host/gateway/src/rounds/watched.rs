//! Shows the host's calls to a client that asked to see them.

use std::collections::HashSet;
use std::pin::pin;

use futures::future::{Either, select};
use serde_json::Value;
use tokio::sync::mpsc;
use toolcell_engine::{AwaitedApproval, Requester, ToolResult};
use toolcell_wire::{Block, Call, Work, plain_text};

use crate::sink::ReplySink;

/// More approvals than this, asked for at once, are not shown.
const MAX_UNSHOWN: usize = 256;
/// The client sends a reply back with every later request, so it must stay well within the limit on those.
const MAX_SHOWN_BYTES: usize = 8 << 20;
const TOO_MUCH: &str = "[The output is not shown, since this reply has shown 8 MiB.]";

pub(super) struct Watched {
    approvals: mpsc::Receiver<AwaitedApproval>,
    /// Equal calls share one approval.
    shown_approvals: HashSet<String>,
    room: usize,
}

impl Watched {
    pub(super) fn new(requester: &mut Requester) -> Self {
        let (sender, approvals) = mpsc::channel(MAX_UNSHOWN);
        requester.approvals = Some(sender);
        Self { approvals, shown_approvals: HashSet::new(), room: MAX_SHOWN_BYTES }
    }

    /// Shows each approval as soon as a call of `batch` waits for it, and then the calls with their results.
    pub(super) async fn run(
        &mut self,
        sink: &mut ReplySink,
        batch: impl Future<Output = (Vec<Call>, Vec<ToolResult>)>,
    ) -> (Vec<Call>, Vec<ToolResult>) {
        let mut batch = pin!(batch);
        let (calls, results) = loop {
            let approval = match sink.keep_alive_during(select(&mut batch, pin!(self.approvals.recv()))).await
            {
                Either::Left((outcome, _)) => break outcome,
                Either::Right((approval, _)) => approval,
            };
            let Some(approval) = approval else { break batch.await };
            self.show_approval(sink, approval);
            sink.flush_unless_full().await;
        };
        while let Ok(approval) = self.approvals.try_recv() {
            self.show_approval(sink, approval);
        }
        calls.iter().zip(&results).for_each(|(call, result)| self.show_call(sink, call, result));
        (calls, results)
    }

    fn show_approval(&mut self, sink: &mut ReplySink, AwaitedApproval { id, tool }: AwaitedApproval) {
        if self.shown_approvals.insert(id.clone()) {
            sink.assembler.show(&Work::Approval { id: &id, tool: &tool });
        }
    }

    fn show_call(&mut self, sink: &mut ReplySink, call: &Call, result: &ToolResult) {
        let (mut input, mut blocks) = (call.input.as_ref().unwrap_or(&Value::Null), result.content());
        let files: usize = blocks.iter().filter_map(Block::file).map(|file| file.len() / 3 * 4).sum();
        let (bytes, note) =
            (input.to_string().len() + plain_text(blocks).len() + files, [Block::Text(TOO_MUCH.into())]);
        match self.room.checked_sub(bytes) {
            Some(room) => self.room = room,
            None => (input, blocks) = (&Value::Null, &note),
        }
        let error = result.error().map(|error| format!("{}: {}", error.code, error.message));
        sink.assembler.show(&Work::Call { name: &call.name, input, blocks, error: error.as_deref() });
    }
}
