//! Turns a text file's bytes into a string and back, exactly. Only a byte order mark names an encoding.

use std::borrow::Cow;
use std::io::{self, Read};

use crate::sniff::BOM;

/// UTF-16 is decoded whole.
pub(crate) const MAX_UTF16_BYTES: usize = 12 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16Le,
    Utf16Be,
    /// The file is not UTF-8, and nothing says what it is. The string has one character for each byte.
    Unknown,
    /// Like `Unknown`, but the file starts with UTF-8's byte order mark.
    UnknownWithBom,
}

impl Encoding {
    /// The text without its byte order mark. `None` if the mark says UTF-16 and the rest is not.
    pub(crate) fn decode(bytes: Vec<u8>) -> Option<(Self, String)> {
        match bytes.as_slice() {
            [0xFF, 0xFE, rest @ ..] => Some((Self::Utf16Le, from_utf16(rest, u16::from_le_bytes)?)),
            [0xFE, 0xFF, rest @ ..] => Some((Self::Utf16Be, from_utf16(rest, u16::from_be_bytes)?)),
            _ => Some(match String::from_utf8(bytes) {
                Ok(mut text) if text.starts_with(BOM) => (Self::Utf8WithBom, text.split_off(BOM.len())),
                Ok(text) => (Self::Utf8, text),
                Err(error) => match error.as_bytes().strip_prefix(BOM.as_bytes()) {
                    Some(rest) => (Self::UnknownWithBom, by_byte(rest)),
                    None => (Self::Unknown, by_byte(error.as_bytes())),
                },
            }),
        }
    }

    pub(crate) fn is_unknown(self) -> bool {
        matches!(self, Self::Unknown | Self::UnknownWithBom)
    }

    pub(crate) fn encode(self, text: &str) -> Cow<'_, [u8]> {
        let units = || BOM.encode_utf16().chain(text.encode_utf16());
        match self {
            Self::Utf8 | Self::Unknown => self.as_viewed(text),
            Self::Utf8WithBom | Self::UnknownWithBom => {
                [BOM.as_bytes(), &self.as_viewed(text)].concat().into()
            }
            Self::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// The bytes that a view would show for a part of the decoded text.
    pub(crate) fn as_viewed(self, text: &str) -> Cow<'_, [u8]> {
        match self {
            Self::Unknown | Self::UnknownWithBom => text.chars().map(|character| character as u8).collect(),
            _ => text.as_bytes().into(),
        }
    }
}

/// One character for each byte, which is its low eight bits. A stray byte gets another character than
/// the same byte in valid UTF-8, so that a match cannot start or end inside a valid sequence.
pub(crate) fn by_byte(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.extend(chunk.valid().bytes().map(char::from));
        text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(0x100 + u32::from(byte))));
    }
    text
}

/// The text of a file that starts with UTF-16's mark, unless it is too large or is not such text.
pub(crate) fn read_utf16(file: impl Read) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    file.take(MAX_UTF16_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes).filter(|bytes| bytes.len() <= MAX_UTF16_BYTES).and_then(Encoding::decode).map(|it| it.1))
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    let text: String = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()?;
    // UTF-32 starts with the same two bytes.
    (!text.starts_with('\0')).then_some(text)
}
