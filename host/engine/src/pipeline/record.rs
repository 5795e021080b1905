//! The record step: every call ends in the audit, whether it ran, was refused or lost its client.

use std::sync::Arc;

use toolcell_policy::AuditSettings;
use toolcell_wire::Call;

use super::parent::Parent;
use super::resolve::{Callee, exposed_name};
use super::{InFlight, Offer};
use crate::call::nested::Ticket;
use crate::call::{Receipt, new_call_id};
use crate::catalog::Catalog;
use crate::conversation::Requester;
use crate::engine::Engine;
use crate::error::{ErrorCode, ToolError};
use crate::seal::ToolResult;
use crate::text::cut_line;

/// A batch runs no more than this many calls. The rest are answered with `overloaded`, and share one record.
pub(super) const MAX_CALLS: usize = 128;
const MAX_NAME_BYTES: usize = 128;

pub(super) fn audit_unavailable() -> ToolError {
    ErrorCode::Overloaded
        .with("The host cannot keep its record of this call, so it did not run. Try again later.")
}

/// Logs and records a call that found its tool, and gives `result` its receipt.
pub(super) fn close(call: InFlight<'_>, mut result: ToolResult) -> ToolResult {
    let _span = call.record.span.clone().entered();
    result.receipt = call.record.close(result.error());
    let (tool, caller) = (&*call.callee.definition().name, call.context.requester.caller.name());
    let Receipt { call_id, fuel_used: fuel, peak_memory: memory, duration, .. } = &result.receipt;
    let call = &**call_id;
    match result.error() {
        None => tracing::debug!(tool, call, caller, fuel, memory, ?duration, "call succeeded"),
        Some(error) => {
            tracing::info!(tool, call, caller, fuel, memory, ?duration, "call failed: {}", error.code)
        }
    }
    result
}

/// Who made a batch's calls and under which names, which is all that it takes to record one that does not run.
///
/// In its methods, `error` is what the calls were answered with, or None if their client left.
#[derive(Clone, Copy)]
pub(super) struct Submission<'a> {
    pub(super) engine: &'a Engine,
    pub(super) requester: &'a Requester,
    pub(super) offers: Option<&'a [Offer]>,
    /// It is set for the one call of a batch that another call made.
    pub(super) nesting: Option<Nesting<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Nesting<'a> {
    pub(super) parent: &'a Parent<'a>,
    /// The parent's receipt has this already.
    pub(super) call_id: &'a Arc<str>,
    pub(super) ticket: Ticket,
    /// Whether the audit has room for its input, if it keeps inputs.
    pub(super) may_keep_input: bool,
}

impl<'a> Submission<'a> {
    pub(super) fn parent(self) -> Option<&'a Parent<'a>> {
        self.nesting.map(|nesting| nesting.parent)
    }

    pub(super) fn parent_id(self) -> Option<Arc<str>> {
        self.parent().map(|parent| Arc::clone(&parent.context.id))
    }

    pub(super) fn audit_settings(self, catalog: &Catalog) -> AuditSettings {
        let settings = catalog.config.audit;
        AuditSettings { input: settings.input && self.nesting.is_none_or(|it| it.may_keep_input), ..settings }
    }

    pub(super) fn next_call_id(self) -> Arc<str> {
        self.nesting.map_or_else(new_call_id, |nesting| Arc::clone(nesting.call_id))
    }

    pub(super) fn record_all(self, calls: &[Call], error: Option<&ToolError>) {
        for call in calls.iter().take(MAX_CALLS) {
            self.record(&self.engine.catalog(), call, error);
        }
        self.record_count(calls.len().saturating_sub(MAX_CALLS), error);
    }

    /// Returns the call's id.
    pub(super) fn record(self, catalog: &Catalog, call: &Call, error: Option<&ToolError>) -> Arc<str> {
        let ((name, _), id) = (exposed_name(self.offers, call), self.next_call_id());
        let forbidden = ErrorCode::Denied.with("The caller may not use this tool.");
        // The audit names a forbidden tool for the operator, although the caller is told that there is none.
        let (receipt, error) = match catalog.tools.get(&*name).map(Callee::Tool) {
            Some(tool) if self.requester.caller.may_use(&name) => (tool.blank_receipt(id.clone()), error),
            Some(tool) => (tool.blank_receipt(id.clone()), Some(&forbidden)),
            None if catalog.is_for_search(&name) => (Receipt::of_host(id.clone()), error),
            None => (Receipt { call_id: id.clone(), ..Receipt::default() }, error),
        };
        let (name, receipt) =
            (cut_line(&name, MAX_NAME_BYTES), Receipt { parent_id: self.parent_id(), ..receipt });
        if let Some(mut record) =
            self.engine.recorder.open(self.audit_settings(catalog), self.requester, &name, receipt)
        {
            if let Some(input) = call.input.as_ref().ok().filter(|input| !input.is_null()) {
                record.set_input(&input.to_string());
            }
            if error.is_some() {
                record.close(error);
            }
        }
        id
    }

    /// Writes one record for `count` calls.
    pub(super) fn record_count(self, count: usize, error: Option<&ToolError>) {
        if count == 0 {
            return;
        }
        let (settings, call_id) = (self.engine.config().audit, new_call_id());
        let receipt = Receipt { call_id, ..Receipt::default() };
        if let Some(record) = self.engine.recorder.open(settings, self.requester, "", receipt) {
            record.close_as_count(count, error);
        }
    }
}

/// A resolved call that waits for others of its batch. Dropping it records the call as cancelled.
pub(super) struct Waiting<'a> {
    pub(super) submission: Submission<'a>,
    pub(super) catalog: &'a Catalog,
    pub(super) call: Option<&'a mut Call>,
}

impl<'a> Waiting<'a> {
    /// Ends the wait. From here on, recording the call is the taker's job.
    pub(super) fn take(mut self) -> &'a mut Call {
        self.call.take().expect("it is taken only once, with the value")
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(call) = &self.call {
            self.submission.record(self.catalog, call, None);
        }
    }
}
