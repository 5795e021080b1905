//! One pass over JSON text, before it is parsed: checks its limits, and finds what a parser would refuse or
//! silently change. Malformed text passes, since the parser reports that.

use std::borrow::Cow;
use std::ops::Range;

use super::{JsonError, MAX_DEPTH, Unclear};
use crate::Decimal;
use crate::text::excerpt;

/// `serde_json` reads an object with such a key as a number, or as the JSON inside the key's string.
pub(super) const RESERVED_PREFIX: &[u8] = b"$serde_json::private::";
/// The keys under which the three APIs and MCP carry a call's input as an object.
pub(super) const INPUT_KEYS: [&[u8]; 3] = [b"input", b"arguments", b"operation"];
/// The keys under which streams send text in pieces.
const PIECE_KEYS: [&[u8]; 7] =
    [b"text", b"content", b"delta", b"thinking", b"reasoning", b"reasoning_content", b"refusal"];
const ESCAPE_BYTES: usize = r"\ud83d".len();

/// The escape of a surrogate pair's first half.
pub(super) type HighHalf = [u8; ESCAPE_BYTES];

/// Where in the text the input of a call can be.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Inputs {
    #[default]
    Nowhere,
    /// The whole text is one input.
    Whole,
    /// An input is under one of the [`INPUT_KEYS`] of a model's turn.
    InTurn,
    /// An input is under `params.arguments`.
    InMcp,
}

#[derive(Default)]
pub(super) struct Scan<'a> {
    text: &'a [u8],
    inputs: Inputs,
    /// Set for an event of a stream: the half that an earlier piece of text ended with.
    held: Option<&'a mut Option<HighHalf>>,
    /// The keys of the objects that are open.
    keys: Vec<Cow<'a, [u8]>>,
    /// The key whose value comes next.
    key: Cow<'a, [u8]>,
    /// Whether the last string that was read has an escape. Few do, and the others need no decoding.
    is_escaped: bool,
    /// The start and the depth of the input that is open.
    input: Option<(usize, usize)>,
    /// The first thing that is unclear in that input.
    pub(super) unclear: Option<Unclear>,
    /// The text up to `copied`, with its repairs. Empty while it needs none.
    repaired: Vec<u8>,
    copied: usize,
}

impl<'a> Scan<'a> {
    pub(super) fn new(text: &'a [u8], inputs: Inputs) -> Self {
        Self { text, inputs, input: (inputs == Inputs::Whole).then_some((0, 0)), ..Self::default() }
    }

    pub(super) fn holding(self, held: &'a mut Option<HighHalf>) -> Self {
        Self { held: Some(held), ..self }
    }

