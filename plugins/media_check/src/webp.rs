//! WebP, whose decoder needs the whole image in memory.

use std::io::Cursor;

use image_webp::WebPDecoder;

use crate::measures::{Measures, PIXEL_MEMORY};
use crate::refusal::{Refusal, damaged};

pub(crate) fn check(bytes: &[u8]) -> Result<Measures, Refusal> {
    let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    let measures = Measures::of_image(width, height)?;
    // The decoder pads a stream that ends a little early, and never visits trailing chunks.
    if is_cut_short(bytes) {
        return Err(Refusal::Damaged);
    }
    if width * height > PIXEL_MEMORY / peak_bytes_per_pixel(&mut decoder) {
        return Err(Refusal::TooLargeToDecode);
    }
    // Of an animation this reads the first frame, which is all that a model is shown.
    let mut pixels = vec![0; decoder.output_buffer_size().ok_or(Refusal::TooLargeToDecode)?];
    decoder.read_image(&mut pixels).map_err(damaged)?;
    Ok(measures)
}

/// A RIFF file starts with its tag and the length of the rest.
fn is_cut_short(bytes: &[u8]) -> bool {
    let ([_tag, length, ..], _) = bytes.as_chunks() else { return true };
    bytes.len() - 8 < u32::from_le_bytes(*length) as usize
}

/// The output, plus the decoder's own planes, alpha image and animation canvas.
fn peak_bytes_per_pixel(decoder: &mut WebPDecoder<Cursor<&[u8]>>) -> u32 {
    if decoder.is_animated() {
        16
    } else if decoder.has_alpha() && decoder.is_lossy() {
        11
    } else {
        7
    }
}
