//! Puts calls together from their fragments, whatever a server does with indexes, ids and names.

use serde_json::{Value, json};

use super::message::merge;
use crate::codec::common::input_text;
use crate::form::{ReplyError, check_parts};
use crate::json::{Loose, fields};

#[derive(Default)]
pub(super) struct PartialCall {
    upstream_index: Value,
    upstream_id: String,
    /// The call, apart from its name and input.
    rest: Value,
    pub(super) name: String,
    pub(super) input: String,
    nesting: Nesting,
    /// Whether the server has repeated the name, and so may do that again without meaning a new call.
    repeats_name: bool,
    /// Whether it may be only the end of the call before, with that one's name again.
    may_be_echo: bool,
    /// Its number as a piece, and how many bytes of its input that has had.
    pub(super) piece: Option<(usize, usize)>,
}

/// Follows JSON text far enough to know when its first value has ended.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    has_ended: bool,
}

impl Nesting {
    fn follow(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.is_in_string,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth > 0 => {
                    self.depth -= 1;
                    self.has_ended |= self.depth == 0;
                }
                _ => {}
            }
        }
    }
}

/// The key of the object with a call's name, and the key of its input in that.
pub(super) fn keys_of(call: &Value) -> (&'static str, &'static str) {
    if call["type"] == "custom" || call["custom"].is_object() {
        ("custom", "input")
    } else {
        ("function", "arguments")
    }
}

impl PartialCall {
    /// The call as a whole reply would have it.
    pub(super) fn to_value(&self) -> Value {
        let (mut call, (holder, key)) = (self.rest.clone(), keys_of(&self.rest));
        merge(&mut call, &json!({holder: {"name": self.name, key: self.input}}));
        call
    }

    pub(super) fn is_echo(&self) -> bool {
        self.may_be_echo && self.input.trim().is_empty()
    }

    pub(super) fn rest_mut(&mut self) -> &mut Value {
        &mut self.rest
    }

    /// Whether a fragment that could be this call's begins another one.
    fn is_followed_by(&self, name: &str, is_placed: bool) -> bool {
        match () {
            _ if name.is_empty() || self.name.is_empty() => false,
            _ if self.nesting.has_ended => true,
            // Only a server that numbers its fragments cuts a name in two.
            _ => name != self.name && (!is_placed || !self.input.is_empty()),
        }
    }
}

/// Adds a fragment to its call, and gives that call's place. `touched` has the calls of the same chunk.
pub(super) fn take_fragment(
    calls: &mut Vec<PartialCall>,
    fragment: &Value,
    touched: &[usize],
) -> Result<usize, ReplyError> {
    let (index, id, (holder, key)) = (&fragment["index"], fragment["id"].text(), keys_of(fragment));
    let (name, input) = (fragment[holder]["name"].text(), input_text(&fragment[holder][key]));
    let has_id = |call: &PartialCall| !id.is_empty() && call.upstream_id == id;
    // Some servers give every call index 0, and some every call one id.
    let by_index =
        calls.iter().rposition(|call| call.upstream_index == *index && has_id(call)).or_else(|| {
            let last = calls.iter().rposition(|call| call.upstream_index == *index || index.is_null())?;
            (id.is_empty() || calls[last].upstream_id.is_empty() || name.is_empty() && !index.is_null())
                .then_some(last)
        });
    let by_id = || calls.iter().rposition(has_id).filter(|_| name.is_empty() || index.is_null());
    let is_placed = !index.is_null() || !id.is_empty();
    let candidate = by_index.or_else(by_id);
    let found = match candidate {
        // Some servers end by sending the whole call again.
        Some(at) if has_id(&calls[at]) && calls[at].nesting.has_ended && calls[at].input == input => {
            return Ok(at);
        }
        Some(at) if !name.is_empty() && !is_placed && touched.contains(&at) => None,
        found => found.filter(|at| !calls[*at].is_followed_by(name, is_placed)),
    };
    let at = found.unwrap_or(calls.len());
    if found.is_none() {
        check_parts(at + 1)?;
        let rest = json!({"id": id, "type": holder});
        let is_repeated = |before: &PartialCall| before.name == name && (is_placed || before.repeats_name);
        let may_be_echo =
            candidate.is_some_and(|before| is_repeated(&calls[before]) && !touched.contains(&before));
        calls.push(PartialCall {
            upstream_index: index.clone(),
            rest,
            may_be_echo,
            ..PartialCall::default()
        });
    }
    let call = &mut calls[at];
    if call.upstream_id.is_empty() && !id.is_empty() {
        call.upstream_id = id.to_owned();
        if call.piece.is_none() {
            call.rest.set("id", id);
        }
    }
    if call.name == name {
        call.repeats_name |= !name.is_empty();
    } else {
        call.name.push_str(name);
    }
    call.nesting.follow(&input);
    call.input.push_str(&input);
    let others =
        fields(fragment).filter(|(field, _)| !["index", "id", "type", holder].contains(&field.as_str()));
    merge(&mut call.rest, &others.map(|(field, value)| (field.clone(), value.clone())).collect());
    Ok(at)
}
