//! Finds the fields that a tool would ignore.
//!
//! JSON Schema lets an object have any other field, and every SDK drops those. So `new_string` for `new_str`
//! would run as if no new text had been given. Here an object that lists its `properties` takes no others,
//! unless its schema says something about them.

use jsonschema::paths::LocationSegment::{self, Index, Property};
use serde_json::{Map, Value};

use super::cost::{self, MAX_DEPTH, Result, StepsLeft, TooCostly, matching_steps};
use super::explain::{MAX_FAULTS, no_such_field, path_text};
use super::shape::{Types, entries, field_schema, item_schema, list, resolve};
use super::{Faults, Patterns};

/// If a schema has one of these keywords, the validator alone decides which fields are allowed.
const ABOUT_OTHER_FIELDS: [&str; 4] =
    ["additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"];

/// Returns a fault for each unknown field. A field that is `null` carries no information, and is allowed.
pub(super) fn fields(
    root: &Value,
    patterns: &Patterns,
    value: &Value,
    budget: &mut StepsLeft,
) -> Result<Faults> {
    let mut search = Search { root, patterns, budget, path: Vec::new() };
    search.visit(&[Rule { schema: root, is_certain: true }], value, 0)
}

#[derive(Clone, Copy)]
struct Rule<'a> {
    schema: &'a Value,
    /// False under a conditional such as `if`. Such a schema can allow more fields, but cannot make any unknown.
    is_certain: bool,
}

/// The schemas that apply to one value, and the unions whose member is yet to be chosen.
#[derive(Clone, Default)]
struct Applied<'a> {
    shapes: Vec<Rule<'a>>,
    unions: Vec<&'a [Value]>,
}

