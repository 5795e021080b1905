//! JSON that stays the text that it came as, with an index of where each value is.
//!
//! A history is mostly long strings that only pass through, so nothing is copied or decoded until it is asked for.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use serde::de::{Error as _, IgnoredAny};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::scan::{Inputs, Scan};
use super::{Draft, JsonError, MAX_VALUES, without_mark};

/// Up to this many keys, comparing each pair is faster than sorting.
const MAX_COMPARED_KEYS: usize = 12;

static NULL: LazyLock<Json> = LazyLock::new(|| Json::of_valid("null".to_owned()));

struct Document {
    text: String,
    /// Every key and value, in the order of the text.
    spans: Vec<Span>,
    /// The text of each string that has an escape.
    decoded: Vec<OnceLock<Box<str>>>,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    /// The span after this one and all that it holds.
    next: u32,
    /// For a string with an escape, its place in `decoded`, plus one.
    escaped: u32,
}

/// A JSON value and its text. A clone, or a part of it, shares that text.
#[derive(Clone)]
pub struct Json {
    document: Arc<Document>,
    at: u32,
}

/// A borrowed [`Json`]. Whatever is missing or of another type reads as null or empty.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Arc<Document>,
    at: u32,
}

impl Json {
    /// Reads `text` within the limits of [`parse_json`](crate::parse_json).
    ///
    /// If an object has a key twice, only the last stays, so that no later reader can take the other.
    pub fn parse(text: &[u8]) -> Result<Self, JsonError> {
        let text = Scan::new(without_mark(text), Inputs::Nowhere).run(MAX_VALUES)?.into_owned();
        // The parser says where text that is not UTF-8 goes wrong.
        let text = String::from_utf8(text)
            .or_else(|error| serde_json::from_slice::<Value>(error.as_bytes()).map(|it| it.to_string()))?;
        serde_json::from_str::<IgnoredAny>(&text)?;
        let json = Self::of_valid(text);
        Ok(if json.has_key_twice() { Self::from(&json.node().to_value()) } else { json })
    }

    pub(super) fn of_valid(text: String) -> Self {
        let (spans, escaped) = index(text.as_bytes());
        let decoded = (0..escaped).map(|_| OnceLock::new()).collect();
        Self { document: Arc::new(Document { text, spans, decoded }), at: 0 }
    }

    /// The value, to read.
    #[inline]
    pub fn node(&self) -> Node<'_> {
        Node { document: &self.document, at: self.at }
    }

    fn has_key_twice(&self) -> bool {
        let mut keys = Vec::new();
        let nodes = (0..self.document.spans.len() as u32).map(|at| Node { document: &self.document, at });
        nodes.filter(|node| node.is_object()).any(|object| {
            keys.clear();
            keys.extend(object.fields().map(|(key, _)| key));
            if keys.len() <= MAX_COMPARED_KEYS {
                return (1..keys.len()).any(|at| keys[..at].contains(&keys[at]));
            }
            keys.sort_unstable();
            keys.windows(2).any(|pair| pair[0] == pair[1])
        })
    }
}

/// The spans of well-formed `text`, and how many of its strings have an escape.
fn index(text: &[u8]) -> (Vec<Span>, u32) {
    let (mut spans, mut open) = (Vec::<Span>::with_capacity(16 + text.len() / 128), Vec::new());
    let (mut at, mut escaped) = (0, 0);
    while let Some(&byte) = text.get(at) {
        let mut span = Span { start: at as u32, end: 0, next: spans.len() as u32 + 1, escaped: 0 };
        at += 1;
        match byte {
            b'{' | b'[' => open.push(spans.len()),
            b'}' | b']' => {
                let next = spans.len() as u32;
                if let Some(closed) = open.pop().map(|opened| &mut spans[opened]) {
                    (closed.end, closed.next) = (at as u32, next);
                }
                continue;
            }
            b'"' => {
                while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
                    at += found + 1;
                    if text[at - 1] == b'"' {
                        break;
                    }
                    (at, span.escaped) = (at + 1, escaped + 1);
                }
                escaped = escaped.max(span.escaped);
            }
            b',' | b':' | ..=b' ' => continue,
            _ => at += text[at..].iter().take_while(|it| !matches!(it, b',' | b'}' | b']' | ..=b' ')).count(),
        }
        spans.push(Span { end: at as u32, ..span });
    }
    (spans, escaped)
}

