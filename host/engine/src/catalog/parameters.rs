//! The settings that a caller gives a tool, and what they mean to the host.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Tool;
use crate::call::CallContext;
use crate::schema::Reading;
use crate::text::escape_line;

/// A request to a model waits for the check, which can be skipped.
const MAX_WAIT_TO_CHECK: Duration = Duration::from_secs(1);

impl Tool {
    /// A caller's `parameters` as the tool will get them. The error names each bad field.
    pub async fn check_parameters(&self, parameters: &Value) -> Result<Option<Value>, String> {
        let Some(parameters) = self.fit_parameters(parameters).await? else { return Ok(None) };
        let unusable = |reason: &str| {
            let reason = escape_line(&reason[..reason.floor_char_boundary(500)]);
            format!("`{}` cannot use these `parameters`: {reason}", self.name())
        };
        if let Err(error) = toolcell_wire::parse_exact(parameters.to_string().as_bytes()) {
            return Err(unusable(&error.to_string()));
        }
        if let Some((field, Value::String(model))) = self.marked(&parameters, "x-names-model")
            && let Err(refusal) = self.plugin.runner.check_model(model)
        {
            let reason = refusal.reason;
            return Err(unusable(&format!("`{field}` is {model:.128}, and {reason}. Choose another.")));
        }
        match self.objection(&parameters).await {
            Some(objection) => Err(unusable(&objection)),
            None => Ok(Some(parameters)),
        }
    }

    /// Asks the tool itself. If the plugin is busy or crashes, the check is skipped and the parameters are accepted.
    async fn objection(&self, parameters: &Value) -> Option<String> {
        if !self.definition.checks_parameters {
            return None;
        }
        let runner = &self.plugin.runner;
        let (slot, _) = self.plugin.admission.take_slot("", 0, None, || MAX_WAIT_TO_CHECK).await.ok()?;
        let context = Arc::new(CallContext {
            parameters: Some(parameters.clone()),
            transcript: runner.access().has_transcript().then(|| "[]".to_owned()).into(),
            ..CallContext::internal("check", runner.limits().timeout)
        });
        let outcome = runner.check_parameters(&self.definition.own_name, &context, &slot).await;
        outcome.ok()?.err().map(|failure| failure.message)
    }

    /// Checks `parameters` against the schema alone.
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

    /// Its share of the `parameters` that a caller gave to all of `tools`.
    ///
    /// One that none of them takes is left in, so that the check names it.
    pub fn share_of(&self, parameters: &Value, tools: &[&Self]) -> Value {
        let Some(all) = parameters.as_object() else { return parameters.clone() };
        let is_own = |name: &str| self.takes(name) || !tools.iter().any(|tool| tool.takes(name));
        Value::Object(
            all.iter()
                .filter(|(name, _)| is_own(name))
                .map(|(name, it)| (name.clone(), it.clone()))
                .collect(),
        )
    }

    fn takes(&self, name: &str) -> bool {
        let others =
            self.definition.parameters.as_ref().map(|schema| &schema.document()["additionalProperties"]);
        self.has_parameter(name) || others.is_some_and(|others| others.is_object() || *others == true)
    }

    /// The name that `parameters` give this offer of the tool, if the tool can be offered several times.
    pub fn label<'a>(&self, parameters: &'a Value) -> Option<&'a str> {
        self.marked(parameters, "x-names-tool")?.1.as_str()
    }

    /// Whether these `parameters` set a limit that each call must check against all before it.
    pub(crate) fn spans_request(&self, parameters: &Value) -> bool {
        self.marked(parameters, "x-spans-request").is_some()
    }

    /// The given parameter whose schema has the keyword `mark`, such as `x-names-model`.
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
