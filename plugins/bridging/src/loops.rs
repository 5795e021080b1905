//! Drops the references that loop without reaching a part of the value, or that multiply beyond what the host checks.

use std::collections::HashMap;

use serde_json::Value;

use crate::walk::{IN_PLACE, Object, allow_other_fields, children, referred};

/// The host allows 10,000 steps for the schemas of one value: one for each schema, and one for each keyword.
const MAX_STEPS: usize = 8000;
const MAX_CHAIN: usize = 48;
/// The most that the condition of a `not` and of an `if` can add.
const CONDITION_STEPS: usize = 10;

/// What it takes to visit all the schemas that apply to one value.
#[derive(Clone, Copy)]
struct Weight {
    steps: usize,
    chain: usize,
}

pub(crate) fn cut(root: &mut Value, definitions: &mut Object) {
    let names: Vec<String> = definitions.keys().cloned().collect();
    let mut scale = Scale { definitions, weights: HashMap::new() };
    for name in &names {
        scale.definition(name, 0);
    }
    scale.weigh(root, 0);
    scale.weigh_parts(root);
    for name in &names {
        let mut schema = scale.definitions[name].take();
        scale.weigh_parts(&mut schema);
        scale.definitions[name] = schema;
    }
}

struct Scale<'a> {
    definitions: &'a mut Object,
    /// None while a definition is being weighed, so that a loop shows.
    weights: HashMap<String, Option<Weight>>,
}

impl Scale<'_> {
    fn definition(&mut self, name: &str, chain: usize) -> Option<Weight> {
        if let Some(weight) = self.weights.get(name) {
            return *weight;
        }
        let mut schema = self.definitions.get_mut(name).filter(|_| chain < MAX_CHAIN)?.take();
        self.weights.insert(name.to_owned(), None);
        let weight = self.weigh(&mut schema, chain + 1);
        self.definitions[name] = schema;
        self.weights.insert(name.to_owned(), Some(weight));
        Some(weight)
    }

    fn weigh(&mut self, schema: &mut Value, chain: usize) -> Weight {
        let target = referred(schema).map(|name| self.definition(name, chain));
        let members = children(schema).into_iter().filter(|child| child.is_in_place);
        let mut below: Vec<_> = members.map(|child| self.weigh(child.schema, chain + 1)).collect();
        below.extend(target.flatten());
        let Value::Object(schema) = schema else { return Weight { steps: 1, chain: 1 } };
        if matches!(target, Some(None)) {
            schema.shift_remove("$ref");
            allow_other_fields(schema);
        }
        let conditions = ["not", "if"].into_iter().filter(|keyword| schema.contains_key(*keyword)).count();
        let own = 1 + schema.len() + conditions * CONDITION_STEPS;
        let weight = Weight {
            steps: below.iter().fold(own, |sum, weight| sum.saturating_add(weight.steps)),
            chain: 1 + below.iter().map(|weight| weight.chain).max().unwrap_or(0),
        };
        if weight.steps <= MAX_STEPS && weight.chain <= MAX_CHAIN {
            return weight;
        }
        schema.retain(|keyword, _| !IN_PLACE.contains(&keyword.as_str()));
        allow_other_fields(schema);
        Weight { steps: own, chain: 1 }
    }

    /// Weighs the schemas of fields and items, at any depth.
    fn weigh_parts(&mut self, schema: &mut Value) {
        for child in children(schema) {
            if !child.is_in_place {
                self.weigh(child.schema, 0);
            }
            self.weigh_parts(child.schema);
        }
    }
}
