//! Which of the host's tools a request gets, and where they go among the client's.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_engine::{Catalog, Offer, Tool};
use toolcell_policy::{Caller, ToolSearch, nearest};
use toolcell_runtime::Runtime;
use toolcell_wire::{Definition, Format, Node, ToolEntry, tool_entry};

use super::selector::Selector;
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};
use crate::versions::Version;

const MAX_SELECTORS: usize = 1000;

/// What a request says of the tools that it wants.
pub(crate) struct Selection<'a> {
    /// The upstream's.
    pub(crate) format: Format,
    pub(crate) caller: &'a Caller,
    pub(crate) tools: &'a [ToolEntry],
    /// Selectors that the host has added. They do not keep the other tools from being offered by default.
    pub(crate) stand_ins: &'a [ToolEntry],
    pub(crate) output_format: Option<Node<'a>>,
    pub(crate) is_all_strict: bool,
    /// The request had a selector that has become a tool of the vendor's.
    pub(crate) had_native: bool,
}

/// The host's tools as a conversation first saw them. They are kept unchanged, since thinking is bound to them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Offering {
    version: Version,
    selection: Key,
    /// The selectors' numbers as they were written, since their `parameters` go to the tools.
    #[serde(default)]
    digits: Option<Key>,
    tools: Vec<Offered>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Offered {
    offer: Offer,
    /// None for a tool that only programs may call.
    definition: Option<ToolEntry>,
    /// Which of the request's selectors asked for it.
    selector: Option<usize>,
}

