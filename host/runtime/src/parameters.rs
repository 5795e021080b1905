//! The settings that a caller gives a tool, and what they mean to the host.

use serde_json::{Value, json};

use crate::catalog::Tool;
use crate::schema::Reading;

impl Tool {
    /// A caller's `parameters` as the tool will get them. The error names each bad field.
    pub async fn check_parameters(&self, parameters: &Value) -> Result<Option<Value>, String> {
        let (name, is_given) = (self.name(), !parameters.is_null() && *parameters != json!({}));
        let Some(schema) = &self.definition.parameters else {
            return if is_given {
                Err(format!("`{name}` takes no `parameters`. Leave them out."))
            } else {
                Ok(None)
            };
        };
        let parameters = if is_given { parameters.clone() } else { json!({}) };
        match schema.check(parameters, Reading::Strict, &self.plugin.heavy_work).await {
            Ok(parameters) => Ok(is_given.then_some(parameters)),
            Err(faults) => Err(format!("the `parameters` do not fit `{name}`: {}.", faults.join("; "))),
        }
    }

    /// Whether its parameters schema has this property.
    pub fn has_parameter(&self, name: &str) -> bool {
        !self.parameter_schema(name).is_null()
    }

    /// What these `parameters` call this use of the tool, if it can be offered several times.
    pub fn label<'a>(&self, parameters: &'a Value) -> Option<&'a str> {
        self.marked(parameters, "x-names-tool")?.as_str()
    }

    /// Whether these `parameters` set a limit that each call must check against all before it.
    pub(crate) fn spans_request(&self, parameters: &Value) -> bool {
        self.marked(parameters, "x-spans-request").is_some()
    }

    fn marked<'a>(&self, parameters: &'a Value, mark: &str) -> Option<&'a Value> {
        let mut given = parameters.as_object()?.iter().filter(|(_, value)| !value.is_null());
        given.find(|(name, _)| self.parameter_schema(name)[mark] == true).map(|(_, value)| value)
    }

    fn parameter_schema(&self, name: &str) -> &Value {
        self.definition
            .parameters
            .as_ref()
            .map_or(&Value::Null, |schema| &schema.document()["properties"][name])
    }
}
