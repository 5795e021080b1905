//! Reads a JSON Schema into a [`Shape`] that admits every input the schema declares.

use std::collections::HashSet;
use std::ptr;

use serde_json::Value;

use super::conjunction::{Conjunction, Subschema};
use super::shape::{Field, Kind, Node, Referent, Requirement, Shape, Type, Variant};
use super::{Effort, Unfit, keywords, values};

/// Keeps the written schema within the 128 levels of JSON that common parsers accept.
const MAX_LEVELS: usize = 16;
const MAX_NESTED_CHOICES: usize = 32;

pub(super) fn shape_of(document: &Value) -> Result<Shape, Unfit> {
    let mut reader = Reader { document, effort: Effort::new(), recursive: Vec::new(), nested_choices: 0 };
    let root = reader.node(vec![Subschema::start(document)], 0)?;
    if !matches!(root.variants.as_slice(), [Variant { kind: Kind::Object(_), .. }]) {
        return Err(Unfit::Inexpressible);
    }
    // Reading one definition can turn up another.
    let mut definitions = Vec::new();
    while let Some(&schema) = reader.recursive.get(definitions.len()) {
        let definition = reader.node(vec![Subschema::start(schema)], 0)?;
        if definition.variants.is_empty() {
            return Err(Unfit::Inexpressible);
        }
        definitions.push(definition);
    }
    Ok(Shape { root, definitions })
}

struct Reader<'a> {
    document: &'a Value,
    effort: Effort,
    /// The schemas, other than the root, that contain themselves.
    recursive: Vec<&'a Value>,
    nested_choices: usize,
}

impl<'a> Reader<'a> {
    /// The values that satisfy all of `subschemas`, `level` objects and arrays deep in the input.
    fn node(&mut self, subschemas: Vec<Subschema<'a>>, level: usize) -> Result<Node, Unfit> {
        self.narrow(Conjunction::default(), subschemas, level)
    }

    fn narrow(
        &mut self,
        mut all: Conjunction<'a>,
        more: Vec<Subschema<'a>>,
        level: usize,
    ) -> Result<Node, Unfit> {
        if level > MAX_LEVELS || self.nested_choices > MAX_NESTED_CHOICES {
            return Err(Unfit::TooLarge);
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
                return Err(Unfit::Recursive);
            }
            node.add(Variant::new(Kind::Recursion(self.target(schema))))?;
        } else {
            for (of, kind) in self.kinds(&all.parts, level)? {
                node.add(Variant { constraints: self.constraints(&all.parts, of)?, ..Variant::new(kind) })?;
            }
        }
        Ok(node)
    }

    /// Makes `branches` the alternatives of `node`, keeping each description beside what it describes.
    fn unite(&mut self, node: &mut Node, branches: Vec<Node>) -> Result<(), Unfit> {
        let is_real_choice =
            branches.iter().filter(|branch| branch.non_null_variants().next().is_some()).count() > 1;
        for Node { title, mut description, default, variants } in branches {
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
                    _ if label.is_empty() => {}
                    Kind::Null => {}
                    Kind::Enum(_, values) if values.len() == 1 => {
                        variant.description.insert(0, format!("{}: {label}", values[0]));
                    }
                    _ => variant.description.insert(0, label.clone()),
                }
                node.add(variant)?;
            }
        }
        Ok(())
    }

    fn target(&mut self, schema: &'a Value) -> Referent {
        if ptr::eq(schema, self.document) {
            return Referent::Root;
        }
        let known = self.recursive.iter().position(|known| ptr::eq(*known, schema));
        Referent::Definition(known.unwrap_or_else(|| {
            self.recursive.push(schema);
            self.recursive.len() - 1
        }))
    }

    fn kinds(&mut self, parts: &[Subschema<'a>], level: usize) -> Result<Vec<(Type, Kind)>, Unfit> {
        let types = values::common_types(parts)?;
        if let Some(constants) = values::common_constants(parts, &mut self.effort)? {
            return Ok(values::enums(constants, types.as_deref().unwrap_or(&Type::ALL)));
        }
        let mut kinds = Vec::new();
        for of in types.ok_or(Unfit::FreeForm)? {
            let kind = match of {
                Type::Object => self.fields(parts, level)?.map(Kind::Object),
                Type::Array => Some(Kind::Array(self.items(parts, level)?)),
                Type::Null => Some(Kind::Null),
                scalar => Some(Kind::Scalar(scalar)),
            };
            kinds.extend(kind.map(|kind| (of, kind)));
        }
        Ok(kinds)
    }

    fn constraints(
        &mut self,
        parts: &[Subschema<'a>],
        of: Type,
    ) -> Result<Vec<(&'static str, Value)>, Unfit> {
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
    fn fields(&mut self, parts: &[Subschema<'a>], level: usize) -> Result<Option<Vec<Field>>, Unfit> {
        let mut names = Vec::new();
        let mut declared = HashSet::new();
        let mut required = HashSet::new();
        for part in parts {
            if let Some(properties) = part.get("properties") {
                for name in properties.as_object().ok_or(Unfit::Inexpressible)?.keys() {
                    self.effort.spend(2 * name.len() + 1)?;
                    names.extend(declared.insert(name.as_str()).then_some(name));
                }
            }
            for name in part.list("required")?.unwrap_or_default() {
                let name = name.as_str().ok_or(Unfit::Inexpressible)?;
                self.effort.spend(name.len() + 1)?;
                required.insert(name);
            }
        }
        if !required.is_subset(&declared) || takes_undeclared_keys(parts, &declared, level) {
            return Err(Unfit::FreeForm);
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

    fn items(&mut self, parts: &[Subschema<'a>], level: usize) -> Result<Node, Unfit> {
        let rest: Vec<_> = parts.iter().filter_map(|part| Some(part.nested(part.get("items")?))).collect();
        let items = match parts.iter().find(|part| part.get("prefixItems").is_some()) {
            None => self.node(rest, level + 1)?,
            // Neither subset has tuples. Any member's type may stand anywhere, and the order is described.
            Some(tuple) => {
                let members = tuple.list("prefixItems")?.unwrap_or_default();
                let mut places: Vec<_> = members.iter().map(|member| vec![tuple.nested(member)]).collect();
                if tuple
                    .get("maxItems")
                    .and_then(Value::as_u64)
                    .is_none_or(|most| most > members.len() as u64)
                {
                    places.push(tuple.get("items").map(|items| tuple.nested(items)).into_iter().collect());
                }
                let places = places.into_iter().map(|subschemas| self.node(subschemas, level + 1));
                let places = places.collect::<Result<_, _>>()?;
                let mut items = Node::default();
                self.unite(&mut items, places)?;
                items
            }
        };
        if items.variants.is_empty() { Err(Unfit::Inexpressible) } else { Ok(items) }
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
