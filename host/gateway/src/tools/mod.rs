//! The tools of one request: which of the host's it is offered, and its `tool_choice`.

pub(crate) mod choice;
pub(crate) mod offering;
pub(crate) mod selector;
mod vendor_tools;

use std::collections::HashSet;
use std::sync::Arc;

use toolcell_engine::Offer;
use toolcell_policy::{Caller, Upstream};
use toolcell_runtime::Runtime;
use toolcell_wire::{CallName, Forced, Names, Request, ToolChoice, ToolEntry, ToolKind, Translation};

use self::offering::{Offering, Selection, add_searchable};
use self::selector::{Selector, selected};
use crate::digest::Key;
use crate::failure::{Failure, Result};

/// How many of the client's tools are made strict. Fitting one schema can take milliseconds.
const MAX_MADE_STRICT: usize = 20;

pub(crate) struct RequestTools {
    /// The tools whose calls the host answers.
    pub(crate) offers: Arc<[Offer]>,
    /// The tools whose calls the client answers.
    pub(crate) theirs: Arc<Names>,
    /// That of the first round.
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

/// Whose tools a request may get, and where it goes.
#[derive(Clone, Copy)]
pub(crate) struct ToolSource<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) caller: &'a Caller,
    pub(crate) upstream: &'a Upstream,
}

impl RequestTools {
    /// Rewrites the `tools` of `sent`, which is in the upstream's format. `hosted` were taken out in translating it.
    ///
    /// `earlier` is reused if the request still selects the same.
    pub(crate) async fn prepare(
        ToolSource { runtime, caller, upstream }: ToolSource<'_>,
        translation: &mut Translation<'_>,
        sent: &mut Request,
        hosted: &[ToolEntry],
        earlier: Option<EarlierOffering>,
    ) -> Result<Self> {
        let (format, mut requested) = (sent.format(), sent.tools()?);
        if !upstream.takes_tools && requested.iter().any(|tool| Selector::of(tool).is_some()) {
            let message = format!(
                "The models of upstream `{}` take no tools. Take the selectors out of `tools`.",
                upstream.name
            );
            return Err(Failure::invalid(message));
        }
        let without_tools = (!upstream.takes_tools)
            .then(|| caller.without_narrowing().narrowed("none"))
            .transpose()
            .map_err(Failure::invalid)?;
        let caller = without_tools.as_ref().unwrap_or(caller);
        let had_native = vendor_tools::swap_native(format, &mut requested)?;
        let answered = vendor_tools::answered(format, runtime, caller, &requested).await?;
        let stand_ins = &vendor_tools::stand_ins(hosted, runtime, caller, translation).await;
        let (is_all_strict, output_format) = (upstream.instructs_instead_of_forcing, sent.output_format());
        let selection = Selection {
            format,
            caller,
            tools: &requested,
            stand_ins,
            output_format,
            is_all_strict,
            had_native,
        };
        let (offering_key, offering, is_new) =
            match earlier.filter(|earlier| selection.is_met_by(&earlier.offering)) {
                Some(EarlierOffering { key, offering, is_stored }) => (key, offering, !is_stored),
                None => {
                    let offering = selection.offer(&*runtime.whole_catalog().await).await?;
                    (offering.key(), offering, true)
                }
            };
        let (mut tools, mut offers) = offering.place(&requested);
        offers.extend(answered);
        if let Some(allowed) = translation.allowed_tools() {
            let allowed: HashSet<_> = allowed.iter().map(|word| selected(word).unwrap_or(word)).collect();
            // A tool that only programs may call is not the model's to begin with.
            let listed: HashSet<_> = tools.iter().map(ToolEntry::name).collect();
            let is_left_out = |offer: &mut Offer| {
                listed.contains(&*offer.name)
                    && !allowed.contains(&*offer.name)
                    && !allowed.contains(&*offer.tool)
            };
            let left_out: HashSet<_> = offers.extract_if(.., is_left_out).map(|offer| offer.name).collect();
            tools.retain(|tool| !left_out.contains(tool.name()));
        }
        let mut choice = choice::resolve(sent.tool_choice(), &tools, &offers)?;
        let forced = choice.forced().filter(|_| is_all_strict);
        if let Some(forced) = &forced {
            choice = choice.relaxed();
            let mut budget = ToolEntry::strict_budget_left(&tools, output_format);
            let ours: HashSet<_> = offers.iter().map(|offer| offer.name.as_str()).collect();
            let is_forced = |tool: &&mut ToolEntry| {
                !ours.contains(tool.name())
                    && (*forced == Forced::Any || *forced == Forced::Tool(tool.name().to_owned()))
            };
            tools
                .iter_mut()
                .filter(is_forced)
                .take(MAX_MADE_STRICT)
                .for_each(|it| it.make_strict(format, &mut budget));
        }
        add_searchable(&mut offers, &tools, runtime, caller).await;
        sent.set_tools(&tools);
        Ok(Self {
            offers: offers.into(),
            theirs: Arc::clone(translation.names()),
            choice,
            offering_key,
            new_offering: is_new.then_some(offering),
            instruction: forced.as_ref().map(choice::instruction),
        })
    }

    /// Whether the host answers a call: one of its own tools, or one that nobody has.
    pub(crate) fn is_hosts(&self, call: &CallName) -> bool {
        // Responses gives a function that it has loaded by a search its own name as its namespace.
        let is_plain =
            call.namespace.is_empty() || call.namespace == call.name && !self.theirs.has_member(call);
        let is_offered = || self.offers.iter().any(|offer| offer.name == call.name);
        call.kind == ToolKind::Function && is_plain && is_offered() || !self.theirs.has(call)
    }
}
