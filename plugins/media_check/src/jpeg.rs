//! JPEG, by rows unless it is progressive.

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{ImageInfo, JpegDecoder, SampleRatios, ScanlineStatus};

use crate::measures::{Measures, PIXEL_MEMORY};
use crate::refusal::{Refusal, damaged};

/// A 16-bit coefficient, and the copy that the decoder keeps while it reads a scan.
const BUFFERED_BYTES_PER_SAMPLE: u32 = 4;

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
    // The decoder would report running out of memory just as it reports damage.
    if decoder.buffers_all_coefficients() == Some(true)
        && samples(&info) > PIXEL_MEMORY / BUFFERED_BYTES_PER_SAMPLE
    {
        return Err(Refusal::TooLargeToDecode);
    }

    let mut rows = decoder.scanline_output();
    rows.start().map_err(damaged)?;
    match rows.finish() {
        Ok(ScanlineStatus::Complete) => Ok(measures),
        _ => Err(Refusal::Damaged),
    }
}

fn samples(info: &ImageInfo) -> u32 {
    let pixels = u32::from(info.width) * u32::from(info.height);
    match (info.components, info.sample_ratio) {
        (3, SampleRatios::HV) => pixels + pixels / 2,
        (3, SampleRatios::H | SampleRatios::V) => pixels * 2,
        (components, _) => pixels.saturating_mul(components.into()),
    }
}
