//! Decides what a result holds, and in what order: heading, fence, guest output, fence, notes.

use std::collections::BTreeMap;

use super::budget::{Omission, OutputBudget};
use super::gif;
use crate::text::{is_blank, non_blank, prefix};
use crate::{Block, Fence, Format, ImageType};

const PDF_TITLE_BYTES: usize = 500;
/// The bytes counted for the JSON around a search result or passage, so that a flood of tiny ones is still bounded.
const WRAPPER_BYTES: usize = 80;
/// Enough for both markers of a fence.
const FENCE_BYTES: usize = 160;
const FENCED_SOURCE: &str = "untrusted tool output";

/// A piece of a result that the API will accept. No text is blank, and no two texts are adjacent.
pub(crate) enum ResultPart<'a> {
    Text(String),
    Image(ImageType, &'a [u8]),
    Pdf { title: Option<&'a str>, data: &'a [u8] },
    SearchResult { source: String, title: String, passages: Vec<String> },
}

#[derive(Clone, Copy)]
pub(crate) struct ResultLayout<'f> {
    pub(crate) format: Format,
    pub(crate) text_only: bool,
    /// The host's words before the fence.
    pub(crate) heading: Option<&'static str>,
    pub(crate) fence: Option<&'f Fence>,
}

impl ResultLayout<'_> {
    /// Arranges one result. It has no parts if there is neither output nor a note.
    pub(crate) fn arrange<'a>(
        self,
        blocks: &'a [Block],
        notes: &[String],
        room: &mut OutputBudget,
    ) -> Vec<ResultPart<'a>> {
        let notes = notes.iter().map(String::as_str).filter(|note| !is_blank(note));
        if let Some(mut results) = self.as_search_results(blocks, room) {
            if let Some(ResultPart::SearchResult { passages, .. }) = results.last_mut() {
                passages.extend(notes.map(str::to_owned));
            }
            return results;
        }

        // The usual result is one fenced text, which is given its whole size at once and so is copied once.
        let size = if let [Block::Text(text)] = blocks { text.len() } else { 0 } + FENCE_BYTES;
        let opening = |fence: &Fence| ResultPart::Text(String::with_capacity(size) + fence.open());
        let mut parts = Vec::from_iter(self.fence.map(opening));
        let left_out = self.append_blocks(&mut parts, blocks, room);
        let mut separator = ' ';
        match (self.fence, parts.as_slice()) {
            // A fence with nothing inside it is left out.
            (Some(fence), [ResultPart::Text(text)]) if text.len() == fence.open().len() => parts.clear(),
            (Some(fence), _) => {
                append_text(&mut parts, fence.close());
                separator = '\n';
            }
            (None, _) => {}
        }
        notes.for_each(|note| append_text(&mut parts, note));
        left_out.notes().for_each(|note| append_text(&mut parts, &note));
        if let Some(heading) = self.heading.filter(|_| !parts.is_empty()) {
            prepend_text(&mut parts, heading, separator);
        }
        parts
    }

    /// Anthropic's own search results, which cannot share a result with anything else, even a fence.
    fn as_search_results<'a>(
        self,
        blocks: &'a [Block],
        room: &mut OutputBudget,
    ) -> Option<Vec<ResultPart<'a>>> {
        if self.format != Format::Anthropic || self.text_only {
            return None;
        }
        let mut results = Vec::new();
        let mut bytes = 0;
        for block in blocks {
            let (source, title, passages) = match block {
                Block::SearchResult { source, title, passages } => (source, title, passages),
                Block::Text(text) if is_blank(text) => continue,
                _ => return None,
            };
            let mut passages: Vec<_> =
                passages.iter().filter(|passage| !is_blank(passage)).cloned().collect();
            if passages.is_empty() {
                passages.push("(no text)".to_owned());
            }
            let (source, title) = if let Some(fence) = self.fence {
                // The model reads these two fields as well, so the guest's words move inside the fence.
                let labels = search_result_text(source, title, &[]);
                passages.first_mut()?.insert_str(0, &format!("{}\n{labels}", fence.open()));
                passages.last_mut()?.push_str(&format!("\n{}", fence.close()));
                let source = if is_link(source) { source } else { FENCED_SOURCE };
                (source.to_owned(), format!("Result {}", results.len() + 1))
            } else {
                let or = |text, instead: &str| non_blank(text).unwrap_or(instead).to_owned();
                (or(source, "(no source)"), or(title, "(no title)"))
            };
            bytes += WRAPPER_BYTES + source.len() + title.len();
            bytes += passages.iter().map(|passage| WRAPPER_BYTES + passage.len()).sum::<usize>();
            results.push(ResultPart::SearchResult { source, title, passages });
        }
        (!results.is_empty() && room.take_whole_text(bytes)).then_some(results)
    }

    fn append_blocks<'a>(
        self,
        parts: &mut Vec<ResultPart<'a>>,
        blocks: &'a [Block],
        room: &mut OutputBudget,
    ) -> LeftOut {
        let (mut left_out, is_responses) = (LeftOut::default(), self.format == Format::OpenAiResponses);
        for block in blocks {
            match block {
                Block::Text(text) => append_text(parts, left_out.cut(text, room)),
                Block::SearchResult { source, title, passages } => {
                    append_text(parts, left_out.cut(&search_result_text(source, title, passages), room));
                }
                Block::Image { .. } if self.text_only => left_out.count("image", Omission::TextOnly),
                Block::Image { media_type: ImageType::Gif, data, .. }
                    if is_responses && !gif::is_still(data) =>
                {
                    left_out.count("image", Omission::AnimatedGif);
                }
                Block::Image { media_type, data, width, height } => {
                    match room.take_image(data, *width, *height) {
                        Ok(()) => parts.push(ResultPart::Image(*media_type, data)),
                        Err(omission) => left_out.count("image", omission),
                    }
                }
                Block::Pdf { .. } if self.text_only => left_out.count("PDF", Omission::TextOnly),
                Block::Pdf { title, data, pages } => {
                    let title = title.as_deref().and_then(|title| non_blank(prefix(title, PDF_TITLE_BYTES)));
                    match room.take_pdf(data, *pages) {
                        Ok(()) => {
                            // A Responses file has no field for a title.
                            if let Some(title) = title.filter(|_| is_responses) {
                                append_text(parts, &format!("Document: {title}"));
                            }
                            parts.push(ResultPart::Pdf { title, data });
                        }
                        Err(omission) => left_out.count("PDF", omission),
                    }
                }
            }
        }
        left_out
    }
}

