//! Decides what of a tool's output goes into its result, within what the model's API accepts.

mod budget;
mod gif;
mod layout;

pub use self::budget::OutputBudget;
pub use self::layout::search_result_text;
pub(crate) use self::layout::{ResultLayout, ResultPart};
use crate::{Block, Call, Fence, Format};

const NO_OUTPUT: &str = "The tool finished and returned no output.";
const NO_REASON: &str = "The tool failed and gave no reason.";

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
}
