//! A plugin on the bare contract, which says and returns whatever a test tells it to.
//!
//! Each tool returns its input as text, unless the input is an [`Order`] with a reply.
#![cfg(target_arch = "wasm32")]

#[allow(unsafe_code, unreachable_pub, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

    use super::Raw;
    export!(Raw);
}
mod manifest;

use std::io::Write;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bindings::exports::toolcell::plugin::provider::Guest;
use bindings::toolcell::plugin::types::{
    Content, Context, Counter, Extension, Failure, FailureKind, Manifest, Media, Output, SearchResult,
};
use serde::Deserialize;

/// Where calls leave words for each other and for the test.
const BOARD: &str = "/data/board";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Order {
    /// Added to the board first.
    mark: Option<String>,
    /// The call goes on once this is on the board.
    wait_for: Option<String>,
    content: Option<Vec<Part>>,
    /// JSON as text, so that it can be malformed.
    structured: Option<String>,
    usage: Vec<(String, u32)>,
    /// A kind and a message.
    fail: Option<(String, String)>,
}

/// Media is a type and base64. A search result is a source, a title and passages.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Text(String),
    Image(String, String),
    Document(String, String),
    SearchResult(String, String, Vec<String>),
    Other(String),
}

struct Raw;

impl Guest for Raw {
    fn describe() -> Manifest {
        manifest::manifest()
    }

    fn call(tool: String, input: String, _: Context) -> Result<Output, Failure> {
        let input = manifest::standing_order(&tool).unwrap_or(input);
        let order: Order = serde_json::from_str(&input).unwrap();
        if let Some(word) = order.mark {
            let mut board = std::fs::File::options().append(true).open(BOARD).unwrap();
            board.write_all((word + " ").as_bytes()).unwrap();
        }
        while order.wait_for.as_ref().is_some_and(|word| !is_on_board(word)) {
            std::thread::sleep(Duration::from_millis(10));
        }
        let usage = order.usage.into_iter().map(|(name, amount)| Counter { name, amount }).collect();
        if let Some((kind, message)) = order.fail {
            let kind = match kind.as_str() {
                "invalid-input" => FailureKind::InvalidInput,
                "denied" => FailureKind::Denied,
                _ => FailureKind::Failed,
            };
            return Err(Failure { kind, message, usage, extensions: Vec::new() });
        }
        let content = order.content.unwrap_or(vec![Part::Text(input)]).into_iter().map(content).collect();
        Ok(Output { content, structured: order.structured, usage, extensions: Vec::new() })
    }
}

fn is_on_board(word: &str) -> bool {
    std::fs::read_to_string(BOARD).unwrap().split(' ').any(|marked| marked == word)
}

fn content(part: Part) -> Content {
    let media = |media_type: String, data: String| Media {
        media_type,
        data: BASE64_STANDARD.decode(data).unwrap(),
        title: Some("A title".to_owned()),
        extensions: Vec::new(),
    };
    match part {
        Part::Text(text) => Content::Text(text),
        Part::Image(media_type, data) => Content::Image(media(media_type, data)),
        Part::Document(media_type, data) => Content::Document(media(media_type, data)),
        Part::SearchResult(source, title, passages) => {
            Content::SearchResult(SearchResult { source, title, passages, extensions: Vec::new() })
        }
        Part::Other(name) => Content::Other(Extension { name, value: "null".to_owned() }),
    }
}
