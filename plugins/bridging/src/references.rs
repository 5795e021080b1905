//! Finds what a `$ref` points at, and names each target as a definition.

use std::collections::{HashMap, HashSet, VecDeque};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::walk::DEFINITIONS;

/// A schema that is referred to.
pub(crate) struct Target<'a> {
    pub(crate) name: String,
    pub(crate) schema: &'a Value,
    /// The schema that its own references start from.
    pub(crate) base: &'a Value,
}

pub(crate) struct References<'a> {
    root: &'a Value,
    /// The schemas that have an id or an anchor, by the reference to them. It is built on first use.
    labelled: Option<HashMap<String, &'a Value>>,
    names: HashMap<*const Value, String>,
    taken: HashSet<String>,
    waiting: VecDeque<Target<'a>>,
}

impl<'a> References<'a> {
    pub(crate) fn new(root: &'a Value) -> Self {
        Self { root, labelled: None, names: HashMap::new(), taken: HashSet::new(), waiting: VecDeque::new() }
    }

    /// The reference to use in place of this one. None if it leads nowhere, or to another document.
    pub(crate) fn rewrite(&mut self, reference: &str, base: &'a Value) -> Option<String> {
        let (schema, base) =
            self.find(reference, base).filter(|(it, _)| it.is_object() || it.is_boolean())?;
        let address = std::ptr::from_ref(schema);
        if !self.names.contains_key(&address) {
            let name = self.unused_name(reference);
            self.names.insert(address, name.clone());
            self.waiting.push_back(Target { name, schema, base });
        }
        Some(format!("{DEFINITIONS}{}", self.names[&address]))
    }

    /// A target that has not been handed out before.
    pub(crate) fn next_target(&mut self) -> Option<Target<'a>> {
        self.waiting.pop_front()
    }

    fn find(&mut self, reference: &str, base: &'a Value) -> Option<(&'a Value, &'a Value)> {
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = if document.is_empty() { base } else { self.labelled(document)? };
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return Some((self.labelled(&format!("#{fragment}"))?, base));
        }
        // Many generators give each part an id, and still write their pointers from the root.
        [base, self.root].into_iter().find_map(|base| Some((base.pointer(&fragment)?, base)))
    }

    fn labelled(&mut self, label: &str) -> Option<&'a Value> {
        self.labelled.get_or_insert_with(|| labels(self.root)).get(label).copied()
    }

    fn unused_name(&mut self, reference: &str) -> String {
        let last = reference.rsplit(['/', '#']).next().filter(|it| !it.is_empty()).unwrap_or("root");
        let plain = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' };
        let mut name: String = last.chars().take(48).map(plain).collect();
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.taken.len());
        }
        name
    }
}

fn labels(root: &Value) -> HashMap<String, &Value> {
    let (mut found, mut waiting) = (HashMap::new(), vec![root]);
    while let Some(value) = waiting.pop() {
        let ids = ["$id", "id"].into_iter().filter_map(|keyword| value[keyword].as_str());
        found.extend(ids.map(|id| (id.trim_end_matches('#').to_owned(), value)));
        found.extend(value["$anchor"].as_str().map(|anchor| (format!("#{anchor}"), value)));
        waiting.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        waiting.extend(crate::walk::list(value));
    }
    found
}
