//! A sealed result.

use serde_json::Value;
use toolcell_policy::ToolSearch;
use toolcell_wire::{Answer, Block, Call, Fence};

use crate::call::Receipt;
use crate::error::ToolError;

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

    pub(super) fn set_guest_message(&mut self, blocks: Vec<Block>, notes: Vec<String>) {
        if let (Some(error), [Block::Text(message)]) = (&mut self.error, &blocks[..]) {
            error.message.clone_from(message);
        }
        self.blocks = blocks;
        self.notes.extend(notes);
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
        self.blocks.iter().filter_map(media_bytes).sum()
    }

    pub(crate) fn drop_media(&mut self) {
        if self.blocks.extract_if(.., |block| media_bytes(block).is_some()).count() > 0 {
            self.notes
                .push("Images and PDFs were left out: this turn has too many. Ask for fewer at once.".into());
        }
    }
}

fn media_bytes(block: &Block) -> Option<usize> {
    match block {
        Block::Image { data, .. } | Block::Pdf { data, .. } => Some(data.len()),
        Block::Text(_) | Block::SearchResult { .. } => None,
    }
}
