//! Turns bytes into text.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use super::media::Format;
use crate::html;

/// How far into a page its charset is looked for. The standard says 1,024 bytes, but real pages declare it
/// later.
const SCANNED_BYTES: usize = 16 << 10;

/// Believes a byte order mark, then the header, then the document, as browsers do.
pub(super) fn decode(bytes: Vec<u8>, from_header: Option<&'static Encoding>, format: Format) -> String {
    let encoding = from_header.or_else(|| declared(&bytes, format)).unwrap_or_else(|| guess(&bytes));
    // `decode` looks for the mark itself.
    encoding.decode(&bytes).0.into_owned()
}

fn declared(bytes: &[u8], format: Format) -> Option<&'static Encoding> {
    let (start, _) = WINDOWS_1252.decode_without_bom_handling(&bytes[..bytes.len().min(SCANNED_BYTES)]);
    let from_meta = if format == Format::Html { html::declared_charset(&start) } else { None };
    let label = from_meta.as_deref().or_else(|| xml_charset(&start))?;
    // A declaration that reads as ASCII cannot be right about UTF-16.
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding)
}

fn xml_charset(start: &str) -> Option<&str> {
    let (declaration, _) = start.strip_prefix("<?xml")?.split_once("?>")?;
    declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)
}

/// Guesses an encoding that is not declared. A page that is UTF-8 but for a stray byte counts as UTF-8.
fn guess(bytes: &[u8]) -> &'static Encoding {
    // An error without a length is a last character that was cut in two.
    if str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none()) {
        return UTF_8;
    }
    let (mut valid, mut invalid) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().len() - chunk.valid().chars().count();
        invalid += chunk.invalid().len();
    }
    if valid >= invalid { UTF_8 } else { WINDOWS_1252 }
}
