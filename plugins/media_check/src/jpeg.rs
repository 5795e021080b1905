//! JPEG, by rows unless it is progressive.

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineStatus};

use crate::measures::Measures;
use crate::refusal::{Refusal, damaged};

pub(crate) fn check(bytes: &[u8]) -> Result<Measures, Refusal> {
    // Unless strict, the decoder fills in whatever is missing. Its own size limit is lifted so
    // that a huge image is refused for its size and not as damaged.
    let options =
        DecoderOptions::default().set_strict_mode(true).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().map_err(|error| match error {
        DecodeErrors::ZeroError => Refusal::NoPixels,
        _ => Refusal::Damaged,
    })?;
    let info = decoder.info().ok_or(Refusal::Damaged)?;
    let measures = Measures::of_image(info.width.into(), info.height.into())?;

    let mut rows = decoder.scanline_output();
    rows.start().map_err(damaged)?;
    match rows.finish() {
        Ok(ScanlineStatus::Complete) => Ok(measures),
        _ => Err(Refusal::Damaged),
    }
}