impl<'a> Node<'a> {
    #[inline]
    fn span(self) -> Span {
        self.document.spans[self.at as usize]
    }

    #[inline]
    fn first_byte(self) -> u8 {
        self.document.text.as_bytes()[self.span().start as usize]
    }

    /// Its JSON text, as it came.
    #[inline]
    pub fn raw(self) -> &'a str {
        let Span { start, end, .. } = self.span();
        &self.document.text[start as usize..end as usize]
    }

    /// Whether it is null or missing.
    #[inline]
    pub fn is_null(self) -> bool {
        self.first_byte() == b'n'
    }

    /// Whether it is an object.
    #[inline]
    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    /// Whether it is an array.
    #[inline]
    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    /// Whether it is a string.
    #[inline]
    pub fn is_string(self) -> bool {
        self.first_byte() == b'"'
    }

    /// None unless it is `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        matches!(self.first_byte(), b't' | b'f').then(|| self.first_byte() == b't')
    }

    /// A number's digits.
    pub fn as_number(self) -> Option<&'a str> {
        matches!(self.first_byte(), b'-' | b'0'..=b'9').then(|| self.raw())
    }

    /// The nearest float to a number.
    pub fn as_f64(self) -> Option<f64> {
        self.as_number()?.parse().ok()
    }

    /// A string's text.
    pub fn as_str(self) -> Option<&'a str> {
        let raw = Some(self.raw()).filter(|_| self.is_string())?;
        let Some(place) = self.span().escaped.checked_sub(1) else { return raw.get(1..raw.len() - 1) };
        Some(
            self.document.decoded[place as usize]
                .get_or_init(|| serde_json::from_str(raw).unwrap_or_default()),
        )
    }

    /// A string's text, or else an empty one.
    #[inline]
    pub fn text(self) -> &'a str {
        self.as_str().unwrap_or_default()
    }

    /// Itself, unless it is null.
    #[inline]
    pub fn non_null(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    fn children(self, opening: u8) -> impl Iterator<Item = Self> + Clone + use<'a> {
        let end = if self.first_byte() == opening { self.span().next } else { 0 };
        let within = move |at| (at < end).then_some(Self { at, ..self });
        std::iter::successors(within(self.at + 1), move |child| within(child.span().next))
    }

    /// An array's elements.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        self.children(b'[')
    }

    /// An object's keys and values, in order.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let mut children = self.children(b'{');
        std::iter::from_fn(move || Some((children.next()?.text(), children.next()?)))
    }

    /// An object's value at `key`.
    #[inline]
    pub fn field(self, key: &str) -> Self {
        let Document { text, spans, .. } = &**self.document;
        let (mut at, end) = (self.at + 1, if self.is_object() { self.span().next } else { 0 });
        while at < end {
            let name = spans[at as usize];
            let is_it = match name.escaped {
                0 => text.as_bytes()[name.start as usize + 1..name.end as usize - 1] == *key.as_bytes(),
                _ => Self { at, ..self } == key,
            };
            if is_it {
                return Self { at: at + 1, ..self };
            }
            at = spans[at as usize + 1].next;
        }
        Self::default()
    }

    /// A handle that shares the text.
    pub fn to_json(self) -> Json {
        Json { document: Arc::clone(self.document), at: self.at }
    }

    /// A parsed copy, to change.
    pub fn to_value(self) -> Value {
        serde_json::from_str(self.raw()).unwrap_or_default()
    }
}

impl Default for Node<'_> {
    fn default() -> Self {
        NULL.node()
    }
}

impl Default for Json {
    fn default() -> Self {
        NULL.clone()
    }
}

impl PartialEq<&str> for Node<'_> {
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == Some(text)
    }
}

