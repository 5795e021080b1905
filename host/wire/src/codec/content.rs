//! The parts of a result, ready to be serialized in one API's shape.

use std::fmt;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::{Serialize, Serializer};

use super::{anthropic, responses};
use crate::answer::{ResultLayout, ResultPart};
use crate::{Block, Format, OutputBudget};

/// Enough for the JSON around one part.
const WRAPPER_BYTES: usize = 96;

/// One result's content, which serializes as an array of its format's parts.
pub struct Content<'a> {
    pub(super) format: Format,
    pub(super) parts: Vec<ResultPart<'a>>,
}

impl<'a> Content<'a> {
    /// `blocks` unfenced, and then `notes` as text. It may be empty.
    pub fn new(format: Format, blocks: &'a [Block], notes: &[String]) -> Self {
        let text_only = format == Format::OpenAiChat;
        let layout = ResultLayout { format, text_only, heading: None, fence: None };
        Self { format, parts: layout.arrange(blocks, notes, &mut OutputBudget::default()) }
    }

    /// About how long its JSON is.
    pub fn json_bytes(&self) -> usize {
        let text = |text: &String| WRAPPER_BYTES + text.len() + text.len() / 16;
        let part = |part: &ResultPart<'_>| match part {
            ResultPart::Text(own) => text(own),
            ResultPart::Image(_, data) | ResultPart::Pdf { data, .. } => WRAPPER_BYTES + data.len() / 3 * 4,
            ResultPart::SearchResult { source, passages, .. } => {
                passages.iter().chain([source]).map(text).sum()
            }
        };
        self.parts.iter().map(part).sum()
    }

    /// A lone text is written as a string, which every compatible server understands.
    pub(super) fn string_or_parts(&self) -> StringOrParts<'_> {
        match self.parts.as_slice() {
            [] => StringOrParts::String(""),
            [ResultPart::Text(text)] => StringOrParts::String(text),
            _ => StringOrParts::Parts(self),
        }
    }
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.format {
            // Chat takes only text, and writes it as Anthropic does.
            Format::Anthropic | Format::OpenAiChat => {
                serializer.collect_seq(self.parts.iter().map(anthropic::turn::part))
            }
            Format::OpenAiResponses => serializer.collect_seq(self.parts.iter().map(responses::turn::part)),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum StringOrParts<'a> {
    String(&'a str),
    Parts(&'a Content<'a>),
}

/// Bytes that are written as a string of Base64, with no copy in between.
#[derive(Clone, Copy)]
pub struct Base64<'a>(pub &'a [u8]);

impl fmt::Display for Base64<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Base64Display::new(self.0, &BASE64_STANDARD).fmt(f)
    }
}

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
