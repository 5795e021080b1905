//! Describes a component without granting it anything.

mod headers;
mod survey;
mod table;
mod warnings;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use toolcell_engine::{escape_hidden, escape_hidden_in, escape_line, escaped_review};
use toolcell_policy::{Access, CompileLimits, Grants, Need, NeedReview};
use toolcell_runtime::Runtime;
use toolcell_sandbox::{Component, contract};

pub(crate) use self::survey::Survey;
pub use self::table::check_under;
pub use self::warnings::{Concern, Warning};

/// A component's manifest, with the errors and warnings about it. All text but `declared` is escaped for printing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Inspection {
    /// The component's own name, or else the one that was passed to [`inspect`].
    pub name: String,
    /// The component's version, which may be empty.
    pub version: String,
    /// The component's description, which may be empty.
    pub description: String,
    /// `sha256:` and the component's hash. None if it is over the size limit, since it was then not read whole.
    pub digest: Option<String>,
    /// The component's size in bytes. None if it is over the size limit.
    pub size: Option<usize>,
    /// Whether it is a plain component, which has no manifest and so declares no needs.
    pub is_plain: bool,
    /// Whether it finds tools when it loads.
    pub finds_tools: bool,
    /// The tools, in the manifest's order.
    pub tools: Vec<InspectedTool>,
    /// Each function of a plain component, or each thing that was found, that is not a tool, and why.
    pub skipped: Vec<String>,
    /// The declared needs, each with the config line that would grant it.
    pub needs: Vec<NeedReview>,
    /// The declared needs, unescaped.
    #[serde(skip)]
    pub declared: Vec<Need>,
    /// The reasons why a host would not serve the component.
    pub errors: Vec<String>,
    /// The problems that do not keep it from loading.
    pub warnings: Vec<Warning>,
}

/// One tool, as its plugin claims it. A schema or an example that is not JSON is a string.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "the fields are those of the contract's `tool` record")]
pub struct InspectedTool {
    pub name: String,
    pub description: String,
    /// The hints that the tool sets, out of `read_only`, `idempotent` and `destructive`.
    pub hints: Vec<&'static str>,
    pub input_schema: Value,
    pub input_examples: Vec<Value>,
    pub output_schema: Option<Value>,
    pub parameters_schema: Option<Value>,
    /// For a tool that was found, its own name and its binding.
    #[serde(skip)]
    pub binding: Option<Value>,
}

/// Describes `wasm`, which is granted nothing and is not added to the catalog.
///
/// `name` is used if the component has no name of its own.
pub async fn inspect(runtime: &Runtime, name: &str, wasm: Arc<[u8]>, limits: CompileLimits) -> Inspection {
    let size = Some(wasm.len()).filter(|size| *size as u64 <= limits.size);
    let survey = match Survey::of(runtime, name, Arc::clone(&wasm), limits).await {
        Ok(survey) => survey,
        Err(error) => {
            let (name, digest) = (escape_line(name), size.map(|_| Component::digest_of(&wasm)));
            return Inspection { name, digest, size, errors: vec![error], ..Inspection::default() };
        }
    };
    Inspection { size, ..describe(&survey) }
}

/// Describes a `component` that has found its tools, as a plugin named `name` would serve it.
pub async fn inspect_found(name: &str, component: Component) -> Inspection {
    let mut inspection = match Survey::of_component(name.to_owned(), component).await {
        Ok(survey) => describe(&survey),
        Err(error) => Inspection { errors: vec![error], ..Inspection::default() },
    };
    // The other warnings are for a tool's author.
    inspection.warnings.retain(|warning| warning.kind == Concern::HiddenCharacters);
    inspection
}

fn describe(survey: &Survey) -> Inspection {
    let (component, errors) = (&survey.component, survey.faults());
    let manifest = component.manifest();
    let is_skipped = |at: usize| errors.is_empty() && survey.tools.get(at).is_some_and(Result::is_err);
    let tools = manifest.tools.iter().enumerate().filter(|(at, _)| !is_skipped(*at));
    let skipped = component.skipped().iter().map(|skipped| (&skipped.name, &skipped.reason));
    let skipped = skipped.chain(survey.refused().filter(|_| errors.is_empty()));
    Inspection {
        name: escape_line(&manifest.name),
        version: escape_line(&manifest.version),
        description: escape_hidden(manifest.description.trim()).into_owned(),
        digest: Some(component.digest().to_string()),
        size: None,
        is_plain: component.is_plain(),
        finds_tools: component.finds_tools(),
        tools: tools.map(|(_, tool)| InspectedTool::of(tool, component.binding(&tool.name))).collect(),
        skipped: skipped.map(|(name, why)| escape_line(&format!("`{name:.100}`: {why:.400}"))).collect(),
        needs: declared(component),
        declared: component.needs().unwrap_or_default().to_vec(),
        warnings: warnings::about(survey),
        errors,
    }
}

impl InspectedTool {
    fn of(tool: &contract::Tool, binding: Option<(&str, &str)>) -> Self {
        let read = |text: &String| {
            let mut value = warnings::read(text);
            escape_hidden_in(&mut value);
            value
        };
        let contract::Hints { read_only, idempotent, destructive } = tool.hints;
        let hints = [("read_only", read_only), ("idempotent", idempotent), ("destructive", destructive)];
        Self {
            name: escape_line(&tool.name),
            description: escape_hidden(tool.description.trim()).into_owned(),
            hints: hints.into_iter().filter_map(|(hint, is_set)| is_set.then_some(hint)).collect(),
            input_schema: read(&tool.input_schema),
            input_examples: tool.input_examples.iter().map(read).collect(),
            output_schema: tool.output_schema.as_ref().map(read),
            parameters_schema: tool.parameters_schema.as_ref().map(read),
            binding: binding
                .map(|(name, json)| read(&format!(r#"{{"name":{},"binding":{json}}}"#, Value::from(name)))),
        }
    }
}

/// Reviews the needs of `component` as if nothing were granted.
pub(crate) fn declared(component: &Component) -> Vec<NeedReview> {
    escaped_review(&Access::new(Grants::default(), component.needs().unwrap_or_default().to_vec())).needs
}
