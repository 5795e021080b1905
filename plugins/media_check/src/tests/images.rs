use std::io::Cursor;

use image::ImageFormat::{self, Gif, Jpeg, Png, WebP};
use image::codecs::gif::GifEncoder;
use image::{Frame, Rgb, RgbImage, RgbaImage};

use super::{Measures, Refusal, position, verdict};

const FORMATS: [ImageFormat; 4] = [Png, Jpeg, Gif, WebP];
/// A JPEG's frame header: the marker, a length, the precision, the height and the width.
const START_OF_FRAME: &[u8] = &[0xff, 0xc0];

fn image(format: ImageFormat, width: u32, height: u32) -> Vec<u8> {
    let pixels = RgbImage::from_fn(width, height, |x, y| Rgb([(x % 16 * 16) as u8, (y % 8 * 32) as u8, 90]));
    let mut bytes = Cursor::new(Vec::new());
    pixels.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn patched(mut bytes: Vec<u8>, marker: &[u8], offset: usize, patch: &[u8]) -> Vec<u8> {
    let start = position(&bytes, marker) + offset;
    bytes[start..][..patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn sound_images_give_their_size() {
    for format in FORMATS {
        let measures = verdict(format.to_mime_type(), &image(format, 33, 17));
        assert_eq!(measures, Ok(Measures { width: 33, height: 17, pages: 0 }), "{format:?}");
    }
}

#[test]
fn an_image_cut_anywhere_is_refused() {
    for format in FORMATS {
        let bytes = image(format, 33, 17);
        for length in 12..bytes.len() {
            let refusal = verdict(format.to_mime_type(), &bytes[..length]);
            assert_eq!(refusal, Err(Refusal::Damaged), "{format:?}: {length} of {}", bytes.len());
        }
    }
}

#[test]
fn fewer_rows_than_the_header_promises_are_damage() {
    let jpeg = patched(image(Jpeg, 33, 17), START_OF_FRAME, 5, &[1, 0]);
    assert_eq!(verdict("image/jpeg", &jpeg), Err(Refusal::Damaged));
    let gif = patched(image(Gif, 33, 17), &[b',', 0, 0, 0, 0, 33], 7, &[18]);
    assert_eq!(verdict("image/gif", &gif), Err(Refusal::Damaged));
}

#[test]
fn overwritten_pixel_data_is_damage() {
    let png = patched(image(Png, 33, 17), b"IDAT", 20, &[0xaa; 4]);
    assert_eq!(verdict("image/png", &png), Err(Refusal::Damaged));
    let webp = patched(image(WebP, 33, 17), b"VP8L", 13, &[0xff; 16]);
    assert_eq!(verdict("image/webp", &webp), Err(Refusal::Damaged));
}

#[test]
fn a_side_may_be_8000_pixels_and_no_more() {
    for format in FORMATS {
        let check = |width, height| verdict(format.to_mime_type(), &image(format, width, height));
        assert_eq!(check(8000, 1).map(|measures| measures.width), Ok(8000), "{format:?}");
        assert_eq!(check(8001, 1), Err(Refusal::SideTooLong), "{format:?}");
        assert_eq!(check(1, 8001), Err(Refusal::SideTooLong), "{format:?}");
    }
}

#[test]
fn the_size_is_judged_from_the_header_alone() {
    for (byte, refusal) in [(0, Refusal::NoPixels), (0xf0, Refusal::SideTooLong)] {
        for (format, marker, offset) in [(Png, &b"IHDR"[..], 4), (Jpeg, START_OF_FRAME, 5), (Gif, b"GIF8", 6)]
        {
            let bytes = patched(image(format, 8, 8), marker, offset, &[byte; 4]);
            assert_eq!(verdict(format.to_mime_type(), &bytes), Err(refusal), "{format:?}");
        }
    }
}

#[test]
fn a_huge_gif_frame_cannot_hide_on_a_small_canvas() {
    let gif = patched(image(Gif, 8001, 1), b"GIF8", 6, &[1, 0]);
    assert_eq!(verdict("image/gif", &gif), Err(Refusal::SideTooLong));
}

#[test]
fn a_gif_with_a_second_frame_is_refused() {
    let mut bytes = Vec::new();
    GifEncoder::new(&mut bytes).encode_frames(vec![Frame::new(RgbaImage::new(4, 4)); 2]).unwrap();
    assert_eq!(verdict("image/gif", &bytes), Err(Refusal::AnimatedGif));
}

#[test]
fn a_webp_that_would_exhaust_memory_is_refused_before_decoding() {
    let chunk = |tag: &[u8], body: &[u8]| [tag, &(body.len() as u32).to_le_bytes(), body].concat();
    let has_alpha_and_8000_square = [0x10, 0, 0, 0, 0x3f, 0x1f, 0, 0x3f, 0x1f, 0];
    let chunks =
        [chunk(b"VP8X", &has_alpha_and_8000_square), chunk(b"ALPH", &[0; 2]), chunk(b"VP8 ", &[0; 10])];
    let webp = chunk(b"RIFF", &[b"WEBP", &chunks.concat()[..]].concat());
    assert_eq!(verdict("image/webp", &webp), Err(Refusal::TooLargeToDecode));
}

#[test]
fn a_progressive_jpeg_that_would_exhaust_memory_is_refused_before_decoding() {
    let progressive_and_8000_square = [0xc2, 0, 17, 8, 0x1f, 0x40, 0x1f, 0x40];
    let jpeg = patched(image(Jpeg, 8, 8), START_OF_FRAME, 1, &progressive_and_8000_square);
    // A progressive image's first scan ends at coefficient 0.
    let jpeg = patched(jpeg, &[0xff, 0xda], 12, &[0]);
    assert_eq!(verdict("image/jpeg", &jpeg), Err(Refusal::TooLargeToDecode));
}
