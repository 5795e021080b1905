//! Reads a JSON Schema into an [`InputShape`] that admits every input the schema declares.

use std::collections::HashSet;
use std::ptr;

use serde_json::Value;
use strum::VariantArray;

use super::conjunction::{Conjunction, Subschema};
use super::shape::{Field, InputShape, Requirement, ShapeNode, Type, ValueKind, Variant};
use super::{Effort, Obstacle, Result, keywords, values};

/// Keeps the written schema within the 128 levels of JSON that common parsers accept.
const MAX_LEVELS: usize = 16;
const MAX_NESTED_CHOICES: usize = 32;

pub(super) fn shape_of(document: &Value) -> Result<InputShape> {
    let mut reader =
        ShapeReader { document, effort: Effort::new(), roots: vec![document], nested_choices: 0 };
    let mut roots = Vec::new();
    // Reading one root can turn up another.
    while let Some(&schema) = reader.roots.get(roots.len()) {
        let root = reader.node(vec![Subschema::start(schema)], 0)?;
        let is_object = matches!(root.variants.as_slice(), [Variant { kind: ValueKind::Object(_), .. }]);
        // The first root is the input itself, which must be an object.
        let is_usable = if roots.is_empty() { is_object } else { !root.variants.is_empty() };
        if !is_usable {
            return Err(Obstacle::Inexpressible);
        }
        roots.push(root);
    }
    Ok(InputShape { roots })
}

struct ShapeReader<'a> {
    document: &'a Value,
    effort: Effort,
    /// The document, and then the other schemas that contain themselves.
    roots: Vec<&'a Value>,
    nested_choices: usize,
}

impl<'a> ShapeReader<'a> {
    /// The values that satisfy all of `subschemas`, `level` objects and arrays deep in the input.
    fn node(&mut self, subschemas: Vec<Subschema<'a>>, level: usize) -> Result<ShapeNode> {
        self.narrow(Conjunction::default(), subschemas, level)
    }

    fn narrow(
        &mut self,
        mut all: Conjunction<'a>,
        more: Vec<Subschema<'a>>,
        level: usize,
    ) -> Result<ShapeNode> {
        if level > MAX_LEVELS || self.nested_choices > MAX_NESTED_CHOICES {
            return Err(Obstacle::TooLarge);
        }
        let mut node = all.include(more, self.document, level, &mut self.effort)?;
        if all.is_impossible {
            return Ok(node);
        }
        if let Some((holder, branches)) = all.choices.pop() {
            // Neither subset allows keywords beside `anyOf`, so each branch takes them in.
            self.nested_choices += 1;
            let branches =
                branches.iter().map(|branch| self.narrow(all.clone(), vec![holder.nested(branch)], level));
            let branches = branches.collect::<Result<_, _>>()?;
            self.nested_choices -= 1;
            self.unite(&mut node, branches)?;
        } else if let Some(schema) = all.recursion {
            if !all.parts.is_empty() {
                return Err(Obstacle::Recursive);
            }
            node.add(Variant::new(ValueKind::Recursion(self.root_index(schema))))?;
        } else {
            for (of, kind) in self.kinds(&all.parts, level)? {
                node.add(Variant { constraints: self.constraints(&all.parts, of)?, ..Variant::new(kind) })?;
            }
        }
        Ok(node)
    }

    /// Makes `branches` the alternatives of `node`, keeping each description beside what it describes.
    fn unite(&mut self, node: &mut ShapeNode, branches: Vec<ShapeNode>) -> Result<()> {
        let is_real_choice =
            branches.iter().filter(|branch| branch.non_null_variants().next().is_some()).count() > 1;
        for ShapeNode { title, mut description, default, variants } in branches {
            if variants.iter().any(|variant| !variant.is_null()) {
                if is_real_choice {
                    description.extend(title.filter(|_| description.is_empty()));
                } else {
                    description.drain(..).for_each(|text| node.describe(text));
                    node.default = node.default.take().or(default);
                }
            }
            let label = description.join(" ");
            for mut variant in variants {
                self.effort.spend(label.len())?;
                match &variant.kind {
                    _ if label.is_empty() || variant.is_null() => {}
                    ValueKind::Enum(_, values) if values.len() == 1 => {
                        variant.description.insert(0, format!("{}: {label}", values[0]));
                    }
                    _ => variant.description.insert(0, label.clone()),
                }
                node.add(variant)?;
            }
        }
        Ok(())
    }

    fn root_index(&mut self, schema: &'a Value) -> usize {
        self.roots.iter().position(|known| ptr::eq(*known, schema)).unwrap_or_else(|| {
            self.roots.push(schema);
            self.roots.len() - 1
        })
    }

