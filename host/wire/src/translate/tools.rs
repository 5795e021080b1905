//! A request's tools and its `tool_choice`, in another API.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Translation;
use super::names::{FREE_TEXT, definitions};
use crate::codec::codec;
use crate::conversation::{Entry, ToolChoice, ToolEntry};
use crate::form::{Choice, Dropped, Function, RequestError, Settings, ToolKind, ToolSpec};
use crate::json::{Draft, Json, Node};
use crate::{Definition, Format, StrictBudget, make_strict, tool_entry};

/// Fitting one schema to another vendor's strict subset can take milliseconds.
const MAX_MADE_STRICT: usize = 20;
const HINTS: [&str; 6] =
    ["cache_control", "defer_loading", "allowed_callers", "eager_input_streaming", "output_schema", "async"];

pub(super) struct TranslatedTools {
    pub(super) list: Json,
    pub(super) choice: ToolChoice,
    /// The tools that only the client's vendor has.
    pub(super) hosted: Vec<ToolEntry>,
    /// The names that `allowed_tools` lists, if the request has that.
    pub(super) allowed: Option<Vec<String>>,
    /// The names of the functions in `list`.
    pub(super) functions: HashSet<String>,
}

pub(super) fn translate<'a, 'e>(
    translation: &Translation<'_>,
    entries: impl Iterator<Item = &'e Entry>,
    settings: &Settings<'a>,
    is_selector: fn(&str) -> bool,
    dropped: &mut Dropped,
) -> Result<TranslatedTools, RequestError> {
    let (from, to, names) =
        (codec(translation.client.format()), translation.target.format, &translation.names);
    let key = |choice: &Choice<'a>| match *choice {
        Choice::Named(namespace, name) => Some((namespace, name)),
        Choice::Hosted(kind) => Some(("", kind)),
        _ => None,
    };
    let allowed: Option<HashSet<_>> = if let Choice::Among(_, allowed) = &settings.choice {
        Some(allowed.iter().filter_map(key).collect())
    } else {
        None
    };
    let is_allowed = |namespace: &str, name: &str| {
        allowed
            .as_ref()
            .is_none_or(|allowed| allowed.contains(&("", name)) || allowed.contains(&(namespace, name)))
    };
    let (mut list, mut hosted, mut written) = (Vec::<Draft<'_>>::new(), Vec::new(), HashSet::new());
    let (mut budget, mut made_strict) = (StrictBudget::PER_REQUEST, 0);
    for tool in definitions(&translation.client, entries) {
        let (own_kind, mut whole) = (tool.field("type").text(), Some(tool));
        from.read_tool(tool, &mut |spec| match spec {
            ToolSpec::Hosted(kind) if is_selector(own_kind) && kind == own_kind => {
                list.push(selector(tool, dropped))
            }
            ToolSpec::Hosted(kind) => hosted
                .extend(whole.take_if(|_| is_allowed("", kind)).map(|tool| ToolEntry::new(tool.to_json()))),
            ToolSpec::Function(function) => {
                let name = names.function(function.namespace.0, function.name);
                if !is_allowed(function.namespace.0, function.name) || !written.insert(name.clone()) {
                    return;
                }
                HINTS
                    .into_iter()
                    .filter(|key| function.json.field(key).non_null().is_some_and(|it| it != false))
                    .for_each(|key| dropped.add(key));
                let mut entry = write_function(to, &name, &function);
                made_strict += usize::from(function.is_strict);
                if function.is_strict && made_strict <= MAX_MADE_STRICT {
                    make_strict(to, &mut entry, &mut budget);
                }
                if function.is_strict && entry["strict"] != true && entry["function"]["strict"] != true {
                    dropped.add("strict");
                }
                list.push(entry.into());
            }
        });
    }
    let name;
    let choice = match settings.choice {
        Choice::Named(_, wanted) | Choice::Hosted(wanted) if is_selector(wanted) => Choice::Named("", wanted),
        Choice::Hosted(kind) => {
            return Err(RequestError::untranslatable(format!("A `tool_choice` of `{kind:.64}`")));
        }
        Choice::Named(namespace, wanted) => {
            if let Some(tool) = hosted.iter().find(|tool: &&ToolEntry| tool.own_name() == Some(wanted)) {
                return Err(RequestError::untranslatable(format!(
                    "A `tool_choice` of `{:.64}`",
                    tool.kind()
                )));
            }
            name = names.function(namespace, wanted);
            Choice::Named("", &name)
        }
        Choice::Among(true, _) => Choice::Any,
        Choice::Among(false, _) => Choice::Auto,
        ref other => other.clone(),
    };
    let choice = ToolChoice::new(to, codec(to).write_choice(&choice, settings.is_serial));
    let allowed = allowed.map(|allowed| allowed.into_iter().map(|(_, word)| word.to_owned()).collect());
    Ok(TranslatedTools { list: Draft::from(list).into(), choice, hosted, allowed, functions: written })
}

/// A selector without the fields that would be copied into a definition of the wrong API.
fn selector<'a>(tool: Node<'a>, dropped: &mut Dropped) -> Draft<'a> {
    let (hints, kept): (Vec<_>, Vec<_>) = tool.fields().partition(|(key, _)| HINTS[..4].contains(key));
    hints.into_iter().for_each(|(key, _)| dropped.add(key));
    Draft::Object(kept.into_iter().map(|(key, value)| (key, value.into())).collect())
}

fn write_function(format: Format, name: &str, function: &Function<'_>) -> Value {
    let mut paragraphs = vec![function.namespace.1.to_owned(), function.description.to_owned()];
    let schema = if function.kind == ToolKind::Freeform {
        let [syntax, grammar] = ["syntax", "definition"].map(|key| function.schema.field(key).text());
        paragraphs.push(format!(
            "Pass the tool's whole input as the string `{FREE_TEXT}`, whatever is said of JSON above."
        ));
        paragraphs.extend(
            (!grammar.is_empty())
                .then(|| format!("That string must follow this {syntax} grammar:\n{grammar}")),
        );
        json!({"type": "object", "properties": {FREE_TEXT: {"type": "string"}}, "required": [FREE_TEXT]})
    } else {
        function.schema.to_value()
    };
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    let examples = Vec::from_iter(function.json.field("input_examples").items().map(Node::to_value));
    let description = &paragraphs.join("\n\n");
    tool_entry(
        format,
        &Definition { name, description, input_schema: &schema, input_examples: &examples },
        None,
    )
}
