//! `x-mcp-header`: arguments that the stateless generation repeats as headers, for a server's proxies.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json;
use crate::transport::header_value;

const KEYWORD: &str = "x-mcp-header";
const MAX_HEADERS: usize = 32;
const MAX_NAME_BYTES: usize = 128;
/// All paths together, which keeps a binding small.
const MAX_PATH_BYTES: usize = 8192;
/// Every whole number below this is an exact `f64`.
const EXACT_LIMIT: f64 = (1u64 << 53) as f64;

#[derive(Serialize, Deserialize)]
pub(crate) struct ParameterHeader {
    /// What follows `Mcp-Param-`.
    name: String,
    /// The properties that lead to the argument, under the server's names.
    path: Vec<String>,
}

/// The headers that an input schema asks for. MCP demands that a tool with a wrong one is left out.
pub(crate) fn find(schema: &Value) -> Result<Vec<ParameterHeader>, String> {
    let mut found = Vec::new();
    visit(schema, &mut Vec::new(), true, &mut found).map_err(|fault| format!("its `{KEYWORD}` {fault}"))?;
    Ok(found)
}

/// `is_reachable` says that only `properties` lead here. The JSON parser has bounded the depth.
fn visit<'a>(
    schema: &'a Value,
    path: &mut Vec<&'a str>,
    is_reachable: bool,
    found: &mut Vec<ParameterHeader>,
) -> Result<(), &'static str> {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let members = value.as_object().into_iter().flatten();
        match keyword.as_str() {
            KEYWORD if !is_reachable || path.is_empty() => return Err("is not on a plain property"),
            KEYWORD => add(value, &schema["type"], path, found)?,
            "properties" => {
                for (name, property) in members {
                    path.push(name);
                    visit(property, path, is_reachable, found)?;
                    path.pop();
                }
            }
            "$defs" | "definitions" | "dependentSchemas" | "patternProperties" => {
                members.into_iter().try_for_each(|(_, member)| visit(member, path, false, found))?;
            }
            "additionalProperties"
            | "allOf"
            | "anyOf"
            | "contains"
            | "contentSchema"
            | "else"
            | "if"
            | "items"
            | "not"
            | "oneOf"
            | "prefixItems"
            | "propertyNames"
            | "then"
            | "unevaluatedItems"
            | "unevaluatedProperties" => {
                let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                list.iter().try_for_each(|member| visit(member, path, false, found))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn add(
    name: &Value,
    kind: &Value,
    path: &[&str],
    found: &mut Vec<ParameterHeader>,
) -> Result<(), &'static str> {
    let is_token = |name: &&str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
    };
    let name = name.as_str().filter(is_token).ok_or("is not a valid header name")?;
    if !matches!(kind.as_str(), Some("string" | "integer" | "boolean")) {
        return Err("is on a property that is not a string, an integer or a boolean");
    }
    if found.iter().any(|header| header.name.eq_ignore_ascii_case(name)) {
        return Err("names one header twice");
    }
    found.push(ParameterHeader {
        name: name.to_owned(),
        path: path.iter().map(|&it| it.to_owned()).collect(),
    });
    let path_bytes: usize = found.iter().flat_map(|header| &header.path).map(String::len).sum();
    if found.len() > MAX_HEADERS || path_bytes > MAX_PATH_BYTES {
        return Err("is on too many properties");
    }
    Ok(())
}

impl ParameterHeader {
    /// The header's name and value, unless the argument is absent or `null`.
    pub(crate) fn fill(&self, arguments: &RawValue) -> Option<(String, String)> {
        let value =
            self.path.iter().try_fold(arguments, |object, name| json::fields(Some(object), [name])[0])?;
        let text = match (value.get().as_bytes().first()?, value.get().parse::<f64>()) {
            (b'{' | b'[', _) => return None,
            (b'"', _) => json::text(Some(value))?,
            // JSON Schema takes `1.0` and `1e2` for integers, and a header holds only digits.
            (_, Ok(number)) if number.fract() == 0.0 && number.abs() < EXACT_LIMIT => {
                (number as i64).to_string()
            }
            _ => value.get().to_owned(),
        };
        Some((format!("mcp-param-{}", self.name), header_value(&text)))
    }
}
