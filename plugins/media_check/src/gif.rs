//! GIF, one row at a time.

use gif::DecodeOptions;

use crate::measures::Measures;
use crate::refusal::{Refusal, damaged};

pub(crate) fn check(bytes: &[u8]) -> Result<Measures, Refusal> {
    let mut decoder = DecodeOptions::new().read_info(bytes).map_err(damaged)?;
    let measures = Measures::of_image(decoder.width().into(), decoder.height().into())?;

    let frame = decoder.next_frame_info().map_err(damaged)?.ok_or(Refusal::Damaged)?;
    let [left, top, width, height] = [frame.left, frame.top, frame.width, frame.height].map(u32::from);
    // Some readers grow the canvas to fit a frame that overhangs it.
    Measures::of_image(left + width, top + height)?;
    Measures::of_image(width, height)?;

    let mut row = vec![0; decoder.line_length()];
    for _ in 0..height {
        if !decoder.fill_buffer(&mut row).map_err(damaged)? {
            return Err(Refusal::Damaged);
        }
    }
    match decoder.next_frame_info().map_err(damaged)? {
        Some(_) => Err(Refusal::AnimatedGif),
        None => Ok(measures),
    }
}
