//! The tools of one request: which of the host's it is offered, and its `tool_choice`.

pub(crate) mod choice;
pub(crate) mod offering;
mod vendor_tools;

use std::sync::Arc;

use serde_json::Value;
use toolcell_engine::Offer;
use toolcell_policy::{Caller, Upstream};
use toolcell_runtime::Runtime;
use toolcell_wire::{StrictBudget, make_strict};

use self::choice::ToolChoice;
use self::offering::{Offering, Selection, add_searchable, name_of};
use crate::api::dialect::{Dialect, Hidden};
use crate::api::entry::take_list;
use crate::digest::Key;
use crate::failure::{Failure, Result};
use crate::json::Loose;

const MAX_TOOLS: usize = 10_000;
/// How many of the client's tools are made strict. Fitting one schema can take milliseconds.
const MAX_MADE_STRICT: usize = 20;

pub(crate) struct RequestTools {
    /// The tools whose calls the host answers.
    pub(crate) offers: Arc<[Offer]>,
    pub(crate) choice: ToolChoice,
    pub(crate) offering_key: Key,
    /// None if the journal has the offering already.
    pub(crate) new_offering: Option<Offering>,
    /// Hidden words for the model, such as those that stand in for a forced choice where the upstream refuses one.
    pub(crate) instruction: Option<String>,
}

/// The offering behind a history's last reply.
pub(crate) struct EarlierOffering {
    pub(crate) key: Key,
    pub(crate) offering: Offering,
    /// Whether it is in the journal that this request writes to.
    pub(crate) is_stored: bool,
}

impl RequestTools {
    /// Rewrites the `tools` of `body` for the upstream, and takes out its `tool_choice`.
    ///
    /// `earlier` is reused if the request still selects the same.
    pub(crate) async fn prepare(
        runtime: &Runtime,
        caller: &Caller,
        upstream: &Upstream,
        dialect: &dyn Dialect,
        body: &mut Value,
        earlier: Option<EarlierOffering>,
    ) -> Result<Self> {
        let (format, mut requested) = (dialect.format(), take_list(body, "tools")?);
        if requested.len() > MAX_TOOLS {
            return Err(Failure::invalid(format!("`tools` has over {MAX_TOOLS} entries. Send fewer.")));
        }
        let had_native = vendor_tools::swap_native(format, &mut requested)?;
        let answered = vendor_tools::answered(format, runtime, caller, &requested).await?;
        let (is_all_strict, output_format) =
            (upstream.instructs_instead_of_forcing, dialect.output_format(body));
        let selection = Selection { format, tools: &requested, output_format, is_all_strict, had_native };
        let (offering_key, offering, is_new) =
            match earlier.filter(|earlier| selection.is_met_by(&earlier.offering)) {
                Some(EarlierOffering { key, offering, is_stored }) => (key, offering, !is_stored),
                None => {
                    let offering = selection.offer(&*runtime.whole_catalog().await, caller).await?;
                    (offering.key(), offering, true)
                }
            };
        let (mut tools, mut offers) = offering.place(requested);
        offers.extend(answered);
        let mut choice = ToolChoice::read(format, body.remove("tool_choice"), &tools, &offers)?;
        let demand = is_all_strict.then(|| choice.stop_forcing()).flatten();
        if let Some(demand) = &demand {
            let mut budget = StrictBudget::left_by(&tools, dialect.output_format(body));
            let is_ours = |tool: &Value| offers.iter().any(|offer| offer.name == name_of(tool));
            let forced = tools.iter_mut().filter(|tool| demand.covers(tool) && !is_ours(tool));
            for tool in forced.take(MAX_MADE_STRICT) {
                make_strict(format, tool, &mut budget);
            }
        }
        add_searchable(&mut offers, &tools, runtime, caller).await;
        if !tools.is_empty() {
            body.set("tools", tools);
        }
        let instruction = demand.map(|demand| demand.instruction());
        Ok(Self {
            offers: offers.into(),
            choice,
            offering_key,
            new_offering: is_new.then_some(offering),
            instruction,
        })
    }

    /// Hides the calls to the host's tools from the client.
    pub(crate) fn hidden(&self) -> Hidden<'_> {
        Hidden { offers: &self.offers, text: false }
    }
}
