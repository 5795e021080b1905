//! Tells a plugin's author why a tool cannot be strict.

use serde_json::{Value, json};

use super::{Obstacle, StrictBudget, fit};
use crate::{Definition, Format};

/// Bounds the search for the property at fault, since each try reads the schema again.
const MAX_PROPERTIES_TRIED: usize = 32;

/// For each of `tools`, why a strict [`tool_list`](crate::tool_list) would leave it as it is, if it would.
pub fn strict_obstacles(format: Format, tools: &[Definition<'_>]) -> Vec<Option<String>> {
    let mut budget = StrictBudget::PER_REQUEST;
    let obstacle = |tool| {
        fit(format, tool, &mut budget).err()?;
        let Err(own) = fit(format, tool, &mut { StrictBudget::PER_REQUEST }) else {
            return Some(
                "the tools before it use up what one request may have; offer fewer at once".to_owned(),
            );
        };
        let subject = culprit(format, tool, own).map_or("the schema".to_owned(), |name| format!("`{name}`"));
        Some(format!("{subject} {own}"))
    };
    tools.iter().map(obstacle).collect()
}

/// The first property that is unfit in the same way on its own.
fn culprit<'a>(format: Format, tool: &Definition<'a>, whole: Obstacle) -> Option<&'a str> {
    let properties = tool.input_schema["properties"].as_object()?;
    let is_culprit = |(name, property): &(&String, &Value)| {
        let mut alone = json!({"type": "object", "properties": {*name: property}});
        for key in ["$defs", "definitions"] {
            alone[key] = tool.input_schema.get(key).cloned().unwrap_or_else(|| json!({}));
        }
        let alone = Definition { input_schema: &alone, ..*tool };
        fit(format, &alone, &mut { StrictBudget::PER_REQUEST }).err() == Some(whole)
    };
    properties.iter().take(MAX_PROPERTIES_TRIED).find(is_culprit).map(|(name, _)| name.as_str())
}
