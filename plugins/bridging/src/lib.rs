//! What the MCP and OpenAPI bridges share: schemas from the wild, made acceptable to the host and to model APIs.
//!
//! A repair only loosens, since the server still checks what it gets. So the result accepts every value that the
//! original does, read as the host reads it: an object that lists its properties takes no others unless it says so.
//! The one exception is in an input, where a field with `properties` or `items` and no `type` is taken to be an
//! object or an array.

mod dialect;
mod fit;
mod keywords;
mod loops;
mod references;
mod renames;
mod root;
mod shape;
#[cfg(test)]
mod tests;
mod text;
mod walk;

use serde_json::Value;

use crate::dialect::Purpose;
pub use crate::renames::Renames;
pub use crate::text::shorten;

/// A tool's input, as the model is shown it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolInput {
    /// A JSON Schema 2020-12 for an object, within the host's limits.
    pub schema: Value,
    /// The properties that the model knows by another name than the server does.
    pub renames: Renames,
}

/// Makes a tool's input schema from one in any dialect. It fails only on a value that describes no input at all.
pub fn tool_input(schema: Value) -> Result<ToolInput, String> {
    match schema {
        Value::Object(_) | Value::Null | Value::Bool(true) => {}
        Value::Bool(false) => return Err("its input schema is `false`, which no input satisfies".into()),
        _ => return Err("its input schema is not a JSON object".into()),
    }
    let (schema, mut definitions) = dialect::repair(&schema, Purpose::Input);
    let mut schema = root::into_object(schema, &mut definitions);
    let renames = Renames::apply(&mut schema);
    Ok(ToolInput { schema: fit::within_limits(schema, definitions), renames })
}

/// Makes a tool's output schema from one in any dialect. None if the value is no schema, or says nothing.
pub fn tool_output(schema: Value) -> Option<Value> {
    schema.as_object()?;
    let (mut schema, mut definitions) = dialect::repair(&schema, Purpose::Output);
    loops::cut(&mut schema, &mut definitions);
    Some(fit::within_limits(schema, definitions)).filter(|schema| *schema != serde_json::json!({}))
}