struct Search<'a> {
    root: &'a Value,
    patterns: &'a Patterns,
    budget: &'a mut StepsLeft,
    path: Vec<LocationSegment<'a>>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, shapes: &[Rule<'a>], value: &'a Value, depth: usize) -> Result<Faults> {
        let mut applied = Applied::default();
        if value.is_object() || value.is_array() {
            shapes.iter().try_for_each(|shape| self.apply(*shape, &mut applied))?;
        }
        if applied.shapes.is_empty() { Ok(Faults::new()) } else { self.choose(applied, value, depth) }
    }

    fn apply(&mut self, shape: Rule<'a>, applied: &mut Applied<'a>) -> Result<()> {
        applied.shapes.push(shape);
        for (keyword, argument) in entries(shape.schema) {
            self.budget.spend(1)?;
            let root = self.root;
            let mut apply = |schema, is_certain| self.apply(Rule { schema, is_certain }, applied);
            match (keyword.as_str(), argument) {
                ("$ref", _) => apply(resolve(root, argument).ok_or(TooCostly)?, shape.is_certain)?,
                ("anyOf" | "oneOf", Value::Array(members)) if shape.is_certain => {
                    applied.unions.push(members)
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(members)) => {
                    members.iter().try_for_each(|member| apply(member, shape.is_certain))?;
                }
                ("if" | "then" | "else", _) => apply(argument, false)?,
                ("dependentSchemas" | "dependencies", Value::Object(schemas)) => {
                    schemas.values().try_for_each(|schema| apply(schema, false))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Tries each member of each union. A tool reads only one member, so that one must list all the fields.
    fn choose(&mut self, mut applied: Applied<'a>, value: &'a Value, depth: usize) -> Result<Faults> {
        if depth > MAX_DEPTH {
            return Err(TooCostly);
        }
        let Some(members) = applied.unions.pop() else {
            return self.look_inside(&applied.shapes, value, depth);
        };
        let mut fewest: Option<Faults> = None;
        for schema in members {
            self.budget.spend(1 + applied.shapes.len() + applied.unions.len())?;
            let mut chosen = applied.clone();
            self.apply(Rule { schema, is_certain: true }, &mut chosen)?;
            if !self.may_fit(&chosen.shapes[applied.shapes.len()..], value)? {
                continue;
            }
            let faults = self.choose(chosen, value, depth + 1)?;
            if faults.is_empty() {
                return Ok(faults);
            }
            fewest = Some(fewest.filter(|fewest| fewest.len() <= faults.len()).unwrap_or(faults));
        }
        // If no member fits, the validator says why.
        Ok(fewest.unwrap_or_default())
    }

    /// Whether `value` has the type, the tags and the required fields that `shapes` ask for.
    fn may_fit(&mut self, shapes: &[Rule<'a>], value: &Value) -> Result<bool> {
        for Rule { schema, .. } in shapes.iter().filter(|shape| shape.is_certain) {
            let required = list(&schema["required"]);
            self.budget.spend(required.len())?;
            let lacks = |name: &str| value.is_object() && value.get(name).is_none();
            if !self.admits(schema, value)? || required.iter().filter_map(Value::as_str).any(lacks) {
                return Ok(false);
            }
            for (key, field) in entries(value) {
                if !self.admits(field_schema(schema, key).unwrap_or(&Value::Null), field)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn admits(&mut self, schema: &Value, value: &Value) -> Result<bool> {
        cost::expanded(self.root, [schema], cost::type_reading_steps, self.budget)?;
        let options = schema.get("const").map_or(list(&schema["enum"]), std::slice::from_ref);
        let is_other_tag = value.is_string() && !options.is_empty() && !options.contains(value);
        Ok(!is_other_tag && (value.is_number() || Types::allowed(self.root, schema).admits(value)))
    }

    fn look_inside(&mut self, shapes: &[Rule<'a>], value: &'a Value, depth: usize) -> Result<Faults> {
        let mut faults = match value {
            Value::Object(fields) => self.unknown_among(shapes, fields)?,
            _ => Faults::new(),
        };
        let fields = entries(value).map(|(key, field)| (Property(key.into()), field));
        let items = list(value).iter().enumerate().map(|(index, item)| (Index(index), item));
        for (step, part) in fields.chain(items) {
            if faults.len() > MAX_FAULTS {
                break;
            }
            self.budget.spend(shapes.len())?;
            if !part.is_object() && !part.is_array() {
                continue;
            }
            let inside = self.shapes_at(shapes, &step)?;
            self.path.push(step);
            faults.extend(self.visit(&inside, part, depth + 1)?);
            self.path.pop();
        }
        Ok(faults)
    }

    /// The subschemas of `shapes` for one field or item of their value.
    fn shapes_at(&mut self, shapes: &[Rule<'a>], step: &LocationSegment<'_>) -> Result<Vec<Rule<'a>>> {
        let mut inside = Vec::new();
        for &Rule { schema, is_certain } in shapes {
            let (before, shape) = (inside.len(), |schema| Rule { schema, is_certain });
            match step {
                Index(index) => inside.extend(item_schema(schema, *index).map(shape)),
                Property(key) => {
                    inside.extend(schema["properties"].get(&**key).map(shape));
                    for (pattern, schema) in entries(&schema["patternProperties"]) {
                        self.budget.spend(matching_steps(pattern, key))?;
                        let matches =
                            self.patterns.get(pattern).is_some_and(|it| it.is_valid(&Value::from(&**key)));
                        inside.extend(matches.then_some(shape(schema)));
                    }
                    if inside.len() == before {
                        inside.extend(schema.get("additionalProperties").map(shape));
                    }
                }
            }
        }
        if !inside.iter().any(|shape| shape.is_certain) {
            let is_item = matches!(step, Index(_));
            let keyword = if is_item { "unevaluatedItems" } else { "unevaluatedProperties" };
            let may_be_contained = is_item && shapes.iter().any(|it| it.schema.get("contains").is_some());
            let is_unevaluated = inside.is_empty() && !may_be_contained;
            for shape in shapes {
                let is_certain = shape.is_certain && is_unevaluated;
                inside.extend(shape.schema.get(keyword).map(|schema| Rule { schema, is_certain }));
            }
        }
        Ok(inside)
    }

    fn unknown_among(&mut self, shapes: &[Rule<'a>], fields: &Map<String, Value>) -> Result<Faults> {
        let has = |shape: &Rule<'_>, keyword: &str| shape.schema.get(keyword).is_some();
        if !shapes.iter().any(|shape| shape.is_certain && has(shape, "properties"))
            || shapes.iter().any(|shape| ABOUT_OTHER_FIELDS.iter().any(|keyword| has(shape, keyword)))
        {
            return Ok(Faults::new());
        }
        let schemas = || shapes.iter().map(|shape| shape.schema);
        let required = || schemas().flat_map(|schema| list(&schema["required"]));
        let mut faults = Faults::new();
        for (key, field) in fields {
            self.budget.spend(shapes.len())?;
            if field.is_null() || schemas().any(|schema| schema["properties"].get(key).is_some()) {
                continue;
            }
            self.budget.spend(required().count())?;
            if required().any(|name| name == key) {
                continue;
            }
            let names = super::shape::field_names(schemas());
            self.budget.spend(64 + names.iter().map(|name| 32 + name.len()).sum::<usize>())?;
            let path = path_text(&self.path, Some(key));
            faults.push(format!("{path}: {}", no_such_field(key, &names)).into());
            if faults.len() > MAX_FAULTS {
                break;
            }
        }
        Ok(faults)
    }
}
