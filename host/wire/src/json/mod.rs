//! Reads JSON from clients, models and guests, within limits that keep it small in memory.
//!
//! Numbers keep their digits. Half a surrogate pair, which JavaScript writes for a cut string, becomes U+FFFD.
//!
//! A call's input is never changed in that way, and never loses a repeated key. If it is [`Unclear`], it is
//! kept as a string that holds its text. No tool takes a string, so that call alone fails, and says why.

mod document;
mod draft;
mod loose;
mod scan;
mod tree;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

pub use self::document::{Json, Node, Text};
pub(crate) use self::draft::{Draft, draft};
pub(crate) use self::loose::{Loose, fields};
use self::scan::{HighHalf, Inputs, Scan};
pub(crate) use self::tree::Tree;

const MAX_DEPTH: usize = 100;

/// Values are counted because a parsed one takes about 70 bytes however short its text is.
const MAX_VALUES: usize = 1_000_000;

/// Holds the text of an unclear input on its way through the MCP library, which takes only an object.
const UNCLEAR_KEY: &str = "toolcell/unclear";

/// Why some text could not be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "a variant without a comment has a message that says it")]
pub enum JsonError {
    /// The text is not JSON. The parser's messages give a position and do not quote the input.
    #[error("{0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it holds more than {0} values")]
    TooManyValues(usize),
    /// The text is well formed, but a parser would change its meaning.
    #[error("{0}")]
    Unclear(Unclear),
}

/// Why well-formed JSON cannot be given to a tool as it was sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "a variant without a comment has a message that says it")]
pub enum Unclear {
    #[error("the key {0:?} is given twice; give it once")]
    KeyTwice(String),
    #[error(
        "a string has \\u{0:04x}, which is half of a surrogate pair; send the whole character or none of it"
    )]
    HalfCharacter(u32),
    /// A key that the parser would take as an instruction.
    #[error("a key starts with `$serde_json::private::`, which is reserved; use another")]
    ReservedKey,
    /// See [`Decimal::is_in_range`](crate::Decimal::is_in_range).
    #[error("a number is beyond ±1.8e308, or would take over 1000 digits to write out; send a shorter one")]
    NumberOutOfRange,
}

/// Parses `text` that holds no call to be run. It may start with a byte-order mark.
pub fn parse_json(text: &[u8]) -> Result<Value, JsonError> {
    parse(Scan::new(without_mark(text), Inputs::Nowhere))
}

/// Parses a model's turn. An unclear input becomes a string, which [`read_turn`](crate::read_turn) explains.
pub fn parse_turn(text: &[u8]) -> Result<Value, JsonError> {
    parse(Scan::new(without_mark(text), Inputs::InTurn))
}

/// Parses a model's turn as [`parse_turn`] does, and gives it to `read` without copying its text.
pub(crate) fn with_turn<T>(text: &[u8], read: impl FnOnce(Tree<'_>) -> T) -> Result<T, JsonError> {
    let text = Scan::new(without_mark(text), Inputs::InTurn).run(MAX_VALUES)?;
    Ok(read(serde_json::from_slice(&text)?))
}

/// Parses the input of one call, and fails if it is unclear.
pub fn parse_exact(text: &[u8]) -> Result<Value, JsonError> {
    let text = without_mark(text);
    let mut scan = Scan::new(text, Inputs::Whole);
    scan.run(MAX_VALUES)?;
    let Some(unclear) = scan.unclear else { return Ok(serde_json::from_slice(text)?) };
    // Skipping a value checks its syntax and nothing else.
    serde_json::from_slice::<serde::de::IgnoredAny>(text)?;
    Err(JsonError::Unclear(unclear))
}

/// Parses the input of one call. It is an object, or a string if it is unclear. `None` for any other JSON.
pub fn parse_input(text: &[u8]) -> Result<Option<Value>, JsonError> {
    match parse_exact(text) {
        Err(JsonError::Unclear(_)) => {
            let text = without_mark(text).trim_ascii();
            Ok(text.starts_with(b"{").then(|| String::from_utf8_lossy(text).into()))
        }
        parsed => Ok(Some(parsed?).filter(Value::is_object)),
    }
}

/// Parses the events of one stream as [`parse_turn`] does, and rejoins a character that two of them split.
#[derive(Debug, Default)]
pub struct EventParser {
    held: Option<HighHalf>,
}

impl EventParser {
    /// Parses the next event's data.
    pub fn parse(&mut self, text: &[u8]) -> Result<Value, JsonError> {
        parse(Scan::new(without_mark(text), Inputs::InTurn).holding(&mut self.held))
    }
}

/// Checks nesting and the number of values. Gives the text without a byte-order mark.
pub fn check_json_size(text: &[u8], max_values: usize) -> Result<&[u8], JsonError> {
    Scan::new(text, Inputs::Nowhere).run(max_values).map(|_| without_mark(text))
}

/// Readies an MCP message for another parser. Pass the `arguments` that it finds through [`mcp_input`].
pub fn prepare_mcp(text: &[u8], max_values: usize) -> Result<Cow<'_, [u8]>, JsonError> {
    Scan::new(without_mark(text), Inputs::InMcp).run(max_values)
}

