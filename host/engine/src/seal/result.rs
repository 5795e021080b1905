//! A sealed result.

use serde_json::Value;
use toolcell_policy::ToolSearch;
use toolcell_wire::{Answer, Block, Call, Fence, plain_text};

use crate::call::{NestedOutcome, NestedOutput, Receipt};
use crate::error::{ErrorCode, ToolError};

/// The result of one call: bounded, with hidden characters escaped, and valid for every model API.
#[derive(Debug, Default)]
pub struct ToolResult {
    /// The guest's words, which go inside the fence.
    pub(super) blocks: Vec<Block>,
    /// The host's words, which go outside it.
    pub(super) notes: Vec<String>,
    pub(super) structured: Option<Value>,
    pub(super) error: Option<ToolError>,
    pub(super) fence: Option<Fence>,
    pub(crate) receipt: Receipt,
    pub(crate) progress: Progress,
    pub(super) has_output_schema: bool,
}

/// How far a call got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// No tool has its name, or the caller may not use that tool. The two look the same.
    UnknownTool,
    /// Its batch refused it, or its input could not be read.
    NotStarted,
    /// It went through the pipeline, so its receipt is its own.
    #[default]
    Started,
}

impl ToolResult {
    /// A failure in the host's words. The message must hold nothing that a running guest chose.
    pub fn refused(error: ToolError) -> Self {
        Self {
            notes: vec![format!("{}: {}", error.code, error.message)],
            error: Some(error),
            ..Self::default()
        }
    }

    /// A search's result. `definitions` were checked as they loaded, and are still their plugins' words.
    pub(crate) fn found((definitions, notes): (String, Vec<String>)) -> Self {
        let blocks = if definitions.is_empty() { Vec::new() } else { vec![Block::Text(definitions)] };
        Self { blocks, notes, fence: Some(Fence::new(ToolSearch::SEARCH, rand::random())), ..Self::default() }
    }

    /// The result as the parent of a nested call gets it.
    pub(crate) fn into_nested(self) -> NestedOutcome {
        let Self { mut blocks, notes, structured, error, .. } = self;
        if let Some(ToolError { code, mut message }) = error {
            // Where the message is the guest's, the first note has what the host saw.
            let advice = notes.first().and_then(|note| note.split_once(": ")).map(|(_, advice)| advice);
            let is_guests_verdict = matches!(code, ErrorCode::ToolError | ErrorCode::InvalidInput);
            if let Some(advice) = advice.filter(|advice| !is_guests_verdict && *advice != message) {
                message.extend([" ", advice]);
            }
            return Err(ToolError { code, message });
        }
        let text = plain_text(&blocks);
        blocks.retain(|block| block.file().is_some());
        Ok(NestedOutput { text, structured: structured.map(|value| value.to_string()), media: blocks, notes })
    }

    /// What the tool returned, unfenced.
    pub fn content(&self) -> &[Block] {
        &self.blocks
    }

    /// What the host adds: that something was cut or left out, or what to do about an error.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Satisfies the tool's output schema, if it has one. Left out, with a note, when over the `output` limit.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_ref()
    }

    /// Why the call failed, or None if it succeeded.
    pub fn error(&self) -> Option<&ToolError> {
        self.error.as_ref()
    }

    /// What the call used, did and was refused.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// How far the call got.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Whether the version of the tool that ran has an output schema.
    pub fn has_output_schema(&self) -> bool {
        self.has_output_schema
    }

    /// This result as the answer to `call`, for a codec to write.
    pub fn answer<'a>(&'a self, call: &'a Call) -> Answer<'a> {
        let (blocks, notes) = (&self.blocks, &self.notes);
        Answer { call, blocks, is_error: self.error.is_some(), fence: self.fence.as_ref(), notes }
    }

    pub(crate) fn media_bytes(&self) -> usize {
        self.blocks.iter().filter_map(Block::file).map(<[u8]>::len).sum()
    }

    pub(crate) fn drop_media(&mut self) {
        if self.blocks.extract_if(.., |block| block.file().is_some()).count() > 0 {
            self.notes
                .push("Images and PDFs were left out: this turn has too many. Ask for fewer at once.".into());
        }
    }
}
