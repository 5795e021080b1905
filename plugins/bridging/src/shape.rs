//! An object as several schemas describe it together.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::keywords;
use crate::walk::{Object, list};

/// The most different schemas for one field. With more, the field takes any value.
const MAX_CHOICES: usize = 64;

/// What a field must satisfy.
#[derive(Clone, PartialEq)]
pub(crate) enum Rule<'a> {
    Schema(&'a Value),
    /// All the rules of any one list.
    Either(Rc<[Vec<Rule<'a>>]>),
    /// Any value. The schema only lends its description.
    Described(&'a Value),
}

/// An object, as the schemas met so far describe it.
#[derive(Clone, Default)]
pub(crate) struct Shape<'a> {
    pub(crate) names: Vec<&'a str>,
    pub(crate) fields: HashMap<&'a str, Vec<Rule<'a>>>,
    pub(crate) required: Vec<&'a str>,
    pub(crate) has_properties: bool,
    /// Its `additionalProperties`.
    pub(crate) others: Option<&'a Value>,
    pub(crate) description: Option<&'a str>,
}

impl<'a> Shape<'a> {
    pub(crate) fn add(&mut self, name: &'a str, rule: Rule<'a>) {
        let rules = self.fields.entry(name).or_insert_with(|| {
            self.names.push(name);
            Vec::new()
        });
        if rules.len() < MAX_CHOICES && !rules.contains(&rule) {
            rules.push(rule);
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.others.map_or(!self.has_properties, |others| others != false)
    }

    pub(crate) fn into_keywords(self) -> Object {
        let mut properties: Object =
            self.names.iter().map(|&it| (it.into(), all_of(&self.fields[it]))).collect();
        for name in &self.required {
            properties.entry(*name).or_insert(json!({}));
        }
        let mut schema = Object::from_iter([("properties".to_owned(), properties.into())]);
        schema.extend(keywords::names(self.required.iter().copied()).map(|names| ("required".into(), names)));
        let others = self.others.cloned().or(self.is_open().then_some(true.into()));
        schema.extend(others.map(|others| ("additionalProperties".into(), others)));
        schema
    }
}

/// The names of the fields that any of `choices` has, each once.
pub(crate) fn field_names<'a>(choices: &[Shape<'a>]) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    choices.iter().flat_map(|choice| &choice.names).copied().filter(|name| seen.insert(*name)).collect()
}

/// The rules for a field that must satisfy one of `options`, of which there is at least one.
pub(crate) fn either<'a>(options: &[&Vec<Rule<'a>>], takes_any: bool) -> Vec<Rule<'a>> {
    if takes_any {
        let lend =
            |rule: &Rule<'a>| if let Rule::Schema(it) = rule { Some(Rule::Described(it)) } else { None };
        return options[0].iter().filter_map(lend).collect();
    }
    let mut common = options[0].clone();
    common.retain(|rule| options.iter().all(|rules| rules.contains(rule)));
    let mut rests = Vec::new();
    for rules in options {
        let rest: Vec<_> = rules.iter().filter(|rule| !common.contains(rule)).cloned().collect();
        if rest.is_empty() || rests.len() == MAX_CHOICES {
            return common;
        }
        if !rests.contains(&rest) {
            rests.push(rest);
        }
    }
    common.push(Rule::Either(rests.into()));
    common
}

fn all_of(rules: &[Rule<'_>]) -> Value {
    let schema = |rule: &Rule<'_>| match rule {
        Rule::Schema(schema) => Some((*schema).clone()),
        Rule::Either(options) => {
            Some(json!({"anyOf": options.iter().map(|it| all_of(it)).collect::<Value>()}))
        }
        Rule::Described(_) => None,
    };
    let mut schemas: Vec<Value> = rules.iter().filter_map(schema).collect();
    match (schemas.len(), rules) {
        (1, _) => schemas.remove(0),
        (0, [Rule::Described(schema), ..]) if schema["description"].is_string() => {
            json!({"description": schema["description"]})
        }
        (0, _) => json!({}),
        _ => json!({"allOf": schemas}),
    }
}

/// Tells the model what sets each of `choices` apart from `base`.
pub(crate) fn note(base: &Shape<'_>, choices: &[Shape<'_>]) -> Option<String> {
    let line = |choice: &Shape<'_>| {
        let required: HashSet<_> =
            choice.required[base.required.len().min(choice.required.len())..].iter().collect();
        let field = |name: &&str| {
            let tag = choice.fields[name].iter().find_map(|rule| match rule {
                Rule::Schema(schema) => schema.get("const").or(match list(&schema["enum"]) {
                    [only] => Some(only),
                    _ => None,
                }),
                _ => None,
            });
            match tag {
                Some(tag) => Some(format!("{name} = {tag}")),
                None if required.contains(name) => Some((*name).to_owned()),
                None => (!base.fields.contains_key(name)).then(|| format!("{name} (optional)")),
            }
        };
        let unlisted = choice.required.iter().filter(|name| !choice.fields.contains_key(*name));
        let fields = choice.names.iter().filter_map(field).chain(unlisted.map(|name| (*name).to_owned()));
        fields.take(40).collect::<Vec<_>>().join(", ")
    };
    let lines: Vec<_> = choices.iter().take(MAX_CHOICES).map(line).collect();
    let item = |line: &String| format!("\n- {}", if line.is_empty() { "no further field" } else { line });
    let has_news = lines.iter().any(|line| !line.is_empty());
    has_news
        .then(|| format!("Give one of these sets of fields:{}", lines.iter().map(item).collect::<String>()))
}