/// What one result had no room for. It is tallied, so a thousand images cost one note.
#[derive(Default)]
struct LeftOut {
    text_bytes: usize,
    media: BTreeMap<(&'static str, Omission), usize>,
}

impl LeftOut {
    fn cut<'a>(&mut self, text: &'a str, room: &mut OutputBudget) -> &'a str {
        let kept = room.take_text(text);
        self.text_bytes += text.len() - kept.len();
        kept
    }

    fn count(&mut self, noun: &'static str, omission: Omission) {
        *self.media.entry((noun, omission)).or_default() += 1;
    }

    fn notes(self) -> impl Iterator<Item = String> {
        let text = (self.text_bytes > 0).then(|| {
            format!(
                "{} bytes of text were left out: this message is full. Ask for less at a time.",
                self.text_bytes
            )
        });
        text.into_iter().chain(self.media.into_iter().map(|((noun, omission), count)| match count {
            1 => format!("1 {noun} was left out: {omission}."),
            _ => format!("{count} {noun}s were left out: {omission}."),
        }))
    }
}

/// Whether `source` is a plain link. A link may stand outside the fence, because a citation is of no use without it.
fn is_link(source: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/?#@&=+%(),".contains(&byte);
    (source.starts_with("https://") || source.starts_with("http://")) && source.bytes().all(is_allowed)
}

/// Writes a search result as text, for where nothing else is accepted.
pub fn search_result_text(source: &str, title: &str, passages: &[String]) -> String {
    let labelled = [("Title: ", title), ("Source: ", source)].into_iter();
    let lines = labelled.chain(passages.iter().map(|passage| ("", passage.as_str())));
    lines.filter(|(_, text)| !is_blank(text)).flat_map(|(label, text)| [label, text, "\n"]).collect()
}

fn append_text(parts: &mut Vec<ResultPart<'_>>, text: &str) {
    match parts.last_mut() {
        _ if is_blank(text) => {}
        Some(ResultPart::Text(last)) => last.extend(["\n", text]),
        _ => parts.push(ResultPart::Text(text.to_owned())),
    }
}

fn prepend_text(parts: &mut Vec<ResultPart<'_>>, text: &str, separator: char) {
    match parts.first_mut() {
        Some(ResultPart::Text(first)) => first.insert_str(0, &format!("{text}{separator}")),
        _ => parts.insert(0, ResultPart::Text(text.to_owned())),
    }
}
