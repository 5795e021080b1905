//! Decides what of a tool's output goes into its result, within what the model's API accepts.

mod budget;
mod gif;
mod layout;

use std::borrow::Cow;

pub use self::budget::OutputBudget;
pub use self::layout::search_result_text;
pub(crate) use self::layout::{ResultLayout, ResultPart};
use crate::text::is_blank;
use crate::{Block, Call, Fence, Format};

const NO_OUTPUT: &str = "The tool finished and returned no output.";
const NO_REASON: &str = "The tool failed and gave no reason.";
const ONLY_MEDIA: &str =
    "The tool returned only images or PDFs, which a program cannot take. Call it directly.";
const NO_ROOM: &str = "The tool ran, but this message has no room for its result. Ask for less at a time.";

/// The outcome of one call.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    /// The call that this answers.
    pub call: &'a Call,
    /// What the guest gave.
    pub blocks: &'a [Block],
    /// Whether the call failed.
    pub is_error: bool,
    /// The markers to put around `blocks`; `None` for a trusted plugin.
    pub fence: Option<&'a Fence>,
    /// The host's own words, which follow the fence.
    pub notes: &'a [String],
}

impl<'a> Answer<'a> {
    /// The parts of its result, of which there is at least one.
    pub(crate) fn parts(
        &self,
        format: Format,
        text_only: bool,
        room: &mut OutputBudget,
    ) -> Vec<ResultPart<'a>> {
        // Only Anthropic's results have an error flag.
        let heading = (self.is_error && format != Format::Anthropic).then_some("Error:");
        let layout = ResultLayout { format, text_only, heading, fence: self.fence };
        let parts = layout.arrange(self.blocks, self.notes, room);
        let instead = if self.is_error { NO_REASON } else { NO_OUTPUT };
        if parts.is_empty() { layout.arrange(&[], &[instead.to_owned()], room) } else { parts }
    }

    /// The result for a vendor's program, which parses it: text with nothing added. Also gives whether it is an error.
    pub(crate) fn bare(&self, format: Format, room: &mut OutputBudget) -> (Vec<ResultPart<'a>>, bool) {
        let text = plain_text(self.blocks);
        let has_only_media =
            is_blank(&text) && self.blocks.iter().any(|block| !matches!(block, Block::Text(_)));
        let unusable = |reason: &str| (vec![ResultPart::Text(format!("Error: {reason}"))], true);
        if self.is_error {
            (Answer { fence: None, ..*self }.parts(format, true, room), true)
        } else if has_only_media {
            unusable(ONLY_MEDIA)
        } else if is_blank(&text) {
            // No API takes a blank text part.
            (Vec::new(), false)
        } else if room.take_whole_text(text.len()) {
            (vec![ResultPart::Text(text)], false)
        } else {
            unusable(NO_ROOM)
        }
    }
}

/// All the text of `blocks`, with a line break between them.
pub fn plain_text(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text(text) => Some(Cow::Borrowed(text.as_str())),
        Block::SearchResult { source, title, passages } => {
            Some(search_result_text(source, title, passages).into())
        }
        Block::Image { .. } | Block::Pdf { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}
