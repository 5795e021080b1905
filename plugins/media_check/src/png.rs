//! PNG, one row at a time.

use std::io::Cursor;

use png::{Decoder, Transformations};

use crate::measures::Measures;
use crate::refusal::{Refusal, damaged};

pub(crate) fn check(bytes: &[u8]) -> Result<Measures, Refusal> {
    let (width, height) = declared_size(bytes).ok_or(Refusal::Damaged)?;
    let measures = Measures::of_image(width, height)?;

    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.ignore_checksums(false);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    // The decoder notices a missing palette only if it is asked to apply the palette.
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(damaged)?;
    while reader.next_row().map_err(damaged)?.is_some() {}
    reader.finish().map_err(damaged)?;
    Ok(measures)
}

/// The size in the header. It is read here because the decoder's error for a zero size cannot be told from
/// its others.
fn declared_size(bytes: &[u8]) -> Option<(u32, u32)> {
    let header = bytes.get(12..)?.strip_prefix(b"IHDR")?;
    let ([width, height, ..], _) = header.as_chunks() else { return None };
    Some((u32::from_be_bytes(*width), u32::from_be_bytes(*height)))
}
