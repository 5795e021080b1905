//! The resolve step: finds the tool that a call names. A tool that the caller may not use does not exist.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_policy::{Caller, ToolSearch};
use toolcell_wire::Call;

use super::Offer;
use super::parent::Parent;
use super::record::Submission;
use super::validate::misfit_without_values;
use crate::call::Receipt;
use crate::catalog::{CalledBy, Catalog, DIRECT_ONLY, Definition, Tool, search};
use crate::error::{ErrorCode, ToolError};
use crate::schema::Reading;

/// What a call's name stands for.
#[derive(Clone, Copy)]
pub(super) enum Callee<'a> {
    Tool(&'a Tool),
    Search,
}

impl<'a> Callee<'a> {
    pub(super) fn tool(self) -> Option<&'a Tool> {
        if let Self::Tool(tool) = self { Some(tool) } else { None }
    }

    pub(super) fn definition(self) -> &'a Definition {
        self.tool().map_or_else(|| &*search::SEARCH, |tool| &tool.definition)
    }

    pub(super) fn blank_receipt(self, call_id: Arc<str>) -> Receipt {
        match self {
            Self::Tool(Tool { plugin, .. }) => {
                Receipt::blank(call_id, plugin.name.clone(), plugin.digest.clone())
            }
            Self::Search => Receipt::of_host(call_id),
        }
    }
}

/// With `offers`, a call must match one of them. An offer may be older than the config, so it grants nothing.
pub(super) fn resolve<'a>(
    catalog: &'a Catalog,
    Submission { requester, offers, nesting, .. }: Submission<'a>,
    call: &Call,
) -> Result<(Callee<'a>, Option<&'a Offer>), ToolError> {
    let ((name, offer), caller) = (exposed_name(offers, call), &requester.caller);
    let callee = match &*name {
        name if nesting.is_some() && Parent::is_search(catalog, name) => Some(Callee::Search),
        _ if offers.is_some() && offer.is_none() => None,
        name if nesting.is_none() && catalog.is_for_search(name) => Some(Callee::Search),
        name => catalog.tool(caller, name).map(Callee::Tool),
    };
    Ok((callee.ok_or_else(|| catalog.unknown_tool(caller, &exposed_name(None, call).0))?, offer))
}

/// Refuses a call that comes from a program and may not, or does not and must.
pub(super) fn check_origin(parent: Option<&Parent<'_>>, call: &Call, tool: &Tool) -> Result<(), ToolError> {
    match (parent, tool.definition.called_by) {
        (Some(parent), _) => parent.check(tool),
        (None, CalledBy::Programs) => {
            Err(ErrorCode::Denied.with("The operator keeps this tool for programs. Call it from one."))
        }
        (None, CalledBy::Direct) if call.is_by_program() => Err(ErrorCode::Denied.with(DIRECT_ONLY)),
        (None, CalledBy::Direct | CalledBy::Anyone) => Ok(()),
    }
}

/// The catalog's name for what `call` calls, and the offer that says so.
///
/// A member of a vendor's toolset gets a name that no tool can have, since it is not our tool of the same name.
pub(super) fn exposed_name<'a: 'b, 'b>(
    offers: Option<&'a [Offer]>,
    call: &'b Call,
) -> (Cow<'b, str>, Option<&'a Offer>) {
    match (offers.into_iter().flatten().find(|offer| offer.matches(call)), &call.toolset) {
        (Some(offer), _) => (Cow::Borrowed(&offer.tool), Some(offer)),
        (None, Some(toolset)) => (format!("{toolset}.{}", call.name).into(), None),
        (None, None) => (Cow::Borrowed(&call.name), None),
    }
}

/// Whether `call` has no need to wait for a plugin that is still loading. A search needs them all.
pub(super) fn is_loaded(catalog: &Catalog, caller: &Caller, call: &Call) -> bool {
    let Ok(input) = &call.input else { return true };
    let wrapped = input["name"].as_str().filter(|_| is_wrapper(catalog, call));
    catalog.tool(caller, wrapped.unwrap_or(&call.name)).is_some()
}

pub(super) fn is_wrapper(catalog: &Catalog, call: &Call) -> bool {
    call.name == ToolSearch::CALL && call.toolset.is_none() && catalog.is_for_search(&call.name)
}

/// Turns a `toolcell_call` into the call that it carries, which is then ordered and limited as any other.
pub(super) async fn unwrap(catalog: &Catalog, call: &mut Call) {
    let Ok(input) = &mut call.input else { return };
    let checked =
        search::CALL.input.check(input.take(), Reading::Forgiving, search::heavy_work(catalog)).await;
    // The error takes the input's place and goes into the audit as it is, so it quotes no value.
    let checked = checked.map_err(|faults| misfit_without_values(ToolSearch::CALL, &faults));
    call.input = checked.and_then(|mut wrapper| {
        let name = wrapper["name"].as_str().unwrap_or_default();
        if name == ToolSearch::CALL {
            return Err(format!("`{name}` cannot call itself. Give the name of a tool that you found."));
        }
        call.name = name.to_owned();
        Ok(wrapper.get_mut("input").map_or_else(|| json!({}), Value::take))
    });
}