    /// Scans the whole text, and gives it with any repairs, ready to parse.
    pub(super) fn run(&mut self, max_values: usize) -> Result<Cow<'a, [u8]>, JsonError> {
        let mut first_keys = [0; MAX_DEPTH];
        let (mut at, mut depth, mut values, mut string) = (0, 0, 1, 0..0);
        while let Some(&byte) = self.text.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'"' => {
                    at = self.string(at);
                    string = start..at;
                }
                b':' => {
                    self.key(std::mem::take(&mut string))?;
                    continue;
                }
                b'[' | b'{' if depth == MAX_DEPTH => return Err(JsonError::TooDeep),
                b'[' | b'{' => {
                    first_keys[depth] = self.keys.len();
                    (depth, values) = (depth + 1, values + 1);
                    if byte == b'{' && self.input.is_none() && self.starts_input(depth) {
                        self.input = Some((start, depth));
                    }
                }
                b']' | b'}' if depth > 0 => {
                    self.close_keys(first_keys[depth - 1])?;
                    self.close_input(depth, at);
                    depth -= 1;
                }
                b',' => values += 1,
                b'-' | b'0'..=b'9' if self.input.is_some() => at = self.number(start),
                _ => continue,
            }
            self.key = Cow::default();
            if values > max_values {
                return Err(JsonError::TooManyValues(max_values));
            }
        }
        if self.copied == 0 {
            return Ok(Cow::Borrowed(self.text));
        }
        self.repaired.extend_from_slice(&self.text[self.copied..]);
        Ok(Cow::Owned(std::mem::take(&mut self.repaired)))
    }

    fn starts_input(&self, depth: usize) -> bool {
        match self.inputs {
            Inputs::InTurn => INPUT_KEYS.contains(&&*self.key),
            Inputs::InMcp => depth == 3 && *self.key == *b"arguments",
            Inputs::Nowhere | Inputs::Whole => false,
        }
    }

    /// Reads from after the opening quote, and gives the position after the closing one.
    fn string(&mut self, start: usize) -> usize {
        let mut at = start;
        self.is_escaped = false;
        while let Some(found) = self.text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
            at += found;
            if self.text[at] == b'"' {
                return at + 1;
            }
            self.is_escaped = true;
            at += match self.surrogate_at(at) {
                None => 2,
                Some(..0xDC00) if matches!(self.surrogate_at(at + ESCAPE_BYTES), Some(0xDC00..)) => {
                    2 * ESCAPE_BYTES
                }
                Some(half) => {
                    self.lone_half(half, at, at == start);
                    ESCAPE_BYTES
                }
            };
        }
        self.text.len()
    }

    fn surrogate_at(&self, at: usize) -> Option<u32> {
        let [b'\\', b'u', digits @ ..] = self.text.get(at..at + ESCAPE_BYTES)? else { return None };
        let unit =
            digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?));
        unit.filter(|unit| (0xD800..0xE000).contains(unit))
    }

    fn lone_half(&mut self, half: u32, at: usize, is_first: bool) {
        let (text, end) = (self.text, at + ESCAPE_BYTES);
        let escape = &text[at..end];
        if self.input.is_some() {
            self.unclear.get_or_insert(Unclear::HalfCharacter(half));
            return;
        }
        if self.is_in_encoded_input() {
            // The half stays an escape in the inner JSON, where a later piece may bring its other half.
            return self.replace(at..end, &[b"\\", escape]);
        }
        let (is_high, is_last) = (half < 0xDC00, text.get(end) == Some(&b'"'));
        if let Some(held) = self.held.as_deref_mut().filter(|_| PIECE_KEYS.contains(&&*self.key)) {
            if is_high && is_last {
                *held = escape.try_into().ok();
                return self.replace(at..end, &[]);
            }
            if let Some(high) = held.take().filter(|_| !is_high && is_first) {
                return self.replace(at..end, &[&high, escape]);
            }
        }
        self.replace(at..end, &["\u{FFFD}".as_bytes()]);
    }

    /// Whether the string being read holds a call's input as JSON, or a piece of that.
    fn is_in_encoded_input(&self) -> bool {
        // An event names its type near its start or its end. Looking no further keeps the cost linear.
        let ends =
            [&self.text[..self.text.len().min(256)], &self.text[self.text.len().saturating_sub(256)..]];
        let is_of_arguments = |end: &&[u8]| memchr::memmem::find(end, b"_arguments.delta\"").is_some();
        self.inputs == Inputs::InTurn
            && match &*self.key {
                b"arguments" | b"partial_json" => true,
                b"delta" => ends.iter().any(is_of_arguments),
                _ => false,
            }
    }

    fn key(&mut self, quoted: Range<usize>) -> Result<(), JsonError> {
        let quoted = &self.text[quoted];
        let [b'"', written @ .., b'"'] = quoted else { return Ok(()) };
        let decoded = self.is_escaped.then(|| serde_json::from_slice::<String>(quoted).ok());
        self.key = decoded.flatten().map_or(Cow::Borrowed(written), |key| Cow::Owned(key.into_bytes()));
        if self.key.starts_with(RESERVED_PREFIX) {
            if self.input.is_none() {
                return Err(JsonError::Unclear(Unclear::ReservedKey));
            }
            self.unclear.get_or_insert(Unclear::ReservedKey);
        }
        // Outside an input, a repeated key is refused only if it names the tool or holds its input.
        let names_call = || INPUT_KEYS.contains(&&*self.key) || matches!(&*self.key, b"name" | b"params");
        if self.input.is_some() || (self.inputs != Inputs::Nowhere && names_call()) {
            // The limit on values bounds the keys of well-formed text, and this bounds those of malformed text.
            if self.keys.len() < super::MAX_VALUES {
                self.keys.push(self.key.clone());
            }
        }
        Ok(())
    }

    fn close_keys(&mut self, first: usize) -> Result<(), JsonError> {
        let keys = &mut self.keys[first..];
        keys.sort_unstable();
        if let Some([key, _]) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            let twice = Unclear::KeyTwice(excerpt(&String::from_utf8_lossy(key)));
            if self.input.is_none() {
                return Err(JsonError::Unclear(twice));
            }
            self.unclear.get_or_insert(twice);
        }
        self.keys.truncate(first);
        Ok(())
    }

    /// Turns an input that ends here and is unclear into a string of its text.
    fn close_input(&mut self, depth: usize, end: usize) {
        let Some((start, _)) = self.input.take_if(|(_, opened_at)| *opened_at == depth) else { return };
        if self.unclear.take().is_none() {
            return;
        }
        // Text that is not UTF-8 is left for the parser to refuse.
        let Ok(input) = std::str::from_utf8(&self.text[start..end]) else { return };
        let kept = match self.inputs {
            Inputs::InMcp => serde_json::json!({super::UNCLEAR_KEY: input}),
            _ => input.into(),
        };
        self.replace(start..end, &[kept.to_string().as_bytes()]);
    }

    /// Gives the position after the number that starts at `start`.
    fn number(&mut self, start: usize) -> usize {
        let rest = &self.text[start..];
        let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let number = &rest[..rest.iter().take_while(is_part).count()];
        let is_short_and_plain = number.len() < 300 && !number.iter().any(|byte| matches!(byte, b'e' | b'E'));
        if !is_short_and_plain && std::str::from_utf8(number).is_ok_and(|it| !Decimal::new(it).is_in_range())
        {
            self.unclear.get_or_insert(Unclear::NumberOutOfRange);
        }
        start + number.len()
    }

    fn replace(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        self.repaired.extend_from_slice(&self.text[self.copied..range.start]);
        parts.iter().for_each(|part| self.repaired.extend_from_slice(part));
        self.copied = range.end;
    }
}
