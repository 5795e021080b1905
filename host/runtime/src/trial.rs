//! Runs a plugin author's test cases through the pipeline, each on a stage of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolcell_policy::trial::{Seen, Setup, Use, seen};
use toolcell_policy::{Caller, CompileLimits, Limits, NeedReview};
pub use toolcell_sandbox::Mocks;
use toolcell_sandbox::{Component, Stage};
use toolcell_store::{Bucket, KeyValue, KvError, Sqlite};

use crate::catalog::{Plugin, Tool};
use crate::definition::Definition;
use crate::inspect::{Survey, declared};
use crate::pipeline::Particulars;
use crate::receipt::Receipt;
use crate::runtime::Runtime;
use crate::seal::{ErrorCode, ToolResult};
use crate::visible::{visible, visible_line};

/// The bucket that the SDKs use.
const BUCKET: &str = "default";

/// A plugin under test.
pub struct Trial<'a> {
    runtime: &'a Runtime,
    name: String,
    component: Component,
    definitions: Vec<Arc<Definition>>,
}

/// One call, and the world around it.
pub struct Scenario {
    /// One of [`Trial::tools`].
    pub tool: String,
    pub input: Value,
    pub parameters: Value,
    pub transcript: Option<Value>,
    /// Since 1970.
    pub now: Duration,
    pub setup: Setup,
    pub kv: Vec<(String, Vec<u8>)>,
    pub mocks: Arc<dyn Mocks>,
}

/// What came of a scenario.
pub struct Outcome {
    pub result: ToolResult,
    /// Made visible.
    pub log: Vec<String>,
    pub uses: Vec<Use>,
    pub kv: BTreeMap<String, Vec<u8>>,
}

impl<'a> Trial<'a> {
    /// `name` is for a component that has none of its own. The error is why a host would not serve it.
    pub async fn load(runtime: &'a Runtime, name: &str, wasm: Arc<[u8]>) -> Result<Self, String> {
        let survey = Survey::of(runtime, name, wasm, CompileLimits::default()).await?;
        if let Some(fault) = survey.faults().first() {
            return Err(fault.clone());
        }
        let Survey { name, component, tools } = survey;
        Ok(Self {
            runtime,
            name,
            component,
            definitions: tools.into_iter().flatten().map(Arc::new).collect(),
        })
    }

    /// The plugin's own names for them.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().map(|definition| definition.own_name.as_str())
    }

    /// Each need, and how far `uses` show it in use.
    pub fn needs(&self, uses: &[Use]) -> Vec<(NeedReview, Seen)> {
        let needs = self.component.needs().unwrap_or_default().iter();
        declared(&self.component).into_iter().zip(needs.map(|need| seen(need, uses))).collect()
    }

    /// The error is why the scenario cannot be set up.
    pub async fn run(&self, scenario: Scenario) -> Result<Outcome, String> {
        let Scenario { tool, input, parameters, transcript, now, setup, kv, mocks } = scenario;
        let definition = self.definitions.iter().find(|definition| definition.own_name == tool);
        let definition = Arc::clone(definition.ok_or_else(|| format!("there is no tool `{tool}`"))?);
        self.check_declared(&setup, transcript.is_some())?;

        let storage = Arc::new(Sqlite::in_memory().map_err(|error| error.to_string())?);
        let unstorable = |error: KvError| format!("`kv` cannot be stored: {error}");
        let bucket = Bucket::new(self.name.as_str().into(), Caller::LOCAL.name().into(), BUCKET, 1 << 40);
        let bucket = bucket.map_err(unstorable)?;
        for (key, value) in kv {
            storage.write(&bucket, vec![(key, Some(value))]).await.map_err(unstorable)?;
        }
        let stage = Arc::new(Stage::new(now, mocks, storage.clone()));
        let (component, grants) = (self.component.clone(), setup.grants(self.component.needs()));
        let sandboxed =
            self.runtime.host.sandbox.rehearse(&self.name, component, grants, Limits::default(), &stage);
        for dir in sandboxed.access().dirs() {
            std::fs::create_dir_all(&dir.host).map_err(|error| {
                visible_line(&format!("cannot make the directory {}: {error}", dir.guest))
            })?;
        }
        let transcript = transcript.filter(|_| sandboxed.access().has_transcript()).map(|it| it.to_string());
        let tool = Tool { plugin: Arc::new(Plugin::new(&self.name, sandboxed)), definition };

        let result = match tool.check_parameters(&parameters).await {
            Ok(parameters) => {
                let particulars = Particulars { parameters, transcript, ..Particulars::default() };
                self.runtime.call_tool(&Caller::LOCAL, &tool, input, particulars).await
            }
            Err(reason) => ToolResult::refused(ErrorCode::InvalidInput, reason, Receipt::of_host()),
        };
        let (log, uses) = stage.record();
        let log = log.iter().map(|line| visible(line).into_owned()).collect();
        Ok(Outcome { result, log, uses, kv: contents(&*storage, &bucket).await.map_err(unstorable)? })
    }

    fn check_declared(&self, setup: &Setup, has_transcript: bool) -> Result<(), String> {
        let needs = self.component.needs();
        let mut undeclared = needs.map(|needs| setup.undeclared(needs)).unwrap_or_default();
        let is_transcript =
            |need: &toolcell_policy::Need| matches!(need.capability, toolcell_policy::Capability::Transcript);
        if has_transcript && !needs.unwrap_or_default().iter().any(is_transcript) {
            undeclared.push("a transcript".to_owned());
        }
        if undeclared.is_empty() {
            return Ok(());
        }
        Err(format!(
            "the case sets up {}, which the plugin does not declare and so cannot see; declare the need, or \
             correct the case",
            undeclared.join(" and ")
        ))
    }
}

async fn contents(storage: &dyn KeyValue, bucket: &Bucket) -> Result<BTreeMap<String, Vec<u8>>, KvError> {
    let (mut entries, mut cursor) = (BTreeMap::new(), None);
    loop {
        let page = storage.list(bucket, cursor).await?;
        for key in page.keys {
            let value = storage.get(bucket, vec![key.clone()]).await?.pop().flatten();
            entries.extend(value.map(|value| (key, value)));
        }
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(entries);
        }
    }
}
