//! What one request can still hold before an API would refuse it.
//!
//! Each limit is that of the strictest model or platform, because the host does not know which one is in use.

use crate::text::prefix;

const MIB: usize = 1024 * 1024;
/// Responses allows 10 Mi characters in a string. This is less, so that the text still fits a 32 MB body when
/// JSON escapes double it and the media are added.
const TEXT_BYTES: usize = 6 * MIB;
const ENCODED_MEDIA_BYTES: usize = 16 * MIB;
/// Claude's limit on Bedrock and Google Cloud.
const ENCODED_IMAGE_BYTES: usize = 5 * MIB;
const IMAGES: usize = 100;
const IMAGE_SIDE: u32 = 8000;
/// Beyond this many images, none may have a side over `LARGE_SIDE`.
const IMAGES_IF_ANY_IS_LARGE: usize = 20;
const LARGE_SIDE: u32 = 2000;
const PDF_PAGES: u32 = 100;

/// Why an image or a PDF was left out. The message ends a sentence in a note to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum Omission {
    #[error("this result can hold only text")]
    TextOnly,
    #[error("an empty file cannot be shown")]
    Empty,
    #[error("this API accepts only still GIFs")]
    AnimatedGif,
    #[error("an image can have at most {IMAGE_SIDE} pixels a side and {} MiB once encoded", ENCODED_IMAGE_BYTES / MIB)]
    ImageTooLarge,
    #[error(
        "one request holds {IMAGES} images, or {IMAGES_IF_ANY_IS_LARGE} if any has a side over {LARGE_SIDE} pixels"
    )]
    TooManyImages,
    #[error("one request holds {PDF_PAGES} PDF pages")]
    TooManyPages,
    #[error("one request holds {} MiB of encoded images and PDFs", ENCODED_MEDIA_BYTES / MIB)]
    TooMuchMedia,
}

/// The text, images and PDF pages that one request's results can still hold.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct OutputBudget {
    text_bytes: usize,
    media_bytes: usize,
    pages: u32,
    images_taken: usize,
    has_large_image: bool,
}

impl Default for OutputBudget {
    fn default() -> Self {
        Self {
            text_bytes: TEXT_BYTES,
            media_bytes: ENCODED_MEDIA_BYTES,
            pages: PDF_PAGES,
            images_taken: 0,
            has_large_image: false,
        }
    }
}

impl OutputBudget {
    /// Returns as much of `text` as fits.
    pub(super) fn take_text<'a>(&mut self, text: &'a str) -> &'a str {
        let kept = prefix(text, self.text_bytes);
        self.text_bytes = self.text_bytes.saturating_sub(text.len());
        kept
    }

    /// Takes room for text that cannot be cut, if all of it fits.
    pub(super) fn take_whole_text(&mut self, bytes: usize) -> bool {
        self.text_bytes.checked_sub(bytes).map(|left| self.text_bytes = left).is_some()
    }

    pub(super) fn take_image(&mut self, data: &[u8], width: u32, height: u32) -> Result<(), Omission> {
        let side = width.max(height);
        if width.min(height) == 0 {
            return Err(Omission::Empty);
        }
        if side > IMAGE_SIDE || encoded_len(data) > ENCODED_IMAGE_BYTES {
            return Err(Omission::ImageTooLarge);
        }
        let has_large_image = self.has_large_image || side > LARGE_SIDE;
        if self.images_taken >= if has_large_image { IMAGES_IF_ANY_IS_LARGE } else { IMAGES } {
            return Err(Omission::TooManyImages);
        }
        self.take_media(data)?;
        self.images_taken += 1;
        self.has_large_image = has_large_image;
        Ok(())
    }

    pub(super) fn take_pdf(&mut self, data: &[u8], pages: u32) -> Result<(), Omission> {
        let pages_left = self.pages.checked_sub(pages.max(1)).ok_or(Omission::TooManyPages)?;
        self.take_media(data)?;
        self.pages = pages_left;
        Ok(())
    }

    fn take_media(&mut self, data: &[u8]) -> Result<(), Omission> {
        if data.is_empty() {
            return Err(Omission::Empty);
        }
        self.media_bytes = self.media_bytes.checked_sub(encoded_len(data)).ok_or(Omission::TooMuchMedia)?;
        Ok(())
    }
}

fn encoded_len(data: &[u8]) -> usize {
    data.len().div_ceil(3) * 4
}
