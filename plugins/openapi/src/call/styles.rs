//! Writes a value in one of OpenAPI's styles, so that it cannot leave its own place in the request.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_bridging::shorten;
use toolcell_sdk::{Error, Result};

use crate::binding::{Location, Parameter, Style};
use crate::json::Json;

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Few servers decode a cookie, so only what could end it is encoded.
const IN_COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b',').add(b';').add(b'\\').add(b'%');
const MAX_DEPTH: usize = 16;

/// The names that the key of an object must not take, as servers compare them.
pub(super) struct Names {
    declared: HashSet<String>,
    /// Each key that an object has written as a name of its own, and that object's name.
    claimed: RefCell<HashMap<String, String>>,
}

impl Names {
    pub(super) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        // Several frameworks let `_method` replace the request's method.
        let declared = names.flat_map(|name| [name, stem(name)]).chain(["_method"]).map(fold).collect();
        Self { declared, claimed: RefCell::default() }
    }

    /// False if an object other than `own` has written `key`.
    fn claim(&self, key: &str, own: &str) -> bool {
        self.claimed.borrow_mut().entry(fold(key)).or_insert_with(|| own.to_owned()) == own
    }

    /// Whether a server could read `key` as one of the names, or as a field of one, other than `own`.
    pub(super) fn is_taken(&self, key: &str, own: &str) -> bool {
        let is_own = |name: &String| [own, stem(own)].into_iter().any(|own| fold(own) == *name);
        [key, stem(key)].into_iter().map(fold).any(|name| self.declared.contains(&name) && !is_own(&name))
    }
}

/// The name of the outermost field in a key such as `filter[size]` or `filter.size`.
fn stem(key: &str) -> &str {
    key.trim_start_matches('[').split(['[', ']', '.']).next().unwrap_or_default()
}

/// Some servers ignore case, and PHP reads a space or a dot as `_`.
fn fold(name: &str) -> String {
    name.trim().trim_end_matches("[]").to_lowercase().replace([' ', '.'], "_")
}

pub(super) struct Writer<'a> {
    pub(super) name: &'a str,
    pub(super) location: Location,
    pub(super) style: Option<Style>,
    pub(super) explode: Option<bool>,
    pub(super) others: &'a Names,
}

impl<'a> Writer<'a> {
    pub(super) fn for_parameter(parameter: &'a Parameter, others: &'a Names) -> Self {
        let Parameter { ref name, location, style, explode, .. } = *parameter;
        Self { name, location, style, explode, others }
    }

    /// The `name=value` pairs of a query, a form or a cookie header.
    pub(super) fn pairs(&self, value: Json<'_>) -> Result<Vec<String>> {
        let name = if self.location == Location::Cookie { self.name.to_owned() } else { encode(self.name) };
        let pair = |value: String| format!("{name}={value}");
        let mut pairs = Vec::new();
        match self.style {
            Some(Style::Json) => pairs.push(pair(self.encode(value.raw()))),
            Some(Style::DeepObject) => self.deep(self.name, value, 0, &mut pairs)?,
            _ if !self.explode.unwrap_or(matches!(self.style, None | Some(Style::Form))) => {
                let (plain, separator) = match self.style {
                    Some(Style::SpaceDelimited) => (Some(' '), "%20"),
                    Some(Style::PipeDelimited) => (Some('|'), "%7C"),
                    _ => (None, ","),
                };
                // These two separators are sent encoded, so an item cannot hold one.
                if let Some(plain) = plain.filter(|it| value.items().any(|item| item.text().contains(*it))) {
                    return Err(
                        self.wrong(&format!("has an item with {plain:?} in it, which separates the items"))
                    );
                }
                pairs.push(pair(self.words(value).join(separator)));
            }
            _ if value.is_object() => pairs = self.assignments(value)?,
            _ => pairs.extend(self.words(value).into_iter().map(pair)),
        }
        Ok(pairs)
    }

