//! Gives the root's properties names that model APIs take, and turns them back for the server.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

const MAX_NAME_BYTES: usize = 64;

/// The server's name for each property that the model knows by another. It is stored as a JSON object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Renames(BTreeMap<String, String>);

impl Renames {
    /// Whether the model and the server use the same names.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name by which the model knows the server's property `original`.
    pub fn shown<'a>(&'a self, original: &'a str) -> &'a str {
        self.0.iter().find(|(_, known)| *known == original).map_or(original, |(name, _)| name)
    }

    /// Turns a model's input into the server's arguments. Both are JSON text, and values are copied as written.
    pub fn restore(&self, input: &str) -> Result<String, String> {
        if self.is_empty() {
            return Ok(input.to_owned());
        }
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(input)
            .map_err(|error| format!("The input must be a JSON object: {error}."))?;
        let mut restored = BTreeMap::new();
        for (name, value) in &fields {
            let original = self.0.get(name).unwrap_or(name);
            if original != name && fields.contains_key(original) {
                return Err(format!("`{name}` and `{original}` are the same field. Give only `{name}`."));
            }
            restored.insert(original, value);
        }
        serde_json::to_string(&restored).map_err(|error| error.to_string())
    }

    /// Renames the properties of `root`, which lists all that it requires.
    pub(crate) fn apply(root: &mut Value) -> Self {
        let Some(Value::Object(properties)) = root.get_mut("properties") else { return Self::default() };
        if properties.keys().all(|name| is_valid(name)) {
            return Self::default();
        }
        let mut taken: HashSet<String> = properties.keys().cloned().collect();
        let (mut new_names, mut repeats) = (HashMap::new(), 1);
        for (name, schema) in std::mem::take(properties) {
            if is_valid(&name) {
                properties.insert(name, schema);
                continue;
            }
            let stem = valid_name(&name);
            let mut new_name = stem.clone();
            while !taken.insert(new_name.clone()) {
                repeats += 1;
                let suffix = format!("_{repeats}");
                new_name = format!("{stem:.0$}{suffix}", MAX_NAME_BYTES - suffix.len());
            }
            properties.insert(new_name.clone(), schema);
            new_names.insert(name, new_name);
        }
        for name in root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(new_name) = name.as_str().and_then(|name| new_names.get(name)) {
                *name = new_name.as_str().into();
            }
        }
        Self(new_names.into_iter().map(|(name, new_name)| (new_name, name)).collect())
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

fn is_valid(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed)
}

fn valid_name(name: &str) -> String {
    let words: Vec<_> = name.split(|it| !is_allowed(it)).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "field".into() } else { format!("{:.MAX_NAME_BYTES$}", words.join("_")) }
}