impl PartialEq<bool> for Node<'_> {
    fn eq(&self, flag: &bool) -> bool {
        self.as_bool() == Some(*flag)
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        Self::of_valid(value.to_string())
    }
}

impl From<Draft<'_>> for Json {
    fn from(draft: Draft<'_>) -> Self {
        Self::of_valid(draft.to_text())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node().fmt(f)
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.node().raw()).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?);
        u32::try_from(text.len()).map_err(D::Error::custom)?;
        Ok(Self::of_valid(text.into()))
    }
}

/// A string that is written as it came, unless it had to be made or changed.
#[derive(Clone, Debug)]
pub enum Text<'a> {
    /// A JSON string.
    Kept(Node<'a>),
    /// Plain text.
    Made(Cow<'a, str>),
}

impl<'a> Text<'a> {
    /// The text, if it is the one that came.
    pub fn kept(&self) -> Option<&'a str> {
        if let Self::Kept(node) = self { Some(node.text()) } else { None }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Kept(node) => node.text(),
            Self::Made(text) => text,
        }
    }

    /// Whether it is empty or only white space.
    pub fn is_blank(&self) -> bool {
        // Most texts begin with a visible character, and so need not be decoded.
        let is_visible = |node: &Node<'_>| {
            node.raw().as_bytes().get(1).is_some_and(|it| it.is_ascii_graphic() && !b"\"\\".contains(it))
        };
        !matches!(self, Self::Kept(node) if node.is_string() && is_visible(node))
            && self.as_str().trim().is_empty()
    }

    /// `texts` with `between` between them.
    pub(crate) fn join(texts: impl IntoIterator<Item = Self>, between: &str) -> Self {
        let mut texts = Vec::from_iter(texts);
        match texts.pop() {
            Some(only) if texts.is_empty() => only,
            last => Vec::from_iter(texts.iter().chain(&last).map(Self::as_str)).join(between).into(),
        }
    }
}

impl<'a> From<Node<'a>> for Text<'a> {
    fn from(node: Node<'a>) -> Self {
        if node.is_string() { Self::Kept(node) } else { "".into() }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::Made(text.into())
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self::Made(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rebuilt(node: Node<'_>) -> Value {
        match node.first_byte() {
            b'{' => node.fields().map(|(key, value)| (key, rebuilt(value))).collect(),
            b'[' => node.items().map(rebuilt).collect(),
            b'"' => node.text().into(),
            _ => serde_json::from_str(node.raw()).unwrap(),
        }
    }

    #[test]
    fn the_index_agrees_with_the_parser() {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ",",
            " ",
            "\n",
            "-1.50e3",
            "true",
            "null",
            r#""a":"#,
            r#""\u0061":"#,
            r#""b" : "#,
            r#""""#,
            r#""é\\""#,
            r#""\"]""#,
            r#""\ud83d""#,
        ];
        let (mut random, mut valid) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..200_000 {
            let inside: String =
                (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = if random.bool() { format!(" {{{inside}}}") } else { format!("[{inside}] ") };
            let (ours, theirs) = (Json::parse(text.as_bytes()).ok(), crate::parse_json(text.as_bytes()).ok());
            valid += usize::from(ours.is_some() && inside.len() > 12);
            assert_eq!(ours.map(|json| rebuilt(json.node())), theirs, "{text}");
        }
        assert!(valid > 300, "{valid}");
    }

    #[test]
    fn text_is_kept_unless_a_key_is_given_twice() {
        let kept = r#"{"a": [ 1.0, "\u00e9\/" ]}"#;
        assert_eq!(Json::parse(kept.as_bytes()).unwrap().node().raw(), kept);
        let many: String = (0..20).map(|at| format!(r#""k{at}":0,"#)).collect();
        for others in ["", &many] {
            let twice = format!(r#"[{{"id":"theirs",{others}"\u0069d":"mine"}}]"#);
            assert!(!Json::parse(twice.as_bytes()).unwrap().node().raw().contains("theirs"));
        }
    }
}
