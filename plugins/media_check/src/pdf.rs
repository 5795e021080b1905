//! PDF: its objects and its page tree. Nothing is rendered.

use lopdf::xref::XrefRecovery;
use lopdf::{Document, Error, LoadOptions, Object, ObjectId};

use crate::measures::{MAX_PAGES, Measures};
use crate::refusal::{Refusal, damaged};

/// The most that one object stream or cross-reference stream may inflate to. Real ones are far smaller.
const MAX_INFLATED_BYTES: usize = 32 << 20;
/// How far from the end of the file readers look for its end marker.
const END_MARKER_WINDOW: usize = 1024;

pub(crate) fn check(bytes: &[u8]) -> Result<Measures, Refusal> {
    if !has_end_marker(bytes) {
        return Err(Refusal::Damaged);
    }
    let options = LoadOptions::with_max_decompressed_size(MAX_INFLATED_BYTES);
    let document = Document::load_mem_with_options(bytes, options).map_err(|error| match error {
        Error::Decryption(_) | Error::InvalidPassword | Error::UnsupportedSecurityHandler(_) => {
            Refusal::Encrypted
        }
        _ => Refusal::Damaged,
    })?;
    // The loader decrypts a file whose password is empty, and then drops the trailer's entry.
    if document.was_encrypted() || document.trailer.has(b"Encrypt") {
        return Err(Refusal::Encrypted);
    }
    // Small faults are common and every reader forgives them, but not every reader salvages objects.
    if document.xref_recovery == Some(XrefRecovery::Reconstructed) {
        return Err(Refusal::Damaged);
    }
    let page_tree = document.catalog().and_then(|catalog| catalog.get_deref(b"Pages", &document));
    page_tree.and_then(Object::as_dict).map_err(damaged)?;

    let pages: Vec<_> = document.page_iter().take(MAX_PAGES as usize + 1).collect();
    let measures = Measures::of_document(pages.len())?;
    if !pages.into_iter().all(|page| is_whole(&document, page)) {
        return Err(Refusal::Damaged);
    }
    Ok(measures)
}

fn has_end_marker(bytes: &[u8]) -> bool {
    bytes.windows(5).rev().take(END_MARKER_WINDOW).any(|window| window == b"%%EOF")
}

/// The loader skips objects that it cannot parse, so damage shows as a reference to nothing.
fn is_whole(document: &Document, page: ObjectId) -> bool {
    let is_stream = |id| document.get_object(id).and_then(Object::as_stream).is_ok();
    document.get_dictionary(page).is_ok() && document.get_page_contents(page).into_iter().all(is_stream)
}
