//! Rewrites an input example as the model would have to write it under the strict schema.

use serde_json::{Map, Value};

use super::shape::{Field, InputShape, Requirement, ShapeNode, ValueKind};
use super::{Effort, Obstacle, Result, values};

const MAX_DEPTH: usize = 128;

/// Rewrites `example`, or gives `None` if it cannot be kept.
///
/// The example must satisfy the full schema: constraints are not checked again.
pub(super) fn adjust(shape: &InputShape, example: &Value) -> Option<Value> {
    Adjuster { shape, effort: Effort::new() }.node(&shape.roots[0], example, 0).ok()?
}

/// `Ok(None)` is a mismatch, after which another variant may fit. `Err` gives up on the example.
type Adjusted = Result<Option<Value>>;

struct Adjuster<'a> {
    shape: &'a InputShape,
    effort: Effort,
}

impl Adjuster<'_> {
    fn node(&mut self, node: &ShapeNode, value: &Value, depth: usize) -> Adjusted {
        if depth > MAX_DEPTH {
            return Err(Obstacle::TooLarge);
        }
        let mut found = None;
        for variant in &node.variants {
            let Some(adjusted) = self.kind(&variant.kind, value, depth + 1)? else { continue };
            // Only the constraints could say which variant is meant, and a wrong guess would be a 400.
            if found.as_ref().is_some_and(|earlier| *earlier != adjusted) {
                return Err(Obstacle::Inexpressible);
            }
            found = Some(adjusted);
        }
        Ok(found)
    }

    fn kind(&mut self, kind: &ValueKind, value: &Value, depth: usize) -> Adjusted {
        self.effort.spend(1 + value.as_str().map_or(0, str::len))?;
        match (kind, value) {
            (ValueKind::Scalar(of), _) if of.admits(value) => Ok(Some(value.clone())),
            (ValueKind::Enum(of, allowed), _) if of.admits(value) => {
                self.effort.spend(allowed.len())?;
                Ok(allowed.contains(&values::canonical(value)).then(|| value.clone()))
            }
            (ValueKind::Array(node), Value::Array(items)) => {
                items.iter().map(|item| self.node(node, item, depth)).collect()
            }
            (ValueKind::Object(fields), Value::Object(given)) => self.object(fields, given, depth),
            (ValueKind::Recursion(index), _) => self.node(&self.shape.roots[*index], value, depth),
            _ => Ok(None),
        }
    }

    fn object(&mut self, fields: &[Field], given: &Map<String, Value>, depth: usize) -> Adjusted {
        self.effort.spend(fields.iter().map(|field| 1 + field.name.len()).sum())?;
        let mut adjusted = Map::new();
        for Field { name, node, requirement } in fields {
            let value = match (given.get(name), requirement) {
                (None | Some(Value::Null), Requirement::Optional) => continue,
                (None, Requirement::NullWhenAbsent) => Some(Value::Null),
                (None, Requirement::Required) => None,
                (Some(value), _) => self.node(node, value, depth)?,
            };
            let Some(value) = value else { return Ok(None) };
            adjusted.insert(name.clone(), value);
        }
        // The full schema may have allowed the extra keys here, so another variant's match would prove nothing.
        if fields.iter().filter(|field| given.contains_key(&field.name)).count() < given.len() {
            return Err(Obstacle::FreeForm);
        }
        Ok(Some(adjusted.into()))
    }
}
