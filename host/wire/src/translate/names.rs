//! The client's own tools, by the names that the client and the model know them by.

use std::collections::{HashMap, HashSet};

use crate::codec::codec;
use crate::conversation::{Entry, MAX_TOOLS, Request};
use crate::form::{CallName, Part, RequestError, ToolKind, ToolSpec};
use crate::json::Node;
use crate::text::{hashed, is_plain_word, is_word_character};
use crate::{Call, parse_json};

const MAX_NAME: usize = 64;
/// A namespace's name and description are copied into each of its tools. This bounds all those copies.
const MAX_COPIED_BYTES: usize = 4 << 20;
const HASH_DIGITS: usize = 8;
/// The one parameter of the function that stands for a freeform tool.
pub(super) const FREE_TEXT: &str = "input";

/// The tools that a client offers. Across APIs each becomes a plain function, which this maps back.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// By the name of its function, each tool's own name, with no id.
    tools: HashMap<String, CallName>,
    /// The name of each namespace's and name's function.
    functions: HashMap<(String, String), String>,
    /// Every name, of the vendor's tools too.
    offered: HashSet<String>,
    /// The only functions that the model has, if the request has `allowed_tools`.
    pub(super) allowed: Option<HashSet<String>>,
    is_across: bool,
    has_unlisted: bool,
}

/// The request's tools, and then those that its history adds.
pub(super) fn definitions<'a, 'e: 'a>(
    request: &'a Request,
    entries: impl Iterator<Item = &'e Entry>,
) -> Vec<Node<'a>> {
    let mut tools = Vec::from_iter(request.field("tools").items());
    for part in entries.filter(|entry| entry.has_tools()).flat_map(Entry::parts) {
        let parts = if let Part::Result(result) = part { result.content } else { vec![part] };
        parts.into_iter().for_each(|part| {
            if let Part::Tools(list) = part {
                tools.extend(list.items())
            }
        });
    }
    tools
}

impl Names {
    pub(super) fn of<'e>(
        request: &Request,
        entries: impl Iterator<Item = &'e Entry>,
        is_across: bool,
    ) -> Result<Self, RequestError> {
        request.tools()?;
        let (mut names, mut listed) =
            (Self { is_across, has_unlisted: request.has_unlisted_tools(), ..Self::default() }, Vec::new());
        let mut count = 0;
        for tool in definitions(request, entries) {
            let mut name = tool.field("name").as_str();
            codec(request.format()).read_tool(tool, &mut |spec| {
                count += 1;
                match spec {
                    ToolSpec::Function(function) => listed.push(function),
                    ToolSpec::Hosted(_) => names.offered.extend(name.take().map(str::to_owned)),
                }
            });
        }
        if count > MAX_TOOLS {
            let message = format!(
                "The request has over {MAX_TOOLS} tools, with those of its namespaces and history. Send fewer."
            );
            return Err(RequestError::invalid(message));
        }
        let copied =
            listed.iter().map(|it| it.namespace.0.len() + if is_across { it.namespace.1.len() } else { 0 });
        if copied.sum::<usize>() > MAX_COPIED_BYTES {
            return Err(RequestError::invalid(
                "Counted once for each of their tools, the namespaces' names and descriptions are over 4 MiB. Shorten them.",
            ));
        }
        // A tool whose name is good as it is keeps that, whatever another is shortened to.
        listed.sort_by_key(|it| !it.namespace.0.is_empty() || !is_plain_word(it.name, MAX_NAME));
        for function in listed {
            let (namespace, name) = (function.namespace.0.to_owned(), function.name.to_owned());
            let key = (namespace.clone(), name.clone());
            if !names.functions.contains_key(&key) {
                let flat = flatten(&namespace, &name, |flat| names.tools.contains_key(flat));
                names.offered.insert(name.clone());
                names.functions.insert(key, flat.clone());
                names
                    .tools
                    .insert(flat, CallName { id: String::new(), name, namespace, kind: function.kind });
            }
        }
        Ok(names)
    }

    /// The name of the function that stands for a tool, which the request need not offer.
    pub(super) fn function(&self, namespace: &str, name: &str) -> String {
        let listed = self.functions.get(&(namespace.to_owned(), name.to_owned()));
        listed.cloned().unwrap_or_else(|| flatten(namespace, name, |_| false))
    }

    /// The tool that a function stands for.
    pub(crate) fn tool(&self, function: &str) -> Option<&CallName> {
        self.tools.get(function)
    }

    /// The names by which the model can call the client's tools.
    pub fn callable(&self) -> Vec<String> {
        let mut names =
            if self.is_across { Vec::from_iter(self.tools.keys()) } else { Vec::from_iter(&self.offered) };
        names.retain(|name| self.is_allowed(name));
        names.sort_unstable();
        names.into_iter().cloned().collect()
    }

    /// Whether the client has, or may have, the tool that a model calls.
    pub fn has(&self, call: &CallName) -> bool {
        let is_plain = call.kind == ToolKind::Function && call.namespace.is_empty();
        if self.is_across {
            is_plain && self.tools.contains_key(&call.name) && self.is_allowed(&call.name)
        } else {
            !is_plain || self.has_unlisted || self.offered.contains(&call.name)
        }
    }

    fn is_allowed(&self, function: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(function))
    }

    /// Whether the client has a tool in this very namespace.
    pub fn has_member(&self, call: &CallName) -> bool {
        self.functions.contains_key(&(call.namespace.clone(), call.name.clone()))
    }

    /// The input of a call of `function` as the client's tool takes it. The error is worded for the model.
    pub fn input_for_client(&self, function: &str, arguments: &str) -> Result<String, String> {
        let is_free = self.tool(function).is_some_and(|tool| tool.kind == ToolKind::Freeform);
        // The client, and not the host, decides what to make of a key that is given twice.
        let input = match parse_json(arguments.as_bytes()) {
            Ok(input) if input.is_object() => input,
            _ => Call::from_json(function, arguments.to_owned()).input?,
        };
        match input[FREE_TEXT].as_str() {
            Some(text) if is_free => Ok(text.to_owned()),
            None if is_free => {
                Err(format!("`{FREE_TEXT}` is required: a string with the tool's whole input."))
            }
            _ if arguments.trim_start().starts_with('{') => Ok(arguments.to_owned()),
            _ => Ok(input.to_string()),
        }
    }
}

/// A name that every API takes.
fn flatten(namespace: &str, name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let flat = if namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{}__{name}", namespace.trim_end_matches('_'))
    };
    if is_plain_word(&flat, MAX_NAME) && !is_taken(&flat) {
        return flat;
    }
    let start =
        flat.chars().map(|it| if is_word_character(it) { it } else { '_' }).take(MAX_NAME - HASH_DIGITS - 1);
    format!("{}_{}", String::from_iter(start), &hashed(&format!("{namespace}\n{name}"))[..HASH_DIGITS])
}
