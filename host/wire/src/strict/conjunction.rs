//! Follows `$ref` and `allOf` to collect every schema that one value must satisfy.

use std::ptr;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::shape::ShapeNode;
use super::{Effort, Obstacle, Result, keywords};
use crate::text::is_blank;

const MAX_PARTS: usize = 32;
const MAX_REFERENCE_CHAIN: usize = 64;
/// About what the smallest schema takes to write out.
const EFFORT_PER_SCHEMA: usize = 32;

/// A schema, and how the reader came to it.
#[derive(Clone)]
pub(super) struct Subschema<'a> {
    pub(super) schema: &'a Value,
    last_hop: Rc<Hop<'a>>,
}

/// A `$ref` that was followed, or the start.
struct Hop<'a> {
    target: &'a Value,
    /// How deep in the input the reader was.
    level: usize,
    length: usize,
    previous: Option<Rc<Hop<'a>>>,
}

impl<'a> Subschema<'a> {
    pub(super) fn start(schema: &'a Value) -> Self {
        Self { schema, last_hop: Rc::new(Hop { target: schema, level: 0, length: 0, previous: None }) }
    }

    /// A schema written inside this one.
    pub(super) fn nested(&self, schema: &'a Value) -> Self {
        Self { schema, last_hop: Rc::clone(&self.last_hop) }
    }

    pub(super) fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.schema.get(keyword)
    }

    pub(super) fn list(&self, keyword: &str) -> Result<Option<&'a [Value]>> {
        self.get(keyword)
            .map(|value| value.as_array().map(Vec::as_slice).ok_or(Obstacle::Inexpressible))
            .transpose()
    }

    fn level_of_earlier_visit(&self, target: &Value) -> Option<usize> {
        let mut hops = std::iter::successors(Some(&*self.last_hop), |hop| hop.previous.as_deref());
        hops.find(|hop| ptr::eq(hop.target, target)).map(|hop| hop.level)
    }

    fn follow(&self, target: &'a Value, level: usize) -> Result<Self> {
        let length = self.last_hop.length + 1;
        if length > MAX_REFERENCE_CHAIN {
            return Err(Obstacle::TooLarge);
        }
        let previous = Some(Rc::clone(&self.last_hop));
        Ok(Self { schema: target, last_hop: Rc::new(Hop { target, level, length, previous }) })
    }
}

/// Everything that applies to one value at once.
#[derive(Clone, Default)]
pub(super) struct Conjunction<'a> {
    /// The schemas that assert something of their own.
    pub(super) parts: Vec<Subschema<'a>>,
    /// The branches of each `anyOf` or `oneOf` that is still undecided, with the schema that holds them.
    pub(super) choices: Vec<(Subschema<'a>, &'a [Value])>,
    /// An enclosing schema that applies again here.
    pub(super) recursion: Option<&'a Value>,
    pub(super) is_impossible: bool,
}

impl<'a> Conjunction<'a> {
    /// Adds `subschemas` and all that they refer to. Returns a node that holds only their annotations.
    pub(super) fn include(
        &mut self,
        mut subschemas: Vec<Subschema<'a>>,
        document: &'a Value,
        level: usize,
        effort: &mut Effort,
    ) -> Result<ShapeNode> {
        let mut node = ShapeNode::default();
        subschemas.reverse();
        while let Some(subschema) = subschemas.pop() {
            effort.spend(EFFORT_PER_SCHEMA)?;
            let schema = match subschema.schema {
                Value::Object(schema) => schema,
                Value::Bool(allows) => {
                    self.is_impossible |= !allows;
                    continue;
                }
                _ => return Err(Obstacle::Inexpressible),
            };
            effort.spend(schema.len())?;
            if schema.contains_key("$dynamicRef") || schema.contains_key("$recursiveRef") {
                return Err(Obstacle::Recursive);
            }
            annotate(&mut node, schema, effort)?;
            for keyword in ["anyOf", "oneOf"] {
                self.choices.extend(subschema.list(keyword)?.map(|branches| (subschema.clone(), branches)));
            }
            let members = subschema.list("allOf")?.unwrap_or_default();
            subschemas.extend(members.iter().rev().map(|member| subschema.nested(member)));
            if let Some(reference) = subschema.get("$ref") {
                let target = resolve(document, reference, effort)?;
                match subschema.level_of_earlier_visit(target) {
                    None => subschemas.push(subschema.follow(target, level)?),
                    // A loop that goes no deeper into the input describes no value.
                    Some(earlier) if earlier == level || self.recursion.is_some() => {
                        return Err(Obstacle::Recursive);
                    }
                    Some(_) => self.recursion = Some(target),
                }
            }
            if schema.keys().any(|keyword| keywords::is_assertion(keyword)) {
                self.parts.push(subschema);
            }
            if self.parts.len() + self.choices.len() > MAX_PARTS {
                return Err(Obstacle::TooLarge);
            }
        }
        Ok(node)
    }
}

fn resolve<'a>(document: &'a Value, reference: &Value, effort: &mut Effort) -> Result<&'a Value> {
    let fragment = reference.as_str().and_then(|uri| uri.strip_prefix('#')).ok_or(Obstacle::Inexpressible)?;
    effort.spend(fragment.len())?;
    document.pointer(&percent_decode_str(fragment).decode_utf8_lossy()).ok_or(Obstacle::Inexpressible)
}

/// Adds the annotations of `schema` to `node`. A field's come before those of its type,
/// so the field's title and default win.
fn annotate(node: &mut ShapeNode, schema: &Map<String, Value>, effort: &mut Effort) -> Result<()> {
    for keyword in ["title", "description", "default", "examples", "deprecated"] {
        let Some(value) = schema.get(keyword) else { continue };
        let json = value.to_string();
        effort.spend(json.len())?;
        let text = value.as_str().filter(|text| !is_blank(text)).map(str::to_owned);
        match keyword {
            "title" => node.title = node.title.take().or(text),
            "description" => text.into_iter().for_each(|text| node.describe(text)),
            "default" => node.default = node.default.take().or_else(|| Some(value.clone())),
            _ => node.describe(format!("{keyword}: {json}")),
        }
    }
    Ok(())
}
