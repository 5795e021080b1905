//! The entries of a request's `tools` that select one of the host's.

use serde_json::Value;
use toolcell_wire::{Node, ToolEntry};

const PREFIXES: [&str; 3] = ["toolcell:", "gateway:", "phaseo:"];
/// Fields that go into each definition as they are.
const COPIED: [&str; 3] = ["defer_loading", "allowed_callers", "eager_input_streaming"];
const CACHE_CONTROL: &str = "cache_control";
const READ: [&str; 4] = ["type", "parameters", "strict", CACHE_CONTROL];

/// The name in `toolcell:<name>`.
pub(crate) fn selected(word: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix))
}

#[derive(Clone, Copy)]
pub(crate) struct Selector<'a> {
    /// A tool's name, or a plugin's.
    pub(crate) name: &'a str,
    pub(crate) json: Node<'a>,
}

impl<'a> Selector<'a> {
    pub(crate) fn of(tool: &'a ToolEntry) -> Option<Self> {
        selected(tool.kind()).map(|name| Self { name, json: tool.json() })
    }

    pub(crate) fn entry(name: &str, parameters: &Value) -> ToolEntry {
        ToolEntry::new(
            (&serde_json::json!({"type": format!("{}{name}", PREFIXES[0]), "parameters": parameters})).into(),
        )
    }

    /// A misspelt `parameters` must not pass, or the limits in it would silently not hold.
    pub(crate) fn check(self) -> Result<(), String> {
        let known = || READ.into_iter().chain(COPIED);
        match self.json.fields().find(|(key, value)| !value.is_null() && !known().any(|known| known == *key))
        {
            Some((key, _)) => Err(format!(
                "there is no field `{key:.64}` here. The fields are {}.",
                known().collect::<Vec<_>>().join(", ")
            )),
            None if self.json.field("strict").is_null() || self.strict().is_some() => Ok(()),
            None => Err("`strict` must be true or false.".to_owned()),
        }
    }

    pub(crate) fn parameters(self) -> Node<'a> {
        self.json.field("parameters")
    }

    /// Whether it has `parameters`, even null ones.
    pub(crate) fn mentions_parameters(self) -> bool {
        self.json.fields().any(|(key, _)| key == "parameters")
    }

    /// Whether it asks for the vendor's own tool of its name.
    pub(crate) fn is_native(self) -> bool {
        matches!(self.name, "web_search" | "web_fetch") && self.parameters().field("engine") == "native"
    }

    pub(crate) fn strict(self) -> Option<bool> {
        self.json.field("strict").as_bool()
    }

    /// `definition` with the fields that go into each one.
    pub(crate) fn copy_into(self, definition: ToolEntry) -> ToolEntry {
        self.copy(&COPIED, definition)
    }

    /// `definition` with the selector's cache marker, which goes on the last that it selects.
    pub(crate) fn mark(self, definition: ToolEntry) -> ToolEntry {
        self.copy(&[CACHE_CONTROL], definition)
    }

    /// The vendor's own tool with every field that is not the host's.
    pub(crate) fn copy_into_native(self, definition: ToolEntry) -> ToolEntry {
        self.copy(&["strict"], self.mark(self.copy_into(definition)))
    }

    fn copy(self, keys: &[&str], definition: ToolEntry) -> ToolEntry {
        let copied = self.json.fields().filter(|(key, value)| keys.contains(key) && !value.is_null());
        copied.fold(definition, |definition, (key, value)| definition.with(key, value))
    }
}
