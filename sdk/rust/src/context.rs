//! What the host knows about a call, beyond the model's input.

use std::any::TypeId;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::bindings::types::{self, Counter};
use crate::{Error, Result, schema};

/// What the host knows about a call, beyond the model's input. A tool takes it by reference.
///
/// `P` holds the tool's parameters: settings that come from the caller, which the model neither
/// sees nor sets. Its schema is the tool's parameters schema, and unknown keys are refused. A plain
/// `Context` takes none.
///
/// Marks on a field, written as `#[schemars(extend("x-spans-request" = true))]`, speak to the host:
///
/// | Mark | When the caller sets the field |
/// |---|---|
/// | `x-spans-request` | The tool's calls run one at a time, so that [`Context::prior_usage`] misses none |
/// | `x-names-tool` | Its value joins the tool's name, so that a request can offer the tool several times |
/// | `x-names-model` | The request is refused unless its value is a granted model |
///
/// ```
/// use toolcell_sdk::{Context, data, tool};
///
/// #[data]
/// struct Style {
///     greeting: Option<String>,
/// }
///
/// /// Greets someone.
/// #[tool]
/// fn greet(name: String, context: &Context<Style>) -> String {
///     format!("{}, {name}", context.parameters().greeting.as_deref().unwrap_or("Hello"))
/// }
///
/// assert_eq!(greet("Ada".into(), &Context::default()), "Hello, Ada");
/// let style = Style { greeting: Some("Hej".into()) };
/// assert_eq!(greet("Ada".into(), &Context::with_parameters(style)), "Hej, Ada");
/// ```
#[derive(Clone, Debug)]
pub struct Context<P = ()> {
    call_id: String,
    parameters: P,
    transcript: Option<Vec<Turn>>,
    model: Option<String>,
    prior_usage: Vec<Counter>,
    is_read_by_code: bool,
}

/// One message of the conversation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// Who spoke, such as `user` or `assistant`.
    pub role: String,
    /// What they said.
    pub text: String,
}

impl<P> Context<P> {
    /// Names this call in receipts and logs. Empty in tests.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// The caller's settings. If the caller gave none, they are read from `{}`.
    pub fn parameters(&self) -> &P {
        &self.parameters
    }

    /// The conversation, if there is one and [`Need::transcript`](crate::Need::transcript) was granted.
    pub fn transcript(&self) -> Option<&[Turn]> {
        self.transcript.as_deref()
    }

    /// The model that made the call, where the host knows it.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// One of this tool's counters, summed over its earlier calls in the same request.
    ///
    /// Under a limit that spans the request, `stopped_calls` counts those that ended before they
    /// could report, such as by a timeout.
    pub fn prior_usage(&self, name: &str) -> u32 {
        let counters = self.prior_usage.iter().filter(|counter| counter.name == name);
        counters.map(|counter| counter.amount).fold(0, u32::saturating_add)
    }

    /// Whether another tool or a vendor's program made the call, so that no model reads the result.
    pub fn is_read_by_code(&self) -> bool {
        self.is_read_by_code
    }
}

/// Ways to make a context in tests.
impl<P> Context<P> {
    /// A context with these parameters and nothing else.
    pub fn with_parameters(parameters: P) -> Self {
        Self {
            call_id: String::new(),
            parameters,
            transcript: None,
            model: None,
            prior_usage: Vec::new(),
            is_read_by_code: false,
        }
    }

    /// Appends a message to the transcript.
    pub fn with_turn(mut self, role: impl Into<String>, text: impl Into<String>) -> Self {
        self.transcript.get_or_insert_default().push(Turn { role: role.into(), text: text.into() });
        self
    }

    /// Sets the model that made the call.
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Adds to what earlier calls used.
    pub fn with_prior_usage(mut self, name: impl Into<String>, amount: u32) -> Self {
        self.prior_usage.push(Counter { name: name.into(), amount });
        self
    }
}

impl<P: DeserializeOwned + 'static> Default for Context<P> {
    /// What a tool sees when the caller gives no parameters.
    ///
    /// # Panics
    ///
    /// If `P` has a required field. Use [`Context::with_parameters`] then.
    fn default() -> Self {
        Self::with_parameters(parse_parameters(None).unwrap_or_else(|error| panic!("{error}")))
    }
}

#[doc(hidden)]
impl<P: DeserializeOwned + JsonSchema + 'static> Context<P> {
    pub fn __parameters_schema() -> Option<String> {
        (!is_unit::<P>()).then(schema::parameters_schema::<P>)
    }

    pub fn __from_host(host: types::Context) -> Result<Self> {
        if let Some(json) = host.parameters.as_deref().filter(|_| !is_unit::<P>()) {
            schema::rounding::check(json, schema::parameters_schema::<P>).map_err(wrong_parameters)?;
        }
        Ok(Self {
            call_id: host.call_id,
            parameters: parse_parameters(host.parameters.as_deref())?,
            transcript: host.transcript.as_deref().map(serde_json::from_str).transpose()?,
            model: host.model,
            prior_usage: host.prior_usage,
            is_read_by_code: host.extensions.iter().any(|extension| extension.name == "read-by-code"),
        })
    }
}

fn parse_parameters<P: DeserializeOwned + 'static>(json: Option<&str>) -> Result<P> {
    let json = if is_unit::<P>() { "null" } else { json.unwrap_or("{}") };
    serde_json::from_str(json).map_err(wrong_parameters)
}

/// The error is not `invalid_input`, since no change to the model's input would help.
fn wrong_parameters(problem: impl std::fmt::Display) -> Error {
    Error::new(format!("The caller's parameters for this tool are wrong: {problem}"))
}

fn is_unit<P: 'static>() -> bool {
    TypeId::of::<P>() == TypeId::of::<()>()
}
