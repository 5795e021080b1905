//! The arguments of a client's calls. Many clients fill in defaults, or tidy them, before they send a call back.

use std::collections::HashMap;

use toolcell_wire::{Entry, Json, JsonError, Node, Role, ToolCall, ToolKind, Unclear, parse_exact};

use crate::digest::KeyHasher;

/// What `input` says, if it is JSON in a string. If a key is given twice, a client keeps the last value.
pub(super) fn parse_arguments(input: Node<'_>) -> Option<Json> {
    let text = input.as_str().map(|text| if text.trim().is_empty() { "{}" } else { text })?.as_bytes();
    let is_json = matches!(parse_exact(text), Ok(_) | Err(JsonError::Unclear(Unclear::KeyTwice(_))));
    is_json.then(|| Json::parse(text).ok())?
}

/// Whether the call can be given these `arguments` in every API.
pub(super) fn is_amendable(call: &ToolCall<'_>, arguments: Node<'_>) -> bool {
    call.kind == ToolKind::Function && arguments.is_object()
}

/// Gives the calls at the end of a record's `entries` the arguments that they have in `shown`.
///
/// `renamed` has each id that the client was given for a call, with the model's own, where the two differ.
pub(crate) fn amend(entries: &mut [Entry], shown: &[Entry], renamed: &[(String, String)]) {
    let renamed: HashMap<_, _> = renamed.iter().map(|(given, own)| (given.as_str(), own.as_str())).collect();
    let calls = shown.iter().flat_map(Entry::calls);
    let theirs: HashMap<_, _> = calls.map(|call| (*renamed.get(call.id).unwrap_or(&call.id), call)).collect();
    for entry in entries.iter_mut().rev().take_while(|entry| entry.role() == Role::Assistant) {
        let changes: HashMap<_, _> = entry
            .calls()
            .iter()
            .filter_map(|ours| Some((ours.id.to_owned(), changed_arguments(ours, theirs.get(ours.id)?)?)))
            .collect();
        if !changes.is_empty() {
            *entry = entry.with_arguments(&changes);
        }
    }
}

fn changed_arguments(ours: &ToolCall<'_>, theirs: &ToolCall<'_>) -> Option<Json> {
    if ours.input_text() == theirs.input_text() {
        return None;
    }
    let [before, after] =
        [ours, theirs].map(|call| parse_arguments(call.input).unwrap_or_else(|| call.input.to_json()));
    let digest = |arguments: &Json| {
        let mut digest = KeyHasher::of("arguments");
        digest.value(arguments.node());
        digest.fingerprint()
    };
    (ours.kind == ToolKind::Function
        && is_amendable(theirs, after.node())
        && digest(&before) != digest(&after))
    .then_some(after)
}
