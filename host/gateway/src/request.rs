//! Reads a client's body. Selectors are held to the rules of a call's input, since their `parameters` go to tools.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_wire::{JsonError, parse_exact, parse_json};

use crate::json::Loose;
use crate::offering::selected;

#[derive(Deserialize)]
struct Written<'a> {
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
}

/// Fails if a selector with `parameters` cannot be read as it was sent, as when it has a key twice.
pub fn parse_request(text: &[u8]) -> Result<Value, JsonError> {
    let body = parse_json(text)?;
    let has_parameters = |tool: &Value| selected(&tool["type"]).is_some() && tool.get("parameters").is_some();
    let tools = body["tools"].items();
    if tools.iter().any(has_parameters) {
        let written: Written<'_> =
            serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?;
        for (_, selector) in tools.iter().zip(written.tools).filter(|(tool, _)| has_parameters(tool)) {
            parse_exact(selector.get().as_bytes())?;
        }
    }
    Ok(body)
}
