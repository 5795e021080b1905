//! Removes from a schema what only means something in Rust.

use schemars::Schema;
use serde_json::Value;

use super::doc_text::unwrap_lines;

/// The `format`s that schemars gives to numbers. None of them is JSON Schema's.
const NUMBER_FORMATS: [&str; 14] = [
    "int", "int8", "int16", "int32", "int64", "int128", "uint", "uint8", "uint16", "uint32", "uint64",
    "uint128", "float", "double",
];

/// Tidies one schema, but not those nested in it.
pub(super) fn tidy(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.shift_remove("title");
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = unwrap_lines(description);
    }
    if let Some(format) = keywords.get("format").and_then(Value::as_str)
        && NUMBER_FORMATS.contains(&format)
    {
        if let Some((minimum, maximum)) = implied_bounds(format) {
            keywords.entry("minimum").or_insert(minimum.into());
            keywords.entry("maximum").or_insert(maximum.into());
        }
        keywords.shift_remove("format");
    }
}

/// The bounds that schemars leaves to `format`; it spells out those of narrower types itself.
///
/// `isize` and `usize` have 32 bits in a guest. Wider bounds are left to serde, because a
/// JavaScript client that relays the schema would round them to numbers outside the type.
fn implied_bounds(format: &str) -> Option<(i64, i64)> {
    match format {
        "int" | "int32" => Some((i32::MIN.into(), i32::MAX.into())),
        "uint" | "uint32" => Some((0, u32::MAX.into())),
        _ => None,
    }
}
