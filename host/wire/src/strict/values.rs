//! The types and constants that several schemas allow in common.

use std::collections::HashSet;

use serde_json::Value;
use strum::VariantArray;

use super::conjunction::Subschema;
use super::shape::{MAX_ENUM_VALUES, Type, ValueKind};
use super::{Effort, Obstacle, Result};
use crate::Decimal;

const EFFORT_PER_CONSTANT: usize = 16;

/// The types that all parts allow, or `None` if no part names a type.
pub(super) fn common_types(parts: &[Subschema<'_>]) -> Result<Option<Vec<Type>>> {
    let mut common = None;
    for declared in parts.iter().filter_map(|part| part.get("type")) {
        let names = declared.as_array().map_or(std::slice::from_ref(declared), Vec::as_slice);
        let is_known = |name: &Value| Type::VARIANTS.iter().any(|known| name == known.name());
        if names.len() > Type::VARIANTS.len() || !names.iter().all(is_known) {
            return Err(Obstacle::Inexpressible);
        }
        let is_named = |wanted: Type| names.iter().any(|name| name == wanted.name());
        let types = common.get_or_insert_with(|| Type::VARIANTS.to_vec());
        types.retain(|&kept| is_named(kept) || kept == Type::Integer && is_named(Type::Number));
    }
    if let Some(types) = common.as_mut().filter(|types| types.contains(&Type::Number)) {
        types.retain(|&kept| kept != Type::Integer);
    }
    Ok(common)
}

/// The constants that all parts allow, or `None` if no part has an `enum` or a `const`.
pub(super) fn common_constants(parts: &[Subschema<'_>], effort: &mut Effort) -> Result<Option<Vec<Value>>> {
    let mut common: Option<Vec<Value>> = None;
    for part in parts {
        for listed in [part.list("enum")?, part.get("const").map(std::slice::from_ref)].into_iter().flatten()
        {
            if listed.len() > MAX_ENUM_VALUES {
                return Err(Obstacle::TooLarge);
            }
            let listed = listed.iter().map(|value| scalar(value, effort)).collect::<Result<Vec<_>, _>>()?;
            let mut unseen: HashSet<_> = listed.iter().cloned().collect();
            common.get_or_insert(listed).retain(|value| unseen.remove(value));
        }
    }
    Ok(common)
}

/// One kind for each type among `constants`, since an enum of mixed types has no `type` to write.
pub(super) fn enums(mut constants: Vec<Value>, types: &[Type]) -> Vec<(Type, ValueKind)> {
    constants.retain(|value| types.iter().any(|allowed| allowed.admits(value)));
    let has_fraction = constants.iter().any(|value| value.is_number() && !Type::Integer.admits(value));
    let numeric = if has_fraction { Type::Number } else { Type::Integer };
    let group = |of: Type| {
        let values: Vec<_> = constants.iter().filter(|value| of.admits(value)).cloned().collect();
        (!values.is_empty())
            .then(|| (of, if of == Type::Null { ValueKind::Scalar(of) } else { ValueKind::Enum(of, values) }))
    };
    [Type::String, numeric, Type::Boolean, Type::Null].into_iter().filter_map(group).collect()
}

fn scalar(value: &Value, effort: &mut Effort) -> Result<Value> {
    effort.spend(EFFORT_PER_CONSTANT + value.as_str().map_or(0, str::len))?;
    match value {
        Value::Array(_) | Value::Object(_) => Err(Obstacle::Inexpressible),
        _ => Ok(canonical(value)),
    }
}

/// JSON Schema holds `1.0` equal to `1`, and `serde_json` does not.
pub(super) fn canonical(value: &Value) -> Value {
    let integer = value.as_number().and_then(|number| Decimal::of(number).to_integer());
    integer.map_or_else(|| value.clone(), Value::Number)
}
