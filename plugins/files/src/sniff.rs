//! Tells what a file holds from its first bytes, since names lie.

/// How much of a file `sniff` looks at.
pub(crate) const HEAD_BYTES: usize = 4096;

pub(crate) const BOM: &str = "\u{feff}";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Utf16,
    Image(&'static str),
    Pdf,
    Binary,
}

pub(crate) fn sniff(bytes: &[u8]) -> Format {
    match &bytes[..bytes.len().min(HEAD_BYTES)] {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => Format::Image("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Format::Image("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Format::Image("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Format::Image("image/webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Format::Pdf,
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => Format::Utf16,
        head if memchr::memchr(0, head).is_some() => Format::Binary,
        _ => Format::Text,
    }
}
