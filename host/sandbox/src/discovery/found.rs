//! The tools that a plugin found, in the form that is pinned.
//!
//! Lock files hold this JSON, so add only fields that have a default.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use toolcell_engine::escape_hidden;

use super::finder;
use crate::contract::{self, Extension, Hints};
use crate::error::Skipped;

pub(super) const MAX_TOOLS: usize = 4000;
const MAX_JSON_BYTES: usize = 256 << 10;

type Json = Box<RawValue>;

/// The tools that a plugin found. All of it is untrusted text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// The name that it proposes for the plugin. It may be empty.
    pub name: String,
    pub(super) version: String,
    pub(super) description: String,
    /// Each name, and why it is no tool.
    skipped: Vec<(String, String)>,
    #[serde(skip_serializing)]
    tools: Vec<Tool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tool {
    name: String,
    description: String,
    read_only: bool,
    idempotent: bool,
    destructive: bool,
    input_schema: Json,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    input_examples: Vec<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output_schema: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parameters_schema: Option<Json>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    extensions: BTreeMap<String, Json>,
    binding: Json,
}

impl Found {
    /// The tools are put in order of name, so that a server which shuffles them has changed nothing.
    pub(super) fn of(found: finder::Found) -> Result<Self, String> {
        let count = found.tools.len();
        if count.max(found.skipped.len()) > MAX_TOOLS {
            return Err(format!("it found over {MAX_TOOLS} tools; have its settings pick fewer"));
        }
        let mut skipped = Vec::from_iter(found.skipped.into_iter().map(|it| (it.name, it.reason)));
        let mut tools = Vec::with_capacity(count);
        for found in found.tools {
            let name = found.tool.name.clone();
            match Tool::of(found) {
                Ok(tool) => tools.push(tool),
                Err(reason) => skipped.push((name, reason)),
            }
        }
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        skipped.sort();
        let finder::Found { name, version, description, .. } = found;
        // Whatever is served has been through its stored form, so a restart changes nothing.
        Self::from_json(&Self { name, version, description, skipped, tools }.to_json())
    }

    /// Reads what [`Found::to_json`] wrote.
    pub fn from_json(json: &str) -> Result<Self, String> {
        let found: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if found.tools.len() > MAX_TOOLS { Err(format!("it has over {MAX_TOOLS} tools")) } else { Ok(found) }
    }

    /// Writes it with a line for each tool, and with escapes for what a person could not see or TOML could not hold.
    pub fn to_json(&self) -> String {
        let head = serde_json::to_string(self).unwrap_or_default();
        let tools = Vec::from_iter(self.tools.iter().filter_map(|tool| serde_json::to_string(tool).ok()));
        let json = format!("{},\"tools\":[\n{}\n]}}\n", &head[..head.len() - 1], tools.join(",\n"));
        let mut shown = String::with_capacity(json.len());
        for c in json.replace("'''", "''\\u0027").chars() {
            if c < '\x7f' || escape_hidden(c.encode_utf8(&mut [0; 4])).chars().eq([c]) {
                shown.push(c);
            } else {
                c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
            }
        }
        shown
    }

    /// Whether anything was found that may be a tool.
    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    /// Each tool's fields as they are pinned, by its name.
    pub fn definitions(&self) -> BTreeMap<&str, serde_json::Value> {
        self.tools.iter().filter_map(|tool| Some((&*tool.name, serde_json::to_value(tool).ok()?))).collect()
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    pub(super) fn skipped(&self) -> Vec<Skipped> {
        self.skipped.iter().cloned().map(|(name, reason)| Skipped { name, reason }).collect()
    }

    /// Each tool as the contract has it, and its binding.
    pub(super) fn tools(&self) -> impl Iterator<Item = (contract::Tool, String)> {
        let text = |json: &Json| json.get().to_owned();
        self.tools.iter().map(move |tool| {
            let Tool { read_only, idempotent, destructive, .. } = *tool;
            let extension =
                |(name, value): (&String, _)| Extension { name: name.clone(), value: text(value) };
            let definition = contract::Tool {
                name: tool.name.clone(),
                description: tool.description.clone(),
                input_schema: text(&tool.input_schema),
                input_examples: tool.input_examples.iter().map(text).collect(),
                output_schema: tool.output_schema.as_ref().map(text),
                parameters_schema: tool.parameters_schema.as_ref().map(text),
                hints: Hints { read_only, idempotent, destructive },
                extensions: tool.extensions.iter().map(extension).collect(),
            };
            (definition, text(&tool.binding))
        })
    }
}

impl Tool {
    fn of(finder::FoundTool { tool, binding }: finder::FoundTool) -> Result<Self, String> {
        let Hints { read_only, idempotent, destructive } = tool.hints;
        let optional = |what, text: Option<String>| text.map(|text| compact(what, &text)).transpose();
        let extension = |it: &Extension| Ok((it.name.clone(), compact("extension", &it.value)?));
        Ok(Self {
            input_schema: compact("input schema", &tool.input_schema)?,
            input_examples: tool
                .input_examples
                .iter()
                .map(|it| compact("example", it))
                .collect::<Result<_, _>>()?,
            output_schema: optional("output schema", tool.output_schema)?,
            parameters_schema: optional("parameters schema", tool.parameters_schema)?,
            extensions: tool.extensions.iter().map(extension).collect::<Result<_, String>>()?,
            binding: compact("binding", &binding)?,
            name: tool.name,
            description: tool.description,
            read_only,
            idempotent,
            destructive,
        })
    }
}

fn compact(what: &str, text: &str) -> Result<Json, String> {
    if text.len() > MAX_JSON_BYTES {
        return Err(format!("its {what} is over 256 KiB"));
    }
    let value = toolcell_wire::parse_json(text.as_bytes())
        .map_err(|error| format!("its {what} is not JSON: {error}"))?;
    to_raw_value(&value).map_err(|error| error.to_string())
}