/// The input that the `arguments` of a message from [`prepare_mcp`] stand for.
pub fn mcp_input(mut arguments: Value) -> Value {
    let is_unclear = |text: &str| matches!(parse_exact(text.as_bytes()), Err(JsonError::Unclear(_)));
    match arguments.get_mut(UNCLEAR_KEY) {
        Some(text) if text.as_str().is_some_and(is_unclear) => text.take(),
        _ => arguments,
    }
}

/// `value` as JSON text, in a buffer that starts with room for `expected_bytes`.
///
/// # Panics
///
/// If `value` has no JSON form, as a map whose keys are not strings has none.
pub fn json_text(value: &impl Serialize, expected_bytes: usize) -> String {
    let mut text = Vec::with_capacity(expected_bytes);
    serde_json::to_writer(&mut text, value).expect("the value is plain data");
    String::from_utf8(text).expect("JSON is UTF-8")
}

fn parse(mut scan: Scan<'_>) -> Result<Value, JsonError> {
    Ok(serde_json::from_slice(&scan.run(MAX_VALUES)?)?)
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_and_count_are_limited_but_not_inside_strings() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse_json(nested(100).as_bytes()).is_ok());
        assert!(matches!(parse_json(nested(101).as_bytes()), Err(JsonError::TooDeep)));
        let zeros = format!("[{}0]", "0,".repeat(MAX_VALUES));
        assert!(matches!(parse_json(zeros.as_bytes()), Err(JsonError::TooManyValues(_))));
        let quoted = Value::from(format!("\\\"{}{zeros}", nested(200)));
        assert_eq!(parse_json(format!("\u{feff}{quoted}").as_bytes()).unwrap(), quoted);
    }

    #[test]
    fn a_string_that_ends_in_a_backslash_does_not_hide_what_follows() {
        let text = format!(r#"["\\", {}"#, "[".repeat(MAX_DEPTH));
        assert!(matches!(parse_json(text.as_bytes()), Err(JsonError::TooDeep)));
    }

    /// Whatever the text, the scan must not panic, must leave sound JSON alone, and must mend only what is well formed.
    #[test]
    fn the_scan_agrees_with_the_parser() {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ",",
            ":",
            "\"",
            "\\",
            "1",
            "é",
            r"\ud83d",
            r"\ude00",
            r#""a":"#,
            r#""input":{"#,
            r#""arguments":"#,
            r#""text":"#,
            r#""\ud83d""#,
            "1e999",
            " ",
        ];
        let (mut random, mut mended) = (fastrand::Rng::with_seed(13), 0);
        for _ in 0..100_000 {
            let inside: String =
                (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = format!("{{{inside}}}");
            let is_well_formed = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            let (ours, theirs) =
                (parse_json(text.as_bytes()).ok(), serde_json::from_str::<Value>(&text).ok());
            assert_eq!(ours.is_some(), is_well_formed, "{text}");
            assert!(theirs.is_none() || ours == theirs, "{text}");
            mended += usize::from(ours != theirs);
            assert!(parse_exact(text.as_bytes()).ok().is_none_or(|exact| Some(exact) == theirs), "{text}");
            assert_eq!(parse_input(text.as_bytes()).is_ok(), is_well_formed, "{text}");
            assert!(!is_well_formed || EventParser::default().parse(text.as_bytes()).is_ok(), "{text}");
        }
        assert!(mended > 10, "{mended}");
    }

    #[test]
    fn half_a_pair_in_streamed_arguments_stays_an_escape_of_theirs() {
        let event = br#"{"delta": "\ud83d", "type": "response.function_call_arguments.delta"}"#;
        assert_eq!(EventParser::default().parse(event).unwrap()["delta"], r"\ud83d");
    }

    #[test]
    fn a_reserved_key_cannot_get_round_the_limits() {
        let hidden =
            serde_json::json!({"$serde_json::private::RawValue": "[".repeat(101) + &"]".repeat(101)});
        assert!(matches!(
            parse_json(hidden.to_string().as_bytes()),
            Err(JsonError::Unclear(Unclear::ReservedKey))
        ));
    }

    #[test]
    fn malformed_text_is_placed_and_not_quoted() {
        for text in [&b""[..], b"]]", b"{} {}", b"\"secret\\", b"\"secret\xff\"", b"{'secret': 1}"] {
            let message = parse_json(text).unwrap_err().to_string();
            assert!(message.contains("line 1") && !message.contains("secret"), "{message}");
        }
    }
}
