//! Makes a case's call through the pipeline, with the case's grants and its own environment.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use toolcell_engine::{
    Batch, Catalog, Definition, ErrorCode, Offer, RunOptions, Tool, ToolResult, escape_line,
};
use toolcell_policy::{Caller, Capability, CompileLimits, Limits, Need, NeedReview};
use toolcell_runtime::Runtime;
use toolcell_sandbox::Component;
use toolcell_sandbox::environment::Use;
use toolcell_store::{Bucket, KeyValue, KvError, Sqlite};
use toolcell_wire::Call;

use super::environment::TestEnv;
use super::needs::{Seen, seen};
use super::script::Script;
use crate::cases::{Case, Observed};
use crate::inspect::{Survey, declared};

/// The bucket that the SDKs use.
const BUCKET: &str = "default";

/// A component that has loaded, and whose tools have been checked.
pub struct PluginUnderTest<'a> {
    runtime: &'a Runtime,
    name: String,
    component: Component,
    definitions: Vec<Arc<Definition>>,
}

impl<'a> PluginUnderTest<'a> {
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

    /// The plugin's own names for its tools.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().map(|definition| definition.own_name.as_str())
    }

    /// Each need, and how far `uses` show it in use.
    pub fn needs(&self, uses: &[Use]) -> Vec<(NeedReview, Seen)> {
        let needs = self.component.needs().unwrap_or_default().iter();
        declared(&self.component).into_iter().zip(needs.map(|need| seen(need, uses))).collect()
    }

    /// `root` stands for the guest's `/`. The error is why the case cannot be set up.
    pub(super) async fn call(&self, case: &Case, root: &Path) -> Result<(Observed, Arc<TestEnv>), String> {
        let definition = self.definitions.iter().find(|definition| definition.own_name == case.tool);
        let definition = Arc::clone(definition.ok_or_else(|| format!("there is no tool `{}`", case.tool))?);
        self.check_declared(case)?;

        let storage = Arc::new(Sqlite::in_memory().map_err(|error| error.to_string())?);
        let unstorable = |error: KvError| format!("`kv` cannot be stored: {error}");
        let bucket = Bucket::new(self.name.as_str().into(), Caller::LOCAL.name().into(), BUCKET, 1 << 40);
        let bucket = bucket.map_err(unstorable)?;
        for (key, value) in case.kv.clone() {
            storage.write(&bucket, vec![(key, Some(value))]).await.map_err(unstorable)?;
        }
        let (script, (log, uses)) = (Script::new(case.mocks.clone()), Default::default());
        let environment = Arc::new(TestEnv { now: case.now, script, storage: storage.clone(), log, uses });
        let (component, grants) = (self.component.clone(), case.setup.grants(self.component.needs(), root));
        let runner =
            self.runtime.sandbox.grant(&self.name, component, grants, Limits::default(), environment.clone());
        let plugin =
            self.runtime.new_plugin(&self.name, Arc::clone(self.component.digest()), Arc::new(runner));
        for dir in plugin.runner.access().dirs() {
            std::fs::create_dir_all(&dir.host)
                .map_err(|error| escape_line(&format!("cannot make the directory {}: {error}", dir.guest)))?;
        }

        let result = self.call_tool(Tool { plugin: Arc::new(plugin), definition }, case).await;
        let kv = contents(&*storage, &bucket).await.map_err(unstorable)?;
        let log = environment.log.lock().clone();
        Ok((Observed { result, log, kv }, environment))
    }

    /// Serves `tool` alone, and calls it as the gateway would.
    async fn call_tool(&self, tool: Tool, case: &Case) -> ToolResult {
        let parameters = match tool.check_parameters(&case.parameters).await {
            Ok(parameters) => parameters,
            Err(reason) => return ToolResult::refused(ErrorCode::InvalidInput.with(reason)),
        };
        let (name, mut catalog) = (tool.name().to_owned(), Catalog::empty(&self.runtime.config()));
        catalog.is_complete = true;
        catalog.insert(tool);
        self.runtime.publish(catalog);
        let calls = vec![Call::new(&name, case.input.clone())];
        let offers = [Offer { name: name.clone(), tool: name, command: None, parameters, is_strict: false }];
        let transcript = &|| case.transcript.as_ref().map(ToString::to_string);
        let options = RunOptions { transcript: Some(transcript), ..RunOptions::default() };
        Batch::new(self.runtime, const { &Caller::LOCAL }, Some(&offers), calls)
            .run(options)
            .await
            .1
            .remove(0)
    }

    fn check_declared(&self, case: &Case) -> Result<(), String> {
        let needs = self.component.needs();
        let mut undeclared = needs.map(|needs| case.setup.undeclared(needs)).unwrap_or_default();
        let is_transcript = |need: &Need| matches!(need.capability, Capability::Transcript);
        if case.transcript.is_some() && !needs.unwrap_or_default().iter().any(is_transcript) {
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
