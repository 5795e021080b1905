//! The `view` tool.

mod lines;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use toolcell_sdk::{Content, Context, Error, Output, Result, data, tool};

use crate::budget::Budget;
use crate::encoding::{MAX_UTF16_BYTES, read_utf16};
use crate::failure::{At, require_regular};
use crate::sniff::{BOM, Format, sniff};
use crate::{list, paths};

/// 5 MB once it is base64, which is the most that model APIs take.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_PDF_BYTES: u64 = 8 * 1024 * 1024;
const READ_BYTES: usize = 64 * 1024;

#[data]
pub(crate) struct Parameters {
    /// The most characters of a text file that one view shows, not counting the line numbers.
    #[schemars(range(min = 1))]
    max_characters: Option<u32>,
}

/// Shows a file. Text comes as numbered lines; the number and the tab after it are not part of the
/// file. A long file comes in pages, each ending with the `view_range` of the next. PNG, JPEG, GIF and
/// WebP images and PDFs come as themselves, and a directory as two levels of its entries that are
/// not hidden. A hidden character is shown as ‹U+001B›, and a byte that is not UTF-8 as ‹0xE9›; write
/// them that way in paths and edits. Use it to read a file, and before editing one. To find where
/// something is, use the search tool instead of paging.
#[tool(
    read_only,
    idempotent,
    answers = "text_editor.view",
    example = r#"{"path": "src/main.rs", "view_range": [40, 80]}"#
)]
pub(crate) fn view(
    /// The file or directory: absolute, or relative to a granted directory.
    path: String,
    /// The first and last line to show, counting from 1. A last line of -1 means the end. Text only.
    view_range: Option<[i64; 2]>,
    /// How many bytes of the first line to leave out, to read on where a long line was cut.
    skip_bytes: Option<u32>,
    context: &Context<Parameters>,
) -> Result<Output> {
    let path = paths::for_reading(&path)?;
    let metadata = path.metadata().at(&path)?;
    if metadata.is_dir() {
        return Ok(Output::text(list::overview(&path)));
    }
    require_regular(&metadata, &path)?;
    let mut reader = BufReader::with_capacity(READ_BYTES, File::open(&path).at(&path)?);
    let (name, size) = (paths::shown(&path), metadata.len());
    let show = |reader: &mut dyn BufRead| {
        let request = lines::Request {
            range: lines::range(view_range)?,
            skip_bytes: skip_bytes.unwrap_or(0) as usize,
            max_characters: context.parameters().max_characters.map_or(usize::MAX, |most| most as usize),
        };
        lines::show(reader, &path, request, Budget::new()).map(Output::text)
    };
    let head = reader.fill_buf().at(&path)?;
    match sniff(head) {
        Format::Text => {
            if head.starts_with(BOM.as_bytes()) {
                reader.consume(BOM.len());
            }
            show(&mut reader)
        }
        Format::Image(media_type) => {
            let image = Content::image(media_type, read_whole(reader, &path, size, MAX_IMAGE_BYTES)?);
            Ok(Output::text(format!("{name} ({media_type}, {size} bytes)")).with(image))
        }
        Format::Pdf => {
            let bytes = read_whole(reader, &path, size, MAX_PDF_BYTES)?;
            let document = Content::document("application/pdf", bytes, &name);
            Ok(Output::text(format!("{name} (application/pdf, {size} bytes)")).with(document))
        }
        Format::Utf16 => match read_utf16(reader).at(&path)? {
            Some(text) => show(&mut text.as_bytes()),
            None => Err(Error::new(format!(
                "{name} starts like UTF-16 text, but is not valid or is over {MAX_UTF16_BYTES} bytes. Ask for \
                 it to be converted to UTF-8."
            ))),
        },
        Format::Binary => Err(Error::new(format!(
            "{name} is a binary file of {size} bytes. Only UTF-8 text, UTF-16 with a byte order mark, PNG, JPEG, \
             GIF, WebP and PDF can be shown, so look for its source or ask for it in one of those \
             formats."
        ))),
    }
}

fn read_whole(reader: impl Read, path: &Path, size: u64, limit: u64) -> Result<Vec<u8>> {
    if size > limit {
        return Err(Error::new(format!(
            "{} has {size} bytes, and the limit for its format is {limit}. Ask for a smaller copy.",
            paths::shown(path)
        )));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(limit).read_to_end(&mut bytes).at(path)?;
    Ok(bytes)
}