    /// A value within a segment of the path, or within a header.
    pub(super) fn inline(&self, value: Json<'_>) -> Result<String> {
        let explodes = self.explode == Some(true);
        let is_assignments = explodes && value.is_object();
        let words = if is_assignments { self.assignments(value)? } else { self.words(value) };
        let name = encode(self.name);
        Ok(match self.style {
            Some(Style::Json) => self.encode(value.raw()),
            Some(Style::Label) => format!(".{}", words.join(if explodes { "." } else { "," })),
            Some(Style::Matrix) if is_assignments => format!(";{}", words.join(";")),
            Some(Style::Matrix) if explodes => words.iter().map(|word| format!(";{name}={word}")).collect(),
            Some(Style::Matrix) => format!(";{name}={}", words.join(",")),
            _ => words.join(","),
        })
    }

    pub(super) fn header(&self, value: Json<'_>) -> Result<String> {
        let text = self.inline(value)?;
        let is_list = self.style != Some(Style::Json) && (value.is_array() || value.is_object());
        if is_list && self.words(value).iter().any(|word| word.contains(',')) {
            return Err(self.wrong("has an item with ',' in it, which separates the items"));
        }
        if text.contains(char::is_control) {
            return Err(
                self.wrong("is sent as a header, which cannot hold a line break or a control character")
            );
        }
        Ok(text)
    }

    /// A scalar, the items of an array, or the keys and values of an object. Whatever is nested deeper is JSON.
    fn words(&self, value: Json<'_>) -> Vec<String> {
        let fields = present_fields(value).flat_map(|(key, field)| [key.to_owned(), field.text()]);
        let scalar = (!value.is_array() && !value.is_object()).then(|| value.text());
        let items = value.items().filter_map(Json::present).map(Json::text);
        fields.chain(items).chain(scalar).map(|word| self.encode(&word)).collect()
    }

    /// An object's fields as `key=value`.
    fn assignments(&self, object: Json<'_>) -> Result<Vec<String>> {
        let mut pairs = Vec::new();
        for (key, field) in present_fields(object) {
            let is_claimed = || self.location == Location::Query && !self.others.claim(key, self.name);
            if self.location != Location::Header && (self.others.is_taken(key, self.name) || is_claimed()) {
                return Err(self.taken(key));
            }
            let key = if self.location == Location::Header { key.to_owned() } else { encode(key) };
            let values = if field.is_array() { self.words(field) } else { vec![self.encode(&field.text())] };
            pairs.extend(values.iter().map(|value| format!("{key}={value}")));
        }
        Ok(pairs)
    }

    fn deep(&self, name: &str, value: Json<'_>, depth: usize, pairs: &mut Vec<String>) -> Result<()> {
        if depth > MAX_DEPTH || name.len() > 1024 {
            return Err(self.wrong("is nested too deeply, or has a key that is too long"));
        }
        if self.others.is_taken(name, self.name) {
            return Err(self.taken(name));
        }
        for (key, field) in present_fields(value) {
            if key.contains(['[', ']']) {
                return Err(self.wrong("has a key with a square bracket, which cannot be sent"));
            }
            self.deep(&format!("{name}[{key}]"), field, depth + 1, pairs)?;
        }
        for (position, item) in value.items().filter_map(Json::present).enumerate() {
            self.deep(&format!("{name}[{position}]"), item, depth + 1, pairs)?;
        }
        if !value.is_object() && !value.is_array() {
            pairs.push(format!("{}={}", encode(name), encode(&value.text())));
        }
        Ok(())
    }

    fn encode(&self, text: &str) -> String {
        match self.location {
            Location::Path | Location::Query => encode(text),
            Location::Cookie => utf8_percent_encode(text, IN_COOKIE).to_string(),
            Location::Header => text.to_owned(),
        }
    }

    fn taken(&self, key: &str) -> Error {
        self.wrong(&format!("would set `{}`, which is another parameter", shorten(key, 100)))
    }

    pub(super) fn wrong(&self, problem: &str) -> Error {
        Error::invalid_input(format!("`{}` {problem}. Change it.", self.name))
    }
}

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_URL).to_string()
}

fn present_fields(object: Json<'_>) -> impl Iterator<Item = (&str, Json<'_>)> {
    object.entries().filter(|(_, field)| field.present().is_some())
}
