//! OpenAI's limits on one strict schema.

use serde_json::Value;

use super::shape::{InputShape, MAX_ENUM_VALUES, ShapeNode, ValueKind, Variant};
use super::write::definition_name;
use super::{Obstacle, Result};

const MAX_PROPERTIES: usize = 5000;
const MAX_LEVELS: usize = 10;
/// The limit on the summed length of all property names, definition names and constants.
const MAX_CHARACTERS: usize = 120_000;
const LONG_ENUM_VALUES: usize = 250;
const MAX_LONG_ENUM_CHARACTERS: usize = 15_000;

pub(super) fn check_openai(shape: &InputShape) -> Result<()> {
    let mut literals: Vec<_> = shape.fields().map(|field| field.name.as_str()).collect();
    let properties = literals.len();
    let mut characters: usize = literals.iter().map(|name| name.len()).sum();
    characters += (1..shape.roots.len()).map(|index| definition_name(index).len()).sum::<usize>();

    let mut enum_values = 0;
    for node in shape.nodes() {
        let nulls = node.variants.iter().filter(|variant| variant.is_null()).count();
        for variant in &node.variants {
            let ValueKind::Enum(_, values) = &variant.kind else { continue };
            // A nullable enum lists `null` among its values.
            let count = values.len() + nulls;
            let length: usize = values.iter().map(|value| value.to_string().len()).sum();
            if count > LONG_ENUM_VALUES && length > MAX_LONG_ENUM_CHARACTERS {
                return Err(Obstacle::TooLarge);
            }
            enum_values += count;
            characters += length;
            literals.extend(values.iter().filter_map(Value::as_str));
        }
    }

    // The API refuses names and constants that its grammar would have to escape.
    if literals.iter().any(|literal| literal.contains(|c: char| c == '"' || c.is_ascii_control())) {
        return Err(Obstacle::Inexpressible);
    }
    let fits = properties <= MAX_PROPERTIES
        && enum_values <= MAX_ENUM_VALUES
        && characters <= MAX_CHARACTERS
        && shape.roots.iter().all(|root| levels(root) <= MAX_LEVELS);
    if fits { Ok(()) } else { Err(Obstacle::TooLarge) }
}

/// How deeply `node` nests. Arrays count as well as objects, which is the cautious reading of OpenAI's rule.
fn levels(node: &ShapeNode) -> usize {
    let nests = |variant: &Variant| matches!(variant.kind, ValueKind::Object(_) | ValueKind::Array(_));
    usize::from(node.variants.iter().any(nests)) + node.children().map(levels).max().unwrap_or(0)
}
