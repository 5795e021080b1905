//! How large a file is, and how large it may be.

use toolcell_sdk::data;

use crate::refusal::Refusal;

pub(crate) const MAX_SIDE: u32 = 8000;
pub(crate) const MAX_PAGES: u32 = 100;
/// What is left for pixels of the 512 MiB that the host gives a call.
pub(crate) const PIXEL_MEMORY: u32 = 460 << 20;

#[data]
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Measures {
    /// In pixels. 0 for a PDF.
    pub(crate) width: u32,
    /// In pixels. 0 for a PDF.
    pub(crate) height: u32,
    /// 0 for an image.
    pub(crate) pages: u32,
}

impl Measures {
    pub(crate) fn of_image(width: u32, height: u32) -> Result<Self, Refusal> {
        if width == 0 || height == 0 {
            return Err(Refusal::NoPixels);
        }
        if width.max(height) > MAX_SIDE {
            return Err(Refusal::SideTooLong);
        }
        Ok(Self { width, height, pages: 0 })
    }

    pub(crate) fn of_document(pages: usize) -> Result<Self, Refusal> {
        match u32::try_from(pages) {
            Ok(0) => Err(Refusal::NoPages),
            Ok(pages @ ..=MAX_PAGES) => Ok(Self { width: 0, height: 0, pages }),
            _ => Err(Refusal::TooManyPages),
        }
    }
}
