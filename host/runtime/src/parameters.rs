//! The settings that a caller gives a tool, and what they mean to the host.

use serde_json::{Value, json};
use toolcell_sandbox::{Call, Run, contract};

use crate::catalog::Tool;
use crate::pipeline::context;
use crate::schema::Reading;
use crate::visible::visible_line;

impl Tool {
    /// A caller's `parameters` as the tool will get them. The error names each bad field.
    pub async fn check_parameters(&self, parameters: &Value) -> Result<Option<Value>, String> {
        let Some(parameters) = self.fit_parameters(parameters).await? else { return Ok(None) };
        let unusable = |reason: &str| {
            let reason = visible_line(&reason[..reason.floor_char_boundary(500)]);
            format!("`{}` cannot use these `parameters`: {reason}", self.name())
        };
        if let Err(error) = toolcell_wire::parse_exact(parameters.to_string().as_bytes()) {
            return Err(unusable(&error.to_string()));
        }
        if let Some((field, Value::String(model))) = self.marked(&parameters, "x-names-model")
            && let Err(refusal) = self.plugin.sandboxed.check_model(model)
        {
            let reason = refusal.reason;
            return Err(unusable(&format!("`{field}` is {model:.128}, and {reason}. Choose another.")));
        }
        match self.objection(&parameters).await {
            Some(objection) => Err(unusable(&objection)),
            None => Ok(Some(parameters)),
        }
    }

    /// A plugin that is busy or crashes has none: its calls will say what is wrong.
    async fn objection(&self, parameters: &Value) -> Option<String> {
        if !self.definition.checks_parameters {
            return None;
        }
        let context = contract::Context {
            parameters: Some(parameters.to_string()),
            transcript: self.plugin.sandboxed.access().has_transcript().then(|| "[]".to_owned()),
            extensions: vec![contract::Extension { name: "check".to_owned(), value: "true".to_owned() }],
            ..context("check")
        };
        let tool = self.definition.own_name.clone();
        let call = Call { tool, input: "{}".to_owned(), context, caller: String::new() };
        let Run { outcome, .. } = self.plugin.sandboxed.ask(call).await.ok()?;
        outcome.ok()?.err().map(|failure| failure.message)
    }

    /// Checks them against the schema alone.
    pub(crate) async fn fit_parameters(&self, parameters: &Value) -> Result<Option<Value>, String> {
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
        self.marked(parameters, "x-names-tool")?.1.as_str()
    }

    /// Whether these `parameters` set a limit that each call must check against all before it.
    pub(crate) fn spans_request(&self, parameters: &Value) -> bool {
        self.marked(parameters, "x-spans-request").is_some()
    }

    fn marked<'a>(&self, parameters: &'a Value, mark: &str) -> Option<(&'a String, &'a Value)> {
        let mut given = parameters.as_object()?.iter().filter(|(_, value)| !value.is_null());
        given.find(|(name, _)| self.parameter_schema(name)[mark] == true)
    }

    fn parameter_schema(&self, name: &str) -> &Value {
        self.definition
            .parameters
            .as_ref()
            .map_or(&Value::Null, |schema| &schema.document()["properties"][name])
    }
}
