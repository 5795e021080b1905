//! Tells a still GIF from an animation, which OpenAI does not accept.

const EXTENSION: u8 = 0x21;
const FRAME: u8 = 0x2c;
const TRAILER: u8 = 0x3b;

/// Whether `gif` is well formed and has exactly one frame.
pub(super) fn is_still(gif: &[u8]) -> bool {
    count_frames(gif) == Some(1)
}

fn count_frames(gif: &[u8]) -> Option<usize> {
    let mut rest = gif.get(13 + colour_table_len(*gif.get(10)?)..)?;
    let mut frames = 0;
    loop {
        rest = match *rest.first()? {
            EXTENSION => skip_sub_blocks(rest.get(2..)?)?,
            FRAME => {
                frames += 1;
                // The ten-byte descriptor ends in flags; the colour table and the LZW code size follow.
                skip_sub_blocks(rest.get(10 + colour_table_len(*rest.get(9)?) + 1..)?)?
            }
            TRAILER => return Some(frames),
            _ => return None,
        };
    }
}

fn colour_table_len(flags: u8) -> usize {
    if flags & 0x80 == 0 { 0 } else { 3 << ((flags & 0x07) + 1) }
}

fn skip_sub_blocks(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        let (&len, after) = rest.split_first()?;
        rest = after.get(usize::from(len)..)?;
        if len == 0 {
            return Some(rest);
        }
    }
}
