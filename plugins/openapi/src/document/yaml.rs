//! Rewrites YAML 1.2 as JSON text, event by event, so that a large document never becomes a tree in memory.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::value::RawValue;

use crate::json::quote;

/// The most bytes that anchors, aliases and merges may copy.
const MAX_COPIED_BYTES: usize = 24 << 20;

/// A mapping or a sequence whose end is yet to come.
struct Open {
    start: usize,
    anchor: usize,
    is_mapping: bool,
    /// In a mapping: the key has been written, and its value comes next.
    has_key: bool,
    /// The current key is `<<`.
    is_merging: bool,
    /// The fields that `<<` brings, each followed by a comma.
    merged: String,
}

#[derive(Default)]
struct Writer {
    /// Each value is followed by a comma, which the end of its parent removes.
    json: String,
    open: Vec<Open>,
    anchors: HashMap<usize, String>,
    copied: usize,
}

/// Converts the first document of `yaml`.
pub(super) fn to_json(yaml: &str) -> Result<String, String> {
    let mut writer = Writer::default();
    for event in Parser::new_from_str(yaml) {
        let (event, span) = event.map_err(|error| error.to_string())?;
        if matches!(event, Event::DocumentEnd { .. }) {
            break;
        }
        writer.take(event).map_err(|problem| format!("{problem} at line {}", span.start.line()))?;
    }
    Ok(if writer.json.pop().is_some() { writer.json } else { "null".into() })
}

impl Writer {
    fn take(&mut self, event: Event<'_>) -> Result<(), &'static str> {
        let start = self.json.len();
        let is_key = self.open.last().is_some_and(|parent| parent.is_mapping && !parent.has_key);
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|it| it.is_yaml_core_schema_tag("str"));
                if let Some(parent) = self.open.last_mut().filter(|_| is_key && is_plain && value == "<<") {
                    (parent.has_key, parent.is_merging) = (true, true);
                    return Ok(());
                }
                let typed = if is_plain && !is_key { typed_scalar(&value) } else { None };
                self.json += &typed.unwrap_or_else(|| quote(&value));
                self.finish(start, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let value = self.anchors.get(&anchor_id).ok_or("an alias is inside its own anchor")?;
                self.copied = charge(self.copied, value.len())?;
                if is_key && !value.starts_with('"') {
                    self.json += &quote(value)
                } else {
                    self.json += value
                }
                self.finish(start, 0)
            }
            Event::MappingStart { .. } | Event::SequenceStart { .. } if is_key => {
                Err("a key is not a scalar")
            }
            Event::MappingStart { anchor_id: anchor, .. }
            | Event::SequenceStart { anchor_id: anchor, .. } => {
                let is_mapping = matches!(event, Event::MappingStart { .. });
                self.json.push(if is_mapping { '{' } else { '[' });
                let merged = String::new();
                self.open.push(Open { start, anchor, is_mapping, has_key: false, is_merging: false, merged });
                Ok(())
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let closed = self.open.pop().ok_or("a collection ends that never began")?;
                if !closed.merged.is_empty() {
                    self.copied = charge(self.copied, self.json.len() - closed.start)?;
                    // Of two fields with one name the later counts, so a mapping's own come last.
                    self.json.insert_str(closed.start + 1, &closed.merged);
                }
                self.json.truncate(self.json.trim_end_matches(',').len());
                self.json.push(if closed.is_mapping { '}' } else { ']' });
                self.finish(closed.start, closed.anchor)
            }
            _ => Ok(()),
        }
    }

    /// Ends the key or the value that has been written from `start` on.
    fn finish(&mut self, start: usize, anchor: usize) -> Result<(), &'static str> {
        if anchor != 0 {
            self.copied = charge(self.copied, self.json.len() - start)?;
            self.anchors.insert(anchor, self.json[start..].to_owned());
        }
        let Some(parent) = self.open.last_mut().filter(|parent| parent.is_mapping) else {
            self.json.push(',');
            return Ok(());
        };
        parent.has_key = !parent.has_key;
        if !std::mem::take(&mut parent.is_merging) {
            self.json.push(if parent.has_key { ':' } else { ',' });
            return Ok(());
        }
        let value = self.json.split_off(start);
        let listed = serde_json::from_str::<Vec<&RawValue>>(&value);
        let mappings = listed.map_or(vec![&*value], |items| items.into_iter().map(RawValue::get).collect());
        for mapping in mappings.into_iter().rev().filter(|mapping| *mapping != "{}") {
            let fields = mapping.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
            parent.merged.extend([fields.ok_or("`<<` is given something other than mappings")?, ","]);
        }
        Ok(())
    }
}

fn charge(copied: usize, bytes: usize) -> Result<usize, &'static str> {
    Some(copied + bytes).filter(|sum| *sum <= MAX_COPIED_BYTES).ok_or("its aliases expand to over 24 MiB")
}

/// The JSON of an unquoted scalar that is not a string in YAML 1.2's core schema.
fn typed_scalar(text: &str) -> Option<String> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Some("null".into()),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => return Some(text.to_ascii_lowercase()),
        _ if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => return None,
        _ => {}
    }
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return u64::from_str_radix(digits, radix).ok().map(|number| number.to_string());
        }
    }
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // JSON lacks some of YAML's spellings, such as `+1`, `.5` and `007`.
    let is_json = serde_json::from_str::<&RawValue>(text).is_ok();
    Some(if is_json { text.to_owned() } else { number.to_string() })
}