impl<'a> Selection<'a> {
    /// Each of the client's selectors, with its index in `tools`.
    fn selectors(&self) -> impl Iterator<Item = (usize, Selector<'a>)> + use<'a> {
        self.tools.iter().enumerate().filter_map(|(at, tool)| Some((at, Selector::of(tool)?)))
    }

    /// The hash leaves out the client's own tools, unless they take from the same strict budget.
    fn digest(&self) -> KeyHasher {
        let mut digest = KeyHasher::of("selection")
            .with(&format!("{} {} {}", self.format, self.is_all_strict, self.had_native));
        self.selectors().for_each(|(_, selector)| digest.value(selector.json));
        if self.is_all_strict || self.selectors().any(|(_, selector)| selector.strict() == Some(true)) {
            self.tools.iter().filter(|tool| tool.is_strict()).for_each(|tool| digest.value(tool.json()));
            self.output_format.into_iter().for_each(|format| digest.value(format));
        }
        self.caller.narrowing().into_iter().for_each(|patterns| digest.text(patterns));
        if !self.stand_ins.is_empty() {
            digest.text("stand-ins");
            self.stand_ins.iter().for_each(|selector| digest.value(selector.json()));
        }
        digest
    }

    pub(crate) fn is_met_by(&self, offering: &Offering) -> bool {
        let digest = self.digest();
        offering.selection == digest.key() && offering.digits.as_ref().is_none_or(|it| *it == digest.digits())
    }

    pub(crate) async fn offer(&self, catalog: &Catalog) -> Result<Offering> {
        if self.selectors().count() > MAX_SELECTORS {
            let message = format!("`tools` selects over {MAX_SELECTORS} of the host's tools.");
            return Err(Failure::invalid(message));
        }
        let (caller, mut budget) = (self.caller, None);
        let mut define = |tool: Definition<'_>,
                          label: Option<&str>,
                          parameters: Option<Value>,
                          selector: Option<(usize, Selector<'_>)>| {
            let wants_strict = selector.and_then(|(_, it)| it.strict()).unwrap_or(self.is_all_strict);
            let budget = wants_strict.then(|| {
                budget.get_or_insert_with(|| ToolEntry::strict_budget_left(self.tools, self.output_format))
            });
            let (name, description) = naming(&tool, label);
            let definition = Definition { name: &name, description: &description, ..tool };
            let mut definition = ToolEntry::new((&tool_entry(self.format, &definition, budget)).into());
            if let Some((_, selector)) = selector {
                definition = selector.copy_into(definition);
            }
            let is_strict = definition.is_strict();
            let offer = Offer { name, tool: tool.name.to_owned(), command: None, parameters, is_strict };
            Offered { offer, definition: Some(definition), selector: selector.map(|(ordinal, _)| ordinal) }
        };
        let (mut tools, mut names) = (Vec::new(), HashSet::new());
        if self.selectors().next().is_none() && !self.had_native {
            tools.extend(
                catalog.listings(caller).map(|listing| define(listing.definition(), None, None, None)),
            );
            // With tool search, each request is offered these among the rest.
            let for_programs =
                catalog.tools(caller).filter(|it| !it.is_direct() && catalog.config.tool_search.is_none());
            tools.extend(for_programs.map(|tool| Offered::for_programs(tool, tool.name(), None, None)));
        }
        let mut chosen = Vec::new();
        for (ordinal, (at, selector)) in self.selectors().enumerate() {
            let refuse = |reason: String| Failure::invalid(format!("tools[{at}]: {reason}"));
            selector.check().map_err(refuse)?;
            let (selected, given) =
                (resolve(catalog, caller, selector.name).map_err(refuse)?, selector.parameters().to_value());
            for &tool in &selected {
                let parameters =
                    tool.check_parameters(&tool.share_of(&given, &selected)).await.map_err(refuse)?;
                let label = parameters.as_ref().and_then(|parameters| tool.label(parameters));
                let (name, _) = naming(&tool.definition.for_model(), label);
                if !names.insert(name.clone()) {
                    let advice = "Select it once or, if it takes a `name`, give each its own";
                    return Err(refuse(format!("`{name}` is selected twice. {advice}.")));
                }
                chosen.push((name, tool, parameters, Some((ordinal, selector))));
            }
        }
        for selector in self.stand_ins.iter().filter_map(Selector::of).filter(|it| !names.contains(it.name)) {
            let Some(tool) = catalog.tool(caller, selector.name) else { continue };
            let refuse = |reason: String| {
                Failure::invalid(format!(
                    "The host's `{}` stands in for the vendor's: {reason}",
                    selector.name
                ))
            };
            let parameters =
                tool.check_parameters(&selector.parameters().to_value()).await.map_err(refuse)?;
            tools.retain(|offered| offered.offer.name != selector.name);
            chosen.push((selector.name.to_owned(), tool, parameters, None));
        }
        for (name, tool, parameters, selector) in &chosen {
            if !tool.is_direct() {
                tools.push(Offered::for_programs(
                    tool,
                    name,
                    parameters.clone(),
                    selector.map(|(ordinal, _)| ordinal),
                ));
                continue;
            }
            let all = || chosen.iter().map(|(name, tool, ..)| (name.as_str(), *tool));
            let description = tool.definition.runs_programs.then(|| tool.describe_with(all(), false));
            let mut definition = tool.definition.for_model();
            definition.description = description.as_deref().unwrap_or(definition.description);
            let label = parameters.as_ref().and_then(|parameters| tool.label(parameters));
            tools.push(define(definition, label, parameters.clone(), *selector));
        }
        let digest = self.digest();
        Ok(Offering { version: Version, selection: digest.key(), digits: Some(digest.digits()), tools })
    }
}

impl Offered {
    fn for_programs(tool: &Tool, name: &str, parameters: Option<Value>, selector: Option<usize>) -> Self {
        let (name, tool) = (name.to_owned(), tool.name().to_owned());
        let offer = Offer { name, tool, command: None, parameters, is_strict: false };
        Self { offer, definition: None, selector }
    }
}

impl Offering {
    pub(crate) fn key(&self) -> Key {
        KeyHasher::of("offering").with(&serde_json::to_string(self).unwrap_or_default()).key()
    }

