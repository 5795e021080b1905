//! MCP's rules for `x-mcp-header`. A client drops a tool that breaks one.

use std::collections::HashSet;

use serde_json::Value;

const KEYWORD: &str = "x-mcp-header";

/// Lists the broken rules, each in words that follow "`x-mcp-header`".
pub(super) fn faults(schema: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    visit(schema, Some(""), &mut HashSet::new(), &mut faults);
    faults
}

/// `path` names the property that `schema` describes. It is None below any keyword other than `properties`.
fn visit(schema: &Value, path: Option<&str>, names: &mut HashSet<String>, faults: &mut Vec<String>) {
    for item in schema.as_array().into_iter().flatten() {
        visit(item, None, names, faults);
    }
    for (keyword, argument) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            KEYWORD => faults.extend(fault(schema, path, names)),
            "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
            | "definitions" => {
                for (name, inner) in argument.as_object().into_iter().flatten() {
                    let path = path.filter(|_| keyword == "properties").map(|path| format!("{path}.{name}"));
                    visit(inner, path.as_deref(), names, faults);
                }
            }
            // These hold data, not schemas.
            "default" | "const" | "enum" | "examples" | "dependentRequired" => {}
            _ => visit(argument, None, names, faults),
        }
    }
}

fn fault(schema: &Value, path: Option<&str>, names: &mut HashSet<String>) -> Option<String> {
    let header = &schema[KEYWORD];
    let Some(property) = path.and_then(|path| path.strip_prefix('.')) else {
        return Some(format!("{header} must be on a property that only `properties` lead to"));
    };
    let is_token = |name: &&str| {
        !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
    };
    let rule = match header.as_str().filter(is_token) {
        None => "must be a header's name, such as \"Region\"",
        Some(name) if !names.insert(name.to_ascii_lowercase()) => {
            "must differ from the others, whatever the case"
        }
        Some(_) if matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean")) => return None,
        Some(_) => "needs the one type string, integer or boolean",
    };
    Some(format!("{header} on `{property}` {rule}"))
}
