//! Fits a guest's content within its limits, and says what did not fit.

use toolcell_policy::{Limits, format_size};
use toolcell_wire::{Block, ImageType};

use super::media::{MediaKind, Unchecked};
use crate::call::EarlyOutput;
use crate::runner::output::Content;
use crate::text::escape_within;

/// The most blocks and passages in one result. Each costs more on the wire than its text.
const MAX_PARTS: usize = 1000;
const MAX_MEDIA: usize = 20;
/// An image of this size is 5 MB in base64, which is the least that any Anthropic platform takes.
const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_SOURCE_BYTES: usize = 2048;
const MAX_TITLE_BYTES: usize = 256;

const ESCAPES_NOTE: &str = "Hidden characters in this output are shown as escapes, such as \\u{200B} for U+200B. The \
                            tool gave the characters themselves, so to pass one on, write the character and not \
                            its escape.";

/// The blocks and notes of one result, while they are put together.
pub(super) struct ContentBuilder {
    blocks: Vec<Block>,
    notes: Vec<String>,
    text_limit: usize,
    /// Whether text is kept as it is, for code to read.
    is_exact: bool,
    text_left: usize,
    media_left: usize,
    parts: usize,
    media: usize,
    pub(super) missing_bytes: usize,
}

impl ContentBuilder {
    pub(super) fn new(limits: &Limits, text_limit: usize, is_exact: bool) -> Self {
        Self {
            blocks: Vec::new(),
            notes: Vec::new(),
            text_limit,
            is_exact,
            text_left: text_limit,
            media_left: limits.media as usize,
            parts: 0,
            media: 0,
            missing_bytes: 0,
        }
    }

    /// Gives back an image or a PDF, which must be decoded before [`ContentBuilder::add_checked`] takes it.
    pub(super) fn add(&mut self, part: Content) -> Option<Unchecked> {
        match part {
            Content::Text(text) => self.add_text(&text),
            Content::SearchResult { source, title, passages } => {
                self.add_search_result(&source, &title, &passages)
            }
            Content::Media { media_type, title, data } => return self.add_media(&media_type, title, data),
            Content::Unknown => {
                self.note("Content of a kind that this host does not know was left out.".into())
            }
        }
        None
    }

    pub(super) fn add_text(&mut self, text: &str) {
        let text = self.fit(text);
        self.blocks.extend(text.map(Block::Text));
    }

    /// Adds what a failed call wrote, and then its `message`, which has first claim on half of the room.
    pub(super) fn add_failure(&mut self, early: &EarlyOutput, message: &str) -> Option<String> {
        let kept_back = early.text.len().min(self.text_left / 2);
        self.text_left -= kept_back;
        let message = self.fit(message);
        self.text_left += kept_back;
        self.add_text(&early.text);
        self.missing_bytes += early.dropped_bytes;
        self.blocks.extend(message.clone().map(Block::Text));
        message
    }

    /// Returns as much of `text` as there is room for, or None if that is blank.
    fn fit(&mut self, text: &str) -> Option<String> {
        let room = if self.parts < MAX_PARTS { self.text_left } else { 0 };
        let exact = || (text[..text.floor_char_boundary(room)].to_owned(), text.floor_char_boundary(room));
        let (shown, used) = if self.is_exact { exact() } else { escape_within(text, room) };
        self.missing_bytes += text.len() - used;
        self.note_escapes(shown.len() > used);
        // Nothing may follow a cut, or the reader would take the two for neighbours.
        self.text_left = if used < text.len() { 0 } else { self.text_left - shown.len() };
        let has_words = self.is_exact || !shown.trim().is_empty();
        self.parts += usize::from(has_words);
        has_words.then_some(shown)
    }

    /// Puts a title or a source on one line of at most `limit` bytes.
    fn label(&mut self, text: &str, limit: usize) -> String {
        let (shown, used) = escape_within(text, limit);
        self.note_escapes(shown.len() > used);
        let line = shown.split_whitespace().collect::<Vec<_>>().join(" ");
        if used == text.len() {
            return line;
        }
        self.note("A title or a source that ends in `…` was too long, and is cut.".into());
        line + "…"
    }

    fn add_search_result(&mut self, source: &str, title: &str, passages: &[String]) {
        let whole = source.len() + title.len() + passages.iter().map(String::len).sum::<usize>();
        if self.text_left == 0 || self.parts >= MAX_PARTS {
            self.missing_bytes += whole;
            return;
        }
        let (source, title) = (self.label(source, MAX_SOURCE_BYTES), self.label(title, MAX_TITLE_BYTES));
        let Some(room) = self.text_left.checked_sub(source.len() + title.len()) else {
            (self.text_left, self.missing_bytes) = (0, self.missing_bytes + whole);
            return;
        };
        self.text_left = room;
        let passages = passages.iter().filter_map(|passage| self.fit(passage)).collect();
        self.parts += 1;
        self.blocks.push(Block::SearchResult { source, title, passages });
    }

    fn add_media(&mut self, media_type: &str, title: Option<String>, data: Vec<u8>) -> Option<Unchecked> {
        let essence = media_type.split(';').next().unwrap_or_default().trim();
        let essence = essence[..essence.floor_char_boundary(64)].to_ascii_lowercase();
        let title = title.map(|title| self.label(&title, MAX_TITLE_BYTES)).filter(|title| !title.is_empty());
        if essence.starts_with("text/") {
            // As text it is valid in every API, and is cut and fenced like any other.
            let Ok(text) = str::from_utf8(&data) else {
                self.leave_out("A text document", "it is not UTF-8");
                return None;
            };
            self.add_text(&title.unwrap_or_default());
            self.add_text(text);
            return None;
        }
        let (kind, most) = match ImageType::from_media_type(&essence) {
            Some(image) => (MediaKind::Image(image), MAX_IMAGE_BYTES),
            None if essence == "application/pdf" => (MediaKind::Pdf, usize::MAX),
            None => {
                self.leave_out("A file", "it is not a JPEG, PNG, GIF, WebP, PDF or text");
                return None;
            }
        };
        if self.media >= MAX_MEDIA {
            self.leave_out(kind.noun(), "a result holds at most 20 images and PDFs");
        } else if data.len() > most.min(self.media_left) {
            self.leave_out(kind.noun(), "it is over the size limit");
        } else {
            (self.media, self.media_left) = (self.media + 1, self.media_left - data.len());
            return Some(Unchecked { kind, title, data });
        }
        None
    }

    pub(super) fn add_checked(&mut self, checked: Result<Block, (MediaKind, String)>) {
        match checked {
            Ok(block) => self.blocks.push(block),
            Err((kind, reason)) => self.leave_out(kind.noun(), &reason),
        }
    }

    fn leave_out(&mut self, what: &str, reason: &str) {
        self.note(format!("{what} was left out because {reason}."));
    }

    pub(super) fn note_escapes(&mut self, has_escapes: bool) {
        if has_escapes {
            self.note(ESCAPES_NOTE.into());
        }
    }

    /// There are only a few different notes, so dropping repeats bounds their number.
    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn finish(mut self) -> (Vec<Block>, Vec<String>) {
        if self.missing_bytes > 0 {
            let limit = if self.parts >= MAX_PARTS {
                format!("{MAX_PARTS} parts")
            } else {
                format_size(self.text_limit as u64)
            };
            self.notes.push(format!(
                "The output was cut at its limit of {limit}: {} more bytes are missing. Ask for a smaller part to see them.",
                self.missing_bytes
            ));
        }
        (self.blocks, self.notes)
    }
}