    /// The `tools` to send upstream, and those among them that are the host's.
    ///
    /// Unselected tools go first, so that a cache marker on the client's last tool covers them.
    pub(crate) fn place(&self, requested: &[ToolEntry]) -> (Vec<ToolEntry>, Vec<Offer>) {
        let theirs = requested.iter().filter(|tool| Selector::of(tool).is_none());
        let taken: HashSet<_> = theirs.map(ToolEntry::name).collect();
        let ours: Vec<_> =
            self.tools.iter().filter(|tool| !taken.contains(tool.offer.name.as_str())).collect();
        let definitions = |selector| {
            ours.iter()
                .filter(move |tool| tool.selector == selector)
                .filter_map(|tool| tool.definition.clone())
        };
        let (mut tools, mut ordinal): (Vec<_>, _) = (definitions(None).collect(), 0);
        for entry in requested {
            let Some(selector) = Selector::of(entry) else {
                tools.push(entry.clone());
                continue;
            };
            tools.extend(definitions(Some(ordinal)));
            ordinal += 1;
            let last = tools.pop();
            tools.extend(last.map(|last| selector.mark(last)));
        }
        (tools, ours.into_iter().map(|tool| tool.offer.clone()).collect())
    }
}

/// The name and description that the model gets.
fn naming(tool: &Definition<'_>, label: Option<&str>) -> (String, String) {
    let Some(label) = label else { return (tool.name.to_owned(), tool.description.to_owned()) };
    let suffix = label.trim().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    (
        format!("{:.64}", format!("{}_{suffix}", tool.name)),
        format!("{}\n\nThis one is: {label:.200}", tool.description),
    )
}

/// The tool of that name, or else all the tools of the plugin of that name.
fn resolve<'a>(catalog: &'a Catalog, caller: &'a Caller, name: &str) -> Result<Vec<&'a Tool>, String> {
    if let Some(tool) = catalog.tool(caller, name) {
        return Ok(vec![tool]);
    }
    let tools: Vec<_> = catalog.tools(caller).filter(|tool| *tool.plugin.name == *name).collect();
    if !tools.is_empty() {
        return Ok(tools);
    }
    if catalog
        .tools(&caller.without_narrowing())
        .any(|tool| tool.name() == name || *tool.plugin.name == *name)
    {
        return Err(format!(
            "the header Toolcell-Tools leaves `{name}` out. Take the selector out, or add the name there."
        ));
    }
    Err(match nearest(name, catalog.tools(caller).map(Tool::name)) {
        Some(guess) => format!("the host has no tool `{name:.64}`. Did you mean `toolcell:{guess}`?"),
        None => format!("the host has no tool `{name:.64}`. GET /v1/tools lists those that it has."),
    })
}

/// With tool search, the rest of the caller's tools are the host's to run too, though `tools` has none of them.
///
/// A model may call one by its own name, and that call must not reach the client. A client's tool keeps its name.
pub(crate) async fn add_searchable(
    offers: &mut Vec<Offer>,
    tools: &[ToolEntry],
    runtime: &Runtime,
    caller: &Caller,
) {
    if offers.iter().any(|offer| offer.tool == ToolSearch::CALL) && runtime.config().tool_search.is_some() {
        let catalog = runtime.whole_catalog().await;
        let listed: HashSet<_> = tools.iter().map(ToolEntry::name).collect();
        let unlisted = catalog.tools(caller).map(Tool::name).filter(|name| !listed.contains(name));
        let offer = |name: String| Offer {
            tool: name.clone(),
            name,
            command: None,
            parameters: None,
            is_strict: false,
        };
        offers.extend(unlisted.map(str::to_owned).map(offer));
    }
}

#[test]
fn an_offering_is_not_reused_for_parameters_with_other_digits() {
    let [first, second] = ["25000000000000000001", "25000000000000000002"].map(|number| {
        let selector = format!(r#"[{{"type": "toolcell:pay", "parameters": {{"account": {number}}}}}]"#);
        serde_json::from_str::<Vec<ToolEntry>>(&selector).unwrap()
    });
    let caller = &Caller::LOCAL;
    let of = |tools| Selection {
        format: Format::Anthropic,
        caller,
        tools,
        stand_ins: &[],
        output_format: None,
        is_all_strict: false,
        had_native: false,
    };
    let digest = of(&first).digest();
    let offering = Offering {
        version: Version,
        selection: digest.key(),
        digits: Some(digest.digits()),
        tools: Vec::new(),
    };
    assert!(of(&first).is_met_by(&offering) && !of(&second).is_met_by(&offering));
}