    fn kinds(&mut self, parts: &[Subschema<'a>], level: usize) -> Result<Vec<(Type, ValueKind)>> {
        let types = values::common_types(parts)?;
        if let Some(constants) = values::common_constants(parts, &mut self.effort)? {
            return Ok(values::enums(constants, types.as_deref().unwrap_or(Type::VARIANTS)));
        }
        let mut kinds = Vec::new();
        for of in types.ok_or(Obstacle::FreeForm)? {
            let kind = match of {
                Type::Object => self.fields(parts, level)?.map(ValueKind::Object),
                Type::Array => Some(ValueKind::Array(self.items(parts, level)?)),
                scalar => Some(ValueKind::Scalar(scalar)),
            };
            kinds.extend(kind.map(|kind| (of, kind)));
        }
        Ok(kinds)
    }

    fn constraints(&mut self, parts: &[Subschema<'a>], of: Type) -> Result<Vec<(&'static str, Value)>> {
        let mut constraints = Vec::new();
        for part in parts {
            for keyword in keywords::constraints_on(of) {
                let Some(value) = part.get(keyword) else { continue };
                self.effort.spend(keyword.len() + value.to_string().len())?;
                let constraint = (keyword, value.clone());
                if !constraints.contains(&constraint) {
                    constraints.push(constraint);
                }
            }
        }
        Ok(constraints)
    }

    /// The fields of an object, or `None` if no object can satisfy `parts`.
    fn fields(&mut self, parts: &[Subschema<'a>], level: usize) -> Result<Option<Vec<Field>>> {
        let mut names = Vec::new();
        let mut declared = HashSet::new();
        let mut required = HashSet::new();
        for part in parts {
            if let Some(properties) = part.get("properties") {
                for name in properties.as_object().ok_or(Obstacle::Inexpressible)?.keys() {
                    self.effort.spend(2 * name.len() + 1)?;
                    names.extend(declared.insert(name.as_str()).then_some(name));
                }
            }
            for name in part.list("required")?.unwrap_or_default() {
                let name = name.as_str().ok_or(Obstacle::Inexpressible)?;
                self.effort.spend(name.len() + 1)?;
                required.insert(name);
            }
        }
        if !required.is_subset(&declared) || takes_undeclared_keys(parts, &declared, level) {
            return Err(Obstacle::FreeForm);
        }

        let mut fields = Vec::new();
        for name in names {
            let schemas = parts.iter().filter_map(|part| {
                let own = part.get("properties").and_then(|properties| properties.get(name));
                own.or(part.get("additionalProperties")).map(|schema| part.nested(schema))
            });
            let node = self.node(schemas.collect(), level + 1)?;
            let requirement =
                if required.contains(name.as_str()) { Requirement::Required } else { Requirement::Optional };
            if !node.variants.is_empty() {
                fields.push(Field { name: name.clone(), node, requirement });
            } else if requirement == Requirement::Required {
                return Ok(None);
            }
        }
        Ok(Some(fields))
    }

    fn items(&mut self, parts: &[Subschema<'a>], level: usize) -> Result<ShapeNode> {
        let rest: Vec<_> = parts.iter().filter_map(|part| Some(part.nested(part.get("items")?))).collect();
        let items = match parts.iter().find(|part| part.get("prefixItems").is_some()) {
            None => self.node(rest, level + 1)?,
            // Neither subset has tuples. Any member's type may stand anywhere, and the order is described.
            Some(tuple) => {
                let members = tuple.list("prefixItems")?.unwrap_or_default();
                let mut places: Vec<_> = members.iter().map(|member| vec![tuple.nested(member)]).collect();
                let max_items = tuple.get("maxItems").and_then(Value::as_u64);
                if max_items.is_none_or(|most| most > members.len() as u64) {
                    places.push(tuple.get("items").map(|items| tuple.nested(items)).into_iter().collect());
                }
                let places = places.into_iter().map(|subschemas| self.node(subschemas, level + 1));
                let places = places.collect::<Result<_, _>>()?;
                let mut items = ShapeNode::default();
                self.unite(&mut items, places)?;
                items
            }
        };
        if items.variants.is_empty() { Err(Obstacle::Inexpressible) } else { Ok(items) }
    }
}

/// Whether closing the object would shut out keys that its author meant to allow.
///
/// Generators leave `additionalProperties` off ordinary records, so its mere absence does not count.
fn takes_undeclared_keys(parts: &[Subschema<'_>], declared: &HashSet<&str>, level: usize) -> bool {
    let all = |keywords: &'static [&str]| {
        parts.iter().flat_map(move |part| keywords.iter().filter_map(|keyword| part.get(keyword)))
    };
    let extras = || all(&["additionalProperties", "unevaluatedProperties"]);
    if extras().any(|extra| extra != false) || all(&["patternProperties"]).next().is_some() {
        return true;
    }
    let is_closed = all(&["additionalProperties"]).next().is_some();
    let is_parameterless_tool = level == 0 && all(&["properties"]).next().is_some();
    if declared.is_empty() && extras().next().is_none() && !is_parameterless_tool {
        return true;
    }
    let dependents = all(&["dependentRequired", "dependentSchemas", "dependencies"]);
    let dependents = dependents.filter_map(Value::as_object).flat_map(|by_name| by_name.values());
    !is_closed
        && (all(&["then", "else"]).chain(dependents).any(|condition| may_add_keys(condition, declared))
            || all(&["minProperties"]).filter_map(Value::as_u64).any(|least| least > declared.len() as u64))
}

/// Whether a conditional schema, or a list of required names, could bring in keys beyond `declared`.
fn may_add_keys(condition: &Value, declared: &HashSet<&str>) -> bool {
    match condition {
        Value::String(name) => !declared.contains(name.as_str()),
        Value::Array(members) => members.iter().any(|member| may_add_keys(member, declared)),
        Value::Object(schema) => schema.iter().any(|(keyword, value)| match keyword.as_str() {
            "properties" => value.as_object().into_iter().flatten().any(|(name, property)| {
                !declared.contains(name.as_str()) || may_add_keys(property, &HashSet::new())
            }),
            "required" | "allOf" | "anyOf" | "oneOf" | "then" | "else" | "items" => {
                may_add_keys(value, declared)
            }
            "$ref" | "patternProperties" | "dependentRequired" | "dependentSchemas" => true,
            _ => false,
        }),
        _ => false,
    }
}
