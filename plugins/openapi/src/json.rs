//! JSON that is parsed one level at a time, on demand. What is never asked for costs no memory, and numbers stay
//! as they were written.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toolcell_sdk::http::parse_json;

/// Each level reads its text again, so the depth must be bounded.
const MAX_POINTER_STEPS: usize = 32;

/// Owns what has been parsed of a value.
pub(crate) struct Tree<'a> {
    text: &'a str,
    children: OnceCell<Box<Children<'a>>>,
}

#[derive(Default)]
struct Children<'a> {
    /// The items of an array have empty names.
    list: Vec<(String, Tree<'a>)>,
    positions: BTreeMap<String, usize>,
}

impl<'a> Tree<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        let text = text.trim_ascii_end();
        if !text.starts_with('{') {
            return serde_json::from_str(text).map(Self::of);
        }
        // Listing the fields checks the syntax too, which saves one pass over a large document.
        let mut parser = serde_json::Deserializer::from_str(text);
        let children = parser.deserialize_map(Children::default())?;
        parser.end()?;
        Ok(Self { text, children: Box::new(children).into() })
    }

    fn of(raw: &'a RawValue) -> Self {
        Self { text: raw.get(), children: OnceCell::new() }
    }

    pub(crate) fn root(&'a self) -> Json<'a> {
        Json(Some(self))
    }

    fn children(&self) -> &Children<'a> {
        self.children.get_or_init(|| {
            let children = if self.text.starts_with('{') {
                serde_json::Deserializer::from_str(self.text).deserialize_map(Children::default())
            } else {
                serde_json::from_str(self.text).map(|items: Vec<&RawValue>| Children {
                    list: items.into_iter().map(|item| (String::new(), Self::of(item))).collect(),
                    ..Children::default()
                })
            };
            Box::new(children.unwrap_or_default())
        })
    }
}

impl<'a> Visitor<'a> for Children<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            let at = *self.positions.entry(name.clone()).or_insert(self.list.len());
            match self.list.get_mut(at) {
                Some((_, earlier)) => *earlier = Tree::of(value),
                None => self.list.push((name, Tree::of(value))),
            }
        }
        Ok(self)
    }
}

/// A value in a [`Tree`], or the lack of one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Json<'a>(Option<&'a Tree<'a>>);

impl<'a> Json<'a> {
    /// Its JSON text. A missing value reads as `null`.
    pub(crate) fn raw(self) -> &'a str {
        self.0.map_or("null", |tree| tree.text)
    }

    /// None if it is missing or null.
    pub(crate) fn present(self) -> Option<Self> {
        (self.raw() != "null").then_some(self)
    }

    pub(crate) fn is_true(self) -> bool {
        self.raw() == "true"
    }

    pub(crate) fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    pub(crate) fn is_array(self) -> bool {
        self.raw().starts_with('[')
    }

    pub(crate) fn read<T: DeserializeOwned>(self) -> Option<T> {
        parse_json(self.raw().as_bytes()).ok()
    }

    /// A string's content, or the JSON of any other value. Null gives an empty text.
    pub(crate) fn text(self) -> String {
        match self.raw() {
            "null" => String::new(),
            raw if raw.starts_with('"') => self.read().unwrap_or_default(),
            raw => raw.to_owned(),
        }
    }

    pub(crate) fn get(self, name: &str) -> Self {
        let children = self.0.filter(|_| self.is_object()).map(Tree::children);
        Self(children.and_then(|children| Some(&children.list[*children.positions.get(name)?].1)))
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.children(self.is_object()).iter().map(|(name, tree)| (name.as_str(), tree.root()))
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        self.children(self.is_array()).iter().map(|(_, tree)| tree.root())
    }

    /// What a reference such as `#/components/schemas/Pet` points at.
    pub(crate) fn follow(self, reference: &str) -> Option<Self> {
        let pointer = percent_decode_str(reference.strip_prefix("#/")?).decode_utf8().ok()?;
        let mut steps = pointer.split('/');
        let target = steps.by_ref().take(MAX_POINTER_STEPS).try_fold(self, |value, step| {
            if value.is_array() {
                return Some(value.children(true).get(step.parse::<usize>().ok()?)?.1.root());
            }
            value.get(&step.replace("~1", "/").replace("~0", "~")).present()
        });
        target.filter(|_| steps.next().is_none())
    }

    fn children(self, is_wanted: bool) -> &'a [(String, Tree<'a>)] {
        self.0.filter(|_| is_wanted).map_or(&[], |tree| &tree.children().list)
    }
}

/// Writes `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
