//! Finds problems that do not stop a plugin from loading, but that hinder a model, a vendor or a reviewer.

use serde::Serialize;
use serde_json::{Value, json};
use toolcell_engine::schema::subschemas;
use toolcell_engine::{escape_hidden, escape_line};
use toolcell_sandbox::contract;
use toolcell_wire::{Definition, Format, strict_obstacles};

use super::{Survey, headers};

/// A description with fewer words cannot say both what a tool does and when to use it.
const THIN_WORDS: usize = 8;
/// A description this long is not thin, since some scripts have no spaces between words.
const THIN_BYTES: usize = 60;

/// One such problem.
#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    /// The tool that has the problem. None if it is about the plugin as a whole.
    pub tool: Option<String>,
    /// The kind of problem, for programs to match on.
    pub kind: Concern,
    /// The cause and the fix, on one line.
    pub message: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    /// A model is told too little to choose the tool.
    ThinDescription,
    /// A model must guess what a parameter is for.
    UndocumentedParameter,
    /// A vendor's strict mode cannot take the schema.
    NotStrict,
    /// Some text has characters that a model reads and a person does not see.
    HiddenCharacters,
    /// An `x-mcp-header` is invalid, so MCP clients drop the tool.
    InvalidMcpHeader,
}

pub(super) fn about(survey: &Survey) -> Vec<Warning> {
    let manifest = survey.component.manifest();
    let mut warnings = Vec::new();
    let mut warn = |tool: Option<&str>, kind, message: String| {
        let message = escape_line(&format!("{message:.1000}"));
        warnings.push(Warning { tool: tool.map(escape_line), kind, message });
    };
    let own =
        [("name", &manifest.name), ("version", &manifest.version), ("description", &manifest.description)];
    let own = own.into_iter().filter_map(|(what, text)| hidden(what, &json!(text)));
    let needs = manifest.needs.iter().zip(1..);
    let needs = needs.filter_map(|(need, number)| hidden(&format!("need {number}"), &json!(need)));
    own.chain(needs).for_each(|message| warn(None, Concern::HiddenCharacters, message));
    let mut not_strict = not_strict(survey).into_iter();
    for (tool, checked) in manifest.tools.iter().zip(&survey.tools) {
        let mut warn = |kind, message| warn(Some(&tool.name), kind, message);
        let description = tool.description.trim();
        if description.split_whitespace().count() < THIN_WORDS && description.len() < THIN_BYTES {
            let how = if description.is_empty() { "missing" } else { "thin" };
            let message = format!("its description is {how}; say what it does and when to use it");
            warn(Concern::ThinDescription, message);
        }
        let schema = read(&tool.input_schema);
        let names = undocumented(&schema);
        if !names.is_empty() {
            let message =
                format!("no description for `{}`; a model has to guess what to give", names.join("`, `"));
            warn(Concern::UndocumentedParameter, message);
        }
        for message in checked.as_ref().ok().and_then(|_| not_strict.next()).into_iter().flatten() {
            warn(Concern::NotStrict, message);
        }
        hidden_in_tool(tool).for_each(|message| warn(Concern::HiddenCharacters, message));
        for fault in headers::faults(&schema) {
            warn(Concern::InvalidMcpHeader, format!("`x-mcp-header` {fault}, or MCP clients drop the tool"));
        }
    }
    warnings
}

/// Parses JSON. Text that is not JSON becomes a string.
pub(super) fn read(text: &str) -> Value {
    toolcell_wire::parse_json(text.as_bytes()).unwrap_or_else(|_| text.into())
}

/// The warnings about strict mode, for each tool that passed its checks.
fn not_strict(survey: &Survey) -> Vec<Vec<String>> {
    let tools = survey.tools.iter().flatten().map(|tool| Definition {
        name: &tool.name,
        description: &tool.description,
        input_schema: tool.input.document(),
        input_examples: &[],
    });
    let tools: Vec<_> = tools.collect();
    let [anthropic, openai] =
        [Format::Anthropic, Format::OpenAiChat].map(|format| strict_obstacles(format, &tools));
    let messages = anthropic.into_iter().zip(openai).map(|obstacles| match obstacles {
        (Some(one), Some(other)) if one == other => vec![format!("it cannot be strict: {one}")],
        (anthropic, openai) => [("Anthropic", anthropic), ("OpenAI", openai)]
            .into_iter()
            .filter_map(|(vendor, why)| Some(format!("it cannot be strict for {vendor}: {}", why?)))
            .collect(),
    });
    messages.collect()
}

/// The properties, at any depth, that have no description.
fn undocumented(root: &Value) -> Vec<&str> {
    let has_words =
        |schema: &Value| schema["description"].as_str().is_some_and(|text| !text.trim().is_empty());
    let is_described = |schema: &Value| {
        let target = schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
        // A constant, such as a variant's tag, leaves nothing to choose.
        has_words(schema) || target.is_some_and(has_words) || schema.get("const").is_some()
    };
    let (mut names, mut left) = (Vec::new(), std::collections::VecDeque::from([root]));
    let mut seen = std::collections::HashSet::new();
    while let Some(schema) = left.pop_front() {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let mut branches =
                ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| property[key].as_array()).flatten();
            if !is_described(property) && !branches.any(is_described) && seen.insert(name) {
                names.push(name.as_str());
            }
        }
        left.extend(subschemas(schema));
    }
    names
}

fn hidden_in_tool(tool: &contract::Tool) -> impl Iterator<Item = String> {
    let parts = [
        ("name", Some(tool.name.as_str().into())),
        ("description", Some(tool.description.as_str().into())),
        ("input schema", Some(read(&tool.input_schema))),
        ("examples", Some(tool.input_examples.iter().map(|example| read(example)).collect())),
        ("output schema", tool.output_schema.as_deref().map(read)),
        ("parameters schema", tool.parameters_schema.as_deref().map(read)),
    ];
    parts.into_iter().filter_map(|(what, value)| hidden(what, &value?))
}

fn hidden(what: &str, value: &Value) -> Option<String> {
    let excerpt = first_hidden(value)?;
    Some(format!(
        "hidden characters in its {what}, at \"{excerpt}\"; a model is shown the escapes, so remove them"
    ))
}

fn first_hidden(value: &Value) -> Option<String> {
    let excerpt = |text: &str| {
        let shown = escape_hidden(text);
        let at = shown.bytes().zip(text.bytes()).position(|(shown, written)| shown != written)?;
        let [start, end] = [at.saturating_sub(20), at + 40].map(|at| shown.floor_char_boundary(at));
        Some(shown[start..end].to_owned())
    };
    match value {
        Value::String(text) => excerpt(text),
        Value::Array(items) => items.iter().find_map(first_hidden),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| excerpt(key).or_else(|| first_hidden(value)))
        }
        _ => None,
    }
}
