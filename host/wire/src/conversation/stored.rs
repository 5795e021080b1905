//! Where requests and entries name things that the upstream stores. An id that is no string reads as an empty one.

use super::{Entry, Request};
use crate::Format;
use crate::json::{Draft, Json, Loose, Node};

/// The types of item that the API takes without an id. A message needs no type.
const VALID_WITHOUT_ID: [&str; 13] = [
    "",
    "message",
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "apply_patch_call",
    "shell_call",
    "shell_call_output",
    "tool_search_call",
    "tool_search_output",
    "additional_tools",
    "compaction",
    "compaction_trigger",
];
/// The types of item that need their id, and that a history is valid without.
const DISPENSABLE: [&str; 8] = [
    "reasoning",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_list_tools",
    "mcp_call",
    "mcp_approval_request",
];
const CACHE_OPTIONS: &str = "prompt_cache_options";
const COMPARED: &str = "comparison_response_id";

/// What can be done with an item whose id may not go upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdNeed<'a> {
    /// It can go without.
    Optional,
    /// It cannot, but it can be left out.
    Dispensable,
    /// Neither, as is so for items of this type.
    Required(&'a str),
}

/// An entry that is only the id of a stored item.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    /// The item's id.
    pub id: &'a str,
    /// Whether it is an `item_reference` by its type.
    pub is_declared: bool,
}

fn id_in(value: Node<'_>) -> Option<&str> {
    value.non_null().map(Node::text)
}

/// `container` is an id, or an object that may have one.
fn container_id(container: Node<'_>) -> Option<&str> {
    id_in(if container.is_object() { container.field("id") } else { container })
}

/// The container ids in an item, or in a tool's definition.
fn containers_of(holder: Node<'_>) -> impl Iterator<Item = &str> {
    let others = [holder.field("container_id"), holder.field("environment").field("container_id")];
    container_id(holder.field("container")).into_iter().chain(others.into_iter().filter_map(id_in))
}

impl Entry {
    /// A reference needs no `type`. A vendor's own call, such as a generated image, can also be named by its id alone.
    pub fn reference(&self) -> Option<Reference<'_>> {
        let (entry, kind) = (self.json(), self.json().field("type").text());
        let is_bare = || entry.fields().all(|(key, value)| value.is_null() || key == "id" || key == "type");
        let is_reference = match kind {
            "item_reference" => true,
            "" => self.is_item() && !entry.field("id").is_null(),
            _ => kind.ends_with("_call") && !entry.field("id").is_null() && is_bare(),
        };
        is_reference
            .then(|| Reference { id: entry.field("id").text(), is_declared: kind == "item_reference" })
    }

    /// A local shell's output has no id of its own: its `id` is its call's `call_id`.
    pub fn item_id(&self) -> Option<&str> {
        id_in(self.json().field("id")).filter(|_| self.json().field("type") != "local_shell_call_output")
    }

    /// The containers that it ran in.
    pub fn containers(&self) -> impl Iterator<Item = &str> {
        containers_of(self.json())
    }

    /// The audio that it replays, and the containers of the tools that it brings. It is of no use without them.
    pub fn needed_objects(&self) -> impl Iterator<Item = &str> {
        let tools = self.json().field("tools").items().flat_map(containers_of);
        tools.chain(id_in(self.json().field("audio").field("id")))
    }

    /// The request for approval that it answers.
    pub fn approval_request(&self) -> Option<&str> {
        id_in(self.json().field("approval_request_id"))
            .filter(|_| self.json().field("type") == "mcp_approval_response")
    }

    /// What can be done with it if its id may not go upstream.
    pub fn id_need(&self) -> IdNeed<'_> {
        match self.json().field("type").text() {
            kind if VALID_WITHOUT_ID.contains(&kind) => IdNeed::Optional,
            kind if DISPENSABLE.contains(&kind) => IdNeed::Dispensable,
            kind => IdNeed::Required(kind),
        }
    }

    /// It without its own id and its container's.
    #[must_use]
    pub fn without_ids(&self) -> Self {
        self.edited(|item| {
            if self.item_id().is_some() {
                item.remove("id");
            }
            if self.containers().next().is_some() {
                ["container", "container_id", "environment"].into_iter().for_each(|key| _ = item.remove(key));
            }
        })
    }
}

impl Request {
    /// The container that it is to run in.
    pub fn container(&self) -> Option<&str> {
        container_id(self.field("container"))
    }

    /// Its container, and those of its tools.
    pub fn needed_objects(&self) -> impl Iterator<Item = &str> {
        self.field("tools").items().flat_map(containers_of).chain(self.container())
    }

    /// Whether its `instructions` are items with ids.
    pub fn has_stored_instructions(&self) -> bool {
        self.field("instructions").items().any(|item| !item.field("id").is_null())
    }

    /// The response whose prompt the upstream is to compare with this one.
    pub fn compared_response(&self) -> Option<&str> {
        id_in(self.field(CACHE_OPTIONS).field(COMPARED))
    }

    /// Replaces [`Request::compared_response`].
    pub fn set_compared_response(&mut self, id: Option<&str>) {
        let options = Draft::from(self.field(CACHE_OPTIONS)).with(COMPARED, serde_json::Value::from(id));
        self.set(CACHE_OPTIONS, Some(Json::from(options)));
    }

    /// The response that it continues. Only Responses has this.
    pub fn previous_response(&self) -> Option<&str> {
        id_in(self.field("previous_response_id")).filter(|_| self.format() == Format::OpenAiResponses)
    }

    /// Replaces or removes [`Request::previous_response`].
    pub fn set_previous_response(&mut self, id: Option<&str>) {
        self.set("previous_response_id", id.map(|id| Draft::from(id).into()));
    }

    /// Whether a later request may name its response and that response's items.
    pub fn is_stored(&self) -> bool {
        self.format() == Format::OpenAiResponses && self.field("store") != false
    }

    /// Whether the model may have tools that `tools` does not list.
    pub(crate) fn has_unlisted_tools(&self) -> bool {
        !self.field("prompt").is_null() || self.previous_response().is_some()
    }
}
