//! A running call that makes others, and what it may call.

use std::sync::Arc;

use toolcell_policy::ToolSearch;

use super::record::Submission;
use super::{Offer, RunOptions};
use crate::call::CallContext;
use crate::catalog::{Catalog, Tool};
use crate::error::{ErrorCode, ToolError};
use crate::scheduling::{MAX_DEPTH, Slot};

pub(super) struct Parent<'a> {
    pub(super) submission: Submission<'a>,
    pub(super) options: &'a RunOptions<'a>,
    pub(super) tool: &'a Tool,
    pub(super) context: &'a Arc<CallContext>,
    pub(super) slot: &'a Slot,
}

impl Parent<'_> {
    /// What its calls must match. Only a gateway request narrows the caller's tools.
    pub(super) fn offers(&self) -> Option<&[Offer]> {
        self.submission.offers.filter(|_| self.options.request.is_some())
    }

    /// Why the calls above it keep it from calling `tool`.
    fn obstacle(&self, tool: &Tool) -> Option<&'static str> {
        let lineage = || std::iter::successors(Some(self), |parent| parent.submission.parent());
        if lineage().count() > MAX_DEPTH {
            return Some("Calls can be nested only three deep.");
        }
        let is_above = lineage().any(|parent| parent.tool.plugin.name == tool.plugin.name);
        is_above.then_some("A tool cannot call a plugin that it was itself called by.")
    }

    /// Decides a call of `tool`, which the caller may use and the request offers.
    pub(super) fn check(&self, tool: &Tool) -> Result<(), ToolError> {
        if let Some(reason) = self.tool.cannot_call(tool).or_else(|| self.obstacle(tool)) {
            return Err(ErrorCode::Denied.with(reason));
        }
        let access = self.tool.plugin.runner.access();
        if access.may_call(tool.name()) {
            return Ok(());
        }
        self.context.effects.refuse(access.refuse_call(tool.name()));
        let advice = format!("The operator has not let `{}` call `{}`.", self.tool.name(), tool.name());
        Err(ErrorCode::Denied.with(advice))
    }

    fn may_call(&self, tool: &Tool) -> bool {
        self.tool.may_call(tool) && self.obstacle(tool).is_none()
    }

    /// The name by which it can call `tool`, if it can.
    pub(super) fn name_of(&self, tool: &Tool) -> Option<String> {
        let name = match self.offers() {
            Some(offers) => &offers.iter().find(|offer| offer.tool == tool.name())?.name,
            None => tool.name(),
        };
        self.may_call(tool).then(|| name.to_owned())
    }

    /// Every name that it can call, in order.
    pub(super) fn names(&self, catalog: &Catalog) -> Vec<String> {
        let caller = &self.context.requester.caller;
        let mut names: Vec<_> = match self.offers() {
            Some(offers) => {
                let is_callable =
                    |it: &&Offer| catalog.tool(caller, &it.tool).is_some_and(|it| self.may_call(it));
                offers.iter().filter(is_callable).map(|offer| offer.name.clone()).collect()
            }
            None => catalog.tools(caller).filter_map(|tool| self.name_of(tool)).collect(),
        };
        names.sort();
        names.dedup();
        names
    }

    /// Whether a nested call of `name` is a search. A program can always search, unless a plugin has taken the name.
    pub(super) fn is_search(catalog: &Catalog, name: &str) -> bool {
        name == ToolSearch::SEARCH && !catalog.tools.contains_key(name)
    }
}
