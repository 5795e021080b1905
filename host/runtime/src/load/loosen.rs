//! Loosens the definition of a tool that a plugin found, where the host could not take it as it is.
//!
//! The operator cannot mend a server's schema, and the server checks its input anyway.

use serde_json::Value;
use toolcell_sandbox::contract::Tool;

/// Ever looser forms of `tool`.
pub(super) fn forms(tool: &Tool) -> impl Iterator<Item = Tool> {
    let without_output = || Tool { output_schema: None, ..tool.clone() };
    let loosen = move |step| match step {
        0 => tool.output_schema.is_some().then(without_output),
        _ => Some(Tool { input_schema: without_patterns(&tool.input_schema)?, ..without_output() }),
    };
    (0..2).filter_map(loosen)
}

/// Patterns come in many dialects, and a plugin may have only so many.
fn without_patterns(schema: &str) -> Option<String> {
    let mut schema = toolcell_wire::parse_json(schema.as_bytes()).ok()?;
    drop_patterns(&mut schema);
    Some(schema.to_string())
}

fn drop_patterns(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(drop_patterns),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    keywords.shift_remove("pattern");
    if keywords.shift_remove("patternProperties").is_some() {
        keywords.insert("additionalProperties".into(), true.into());
    }
    // Looser branches may no longer exclude each other.
    if !keywords.contains_key("anyOf")
        && let Some(branches) = keywords.shift_remove("oneOf")
    {
        keywords.insert("anyOf".into(), branches);
    }
    // Under these, a looser schema would make a stricter whole.
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "oneOf" | "not" | "if" | "then" | "else"));
    for (keyword, argument) in keywords {
        match (keyword.as_str(), argument) {
            ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => {}
            ("properties" | "$defs" | "definitions" | "dependentSchemas", Value::Object(named)) => {
                named.values_mut().for_each(drop_patterns);
            }
            (_, argument) => drop_patterns(argument),
        }
    }
}

#[test]
fn patterns_go_and_a_property_of_that_name_stays() {
    use serde_json::json;
    let schema = json!({
        "properties": {"pattern": {"oneOf": [{"pattern": "(?<x"}, {"const": {"pattern": "kept"}}]}},
        "patternProperties": {"^x-": {}},
        "additionalProperties": false,
    });
    let loose = json!({
        "properties": {"pattern": {"anyOf": [{}, {"const": {"pattern": "kept"}}]}},
        "additionalProperties": true,
    });
    assert_eq!(without_patterns(&schema.to_string()), Some(loose.to_string()));
}
