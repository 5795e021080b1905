//! The one entrance to the pipeline.

use std::sync::Arc;

use toolcell_policy::{ToolSearch, UserWords};
use toolcell_wire::{Call, Halt};

use super::order::RunningBatch;
use super::record::Submission;
use super::{Offer, RequestLimits, resolve};
use crate::catalog::Catalog;
use crate::conversation::Requester;
use crate::engine::Engine;
use crate::error::ToolError;
use crate::seal::ToolResult;

/// The calls that a door received together: one call, or all the calls of a model's turn.
///
/// Each call gets an audit record, whether the batch is run, refused or dropped.
#[must_use]
pub struct Batch<'a> {
    submission: Submission<'a>,
    calls: Vec<Call>,
}

/// How a batch is run.
#[derive(Default)]
pub struct RunOptions<'a> {
    /// If set, no call is run, and each is told why.
    pub halt: Option<Halt>,
    /// Leaves out the calls of tools that the caller does not have here, since they are for its own tools.
    pub skip_unknown: bool,
    /// Says whether the model was given the strict schema of the named tool. An offer says so for itself.
    pub is_strict: Option<&'a IsStrict<'a>>,
    /// Writes the conversation as the contract's `transcript`. It is called only for a plugin that is granted that.
    pub transcript: Option<&'a (dyn Fn() -> Option<String> + Sync)>,
    /// What the end user wrote, if the door sees their messages.
    pub user_words: Option<Arc<UserWords>>,
    /// The gateway sets this for each turn. Its counters are kept by offer.
    pub request: Option<RequestLimits<'a>>,
}

type IsStrict<'a> = dyn Fn(&Arc<Catalog>, &str) -> bool + Sync + 'a;

impl<'a> Batch<'a> {
    /// With `offers`, the calls name those, and a call of any other name is not run.
    pub fn new(
        engine: &'a Engine,
        requester: &'a Requester,
        offers: Option<&'a [Offer]>,
        calls: Vec<Call>,
    ) -> Self {
        Self { submission: Submission { engine, requester, offers, nesting: None }, calls }
    }

    /// How many calls it has.
    pub fn count(&self) -> usize {
        self.calls.len()
    }

    /// Records the calls as answered with `error`, and not run.
    pub fn refuse(mut self, error: &ToolError) {
        self.submission.record_all(&std::mem::take(&mut self.calls), Some(error));
    }

    /// Writes one record for the `count` calls of a request that was refused before they could be read.
    pub fn refuse_unread(engine: &Engine, requester: &Requester, count: usize, error: &ToolError) {
        Submission { engine, requester, offers: None, nesting: None }.record_count(count, Some(error));
    }

    /// Runs the calls, and returns them with a result for each. Dropping the future ends them all.
    ///
    /// A `toolcell_call` comes back as the call that it carried. The inputs come back only with `request` set.
    pub async fn run(mut self, options: RunOptions<'_>) -> (Vec<Call>, Vec<ToolResult>) {
        let Submission { engine, requester: Requester { caller, .. }, offers, .. } = self.submission;
        let is_loaded = |catalog: &Catalog| {
            offers.is_none() && self.calls.iter().all(|call| resolve::is_loaded(catalog, caller, call))
        };
        let catalog = &engine.catalog_with(is_loaded).await;
        if options.skip_unknown {
            let is_known = |name: &str| catalog.is_for_search(name) || catalog.tool(caller, name).is_some();
            self.calls.retain(|call| call.toolset.is_none() && is_known(&call.name));
        }
        if offers.is_none_or(|offers| offers.iter().any(|offer| offer.name == ToolSearch::CALL)) {
            for call in self.calls.iter_mut().filter(|call| resolve::is_wrapper(catalog, call)) {
                Box::pin(resolve::unwrap(catalog, call)).await;
            }
        }
        // From here on, each call is recorded by itself.
        let mut calls = std::mem::take(&mut self.calls);
        let results = RunningBatch::new(self.submission, catalog, &options).run_all(&mut calls).await;
        (calls, results)
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.submission.record_all(&self.calls, None);
    }
}
