//! Tells a plugin's author why a tool cannot be strict.

use serde_json::{Value, json};

use super::{Budget, Unfit, fit};
use crate::{Definition, Format};

/// Bounds the search for the property at fault, since each try reads the schema again.
const MAX_PROPERTIES_TRIED: usize = 32;

/// For each of `tools`, why a strict [`tool_list`](crate::tool_list) would leave it as it is, if it would.
pub fn strict_obstacles(format: Format, tools: &[Definition<'_>]) -> Vec<Option<String>> {
    let mut budget = Budget::PER_REQUEST;
    let obstacle = |tool| {
        fit(format, tool, &mut budget).err()?;
        let Err(own) = fit(format, tool, &mut { Budget::PER_REQUEST }) else {
            return Some(
                "the tools before it use up what one request may have; offer fewer at once".to_owned(),
            );
        };
        let subject = culprit(format, tool, own).map_or("the schema".to_owned(), |name| format!("`{name}`"));
        Some(format!("{subject} {}", predicate(own)))
    };
    tools.iter().map(obstacle).collect()
}

/// The first property that is unfit in the same way on its own.
fn culprit<'a>(format: Format, tool: &Definition<'a>, whole: Unfit) -> Option<&'a str> {
    let properties = tool.input_schema["properties"].as_object()?;
    let is_culprit = |(name, property): &(&String, &Value)| {
        let mut alone = json!({"type": "object", "properties": {*name: property}});
        for key in ["$defs", "definitions"] {
            alone[key] = tool.input_schema.get(key).cloned().unwrap_or_else(|| json!({}));
        }
        let alone = Definition { input_schema: &alone, ..*tool };
        fit(format, &alone, &mut { Budget::PER_REQUEST }).err() == Some(whole)
    };
    properties.iter().take(MAX_PROPERTIES_TRIED).find(is_culprit).map(|(name, _)| name.as_str())
}

fn predicate(unfit: Unfit) -> &'static str {
    match unfit {
        Unfit::FreeForm => {
            "takes a value of any type, or keys of the caller's choosing; give each value a type, and each \
             object its properties"
        }
        Unfit::Recursive => "refers to itself; give it a fixed depth",
        Unfit::Inexpressible => {
            "has a keyword, name or constant that the strict subset cannot say; simplify it"
        }
        Unfit::TooLarge => "is too deep, or has too many properties or enum values; split the tool",
        Unfit::OverBudget => {
            "has too many optional or union-typed parameters; require more, or split the tool"
        }
    }
}
