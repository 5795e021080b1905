//! Makes a case's call through the pipeline, with the case's grants and its own environment.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;
use toolcell_engine::{
    Batch, Catalog, ConversationId, Definition, ErrorCode, Offer, Requester, RunOptions, Runner, Tool,
    ToolResult, escape_line,
};
use toolcell_policy::{Caller, CompileLimits, Config, Digest, FlowMode, NeedReview, RecipientRule};
use toolcell_runtime::{Runtime, manifest};
use toolcell_sandbox::Component;
use toolcell_sandbox::environment::{Environment, Use};
use toolcell_sandbox::tape::Tape;
use toolcell_store::{Bucket, KeyValue, KvError, Sqlite};
use toolcell_wire::Call;

use super::environment::{Activity, TestEnv};
use super::mocked_tools::MockedTools;
use super::needs::{NeedUse, use_of};
use crate::cases::{CallOutcome, Case};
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
    /// `name` is used if the component has no name of its own. The error says why a host would not serve it.
    pub async fn load(runtime: &'a Runtime, name: &str, wasm: Arc<[u8]>) -> Result<Self, String> {
        Self::of_survey(runtime, Survey::of(runtime, name, wasm, CompileLimits::default()).await?)
    }

    /// A component that is loaded already, as the plugin `name`.
    pub async fn of(runtime: &'a Runtime, name: &str, component: Component) -> Result<Self, String> {
        Self::of_survey(runtime, Survey::of_component(name.to_owned(), component).await?)
    }

    fn of_survey(runtime: &'a Runtime, survey: Survey) -> Result<Self, String> {
        if let Some(fault) = survey.faults().first() {
            return Err(fault.clone());
        }
        let Survey { name, component, tools } = survey;
        let definitions = tools.into_iter().flatten().map(Arc::new).collect();
        Ok(Self { runtime, name, component, definitions })
    }

    /// `sha256:` and the hash of its component.
    pub fn digest(&self) -> &str {
        self.component.digest()
    }

    /// The plugin's own names for its tools.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().map(|definition| definition.own_name.as_str())
    }

    /// Whether each case may find more tools than [`PluginUnderTest::tools`].
    pub fn finds_tools(&self) -> bool {
        self.component.finds_tools()
    }

    /// Each declared need, and whether `uses` include it.
    pub fn needs(&self, uses: &[Use]) -> Vec<(NeedReview, NeedUse)> {
        let needs = self.component.needs().unwrap_or_default().iter();
        declared(&self.component).into_iter().zip(needs.map(|need| use_of(need, uses))).collect()
    }

    /// Makes the case's call. `root` stands for the guest's `/`. The error says why the case cannot be set up.
    pub(super) async fn call(&self, case: &Case, root: &Path) -> Result<(CallOutcome, Arc<TestEnv>), String> {
        let undeclared = case.undeclared(self.component.needs()).join(" and ");
        if !undeclared.is_empty() {
            return Err(format!(
                "the case sets up {undeclared}, which the plugin does not declare and so cannot see; declare the \
                 need, or correct the case"
            ));
        }

        // A conversation of its own keeps one case's marks and known links from the next.
        let requester = self.runtime.requester_in(Caller::LOCAL, None, ConversationId::mint());
        let storage = Arc::new(Sqlite::in_memory().map_err(|error| error.to_string())?);
        let unstorable = |error: KvError| format!("`kv` cannot be stored: {error}");
        let bucket = Bucket::new(self.name.as_str().into(), requester.owner(), BUCKET, 1 << 40, 1);
        let bucket = bucket.map_err(unstorable)?;
        for (key, value) in case.kv.clone() {
            storage.write(&bucket, vec![(key, Some(value))]).await.map_err(unstorable)?;
        }
        let environment = Arc::new(TestEnv {
            now: case.now,
            tape: case.tape.clone().or_else(|| case.seed.map(Tape::seeded)),
            is_in_order: case.is_in_order,
            storage: storage.clone(),
            activity: Activity { mocks: case.mocks.clone(), ..Activity::default() }.into(),
        });
        let mut grants = case.grants(self.component.needs(), root);
        case.flow.label(&mut grants)?;
        let grant = |component| {
            self.runtime.sandbox.grant(
                &self.name,
                component,
                grants.clone(),
                case.limits.clone(),
                environment.clone(),
            )
        };
        let mut runner = grant(self.component.clone());
        for dir in runner.access().dirs() {
            std::fs::create_dir_all(&dir.host)
                .map_err(|error| escape_line(&format!("cannot make the directory {}: {error}", dir.guest)))?;
        }
        let mut definitions = self.definitions.clone();
        if self.finds_tools() && !self.tools().any(|tool| tool == case.tool) {
            let Survey { component, tools, .. } = self.discover(&runner, root).await?;
            // The host has read these for the plugin.
            for (name, _) in runner.access().file_settings() {
                environment.observe(&|| Use::Config(Some(name.to_owned())));
            }
            (runner, definitions) = (grant(component), tools.into_iter().flatten().map(Arc::new).collect());
        }
        let definition = self.definition_for(case, &definitions)?;
        let plugin =
            self.runtime.new_plugin(&self.name, Arc::clone(self.component.digest()), Arc::new(runner));

        let (tool, mocked) = (Tool { plugin: Arc::new(plugin), definition }, MockedTools::new(&case.calls));
        let result = self.call_tool(tool, mocked.tools(self.runtime)?, case, &requester).await?;
        let wrong_calls = mocked.failures(result.receipt());
        let mut kv = BTreeMap::new();
        for (key, _) in &case.expect.kv {
            match storage.get(&bucket, vec![key.clone()]).await {
                // The store has no value under a key that it would refuse.
                Err(KvError::Invalid(_)) => {}
                got => kv.extend(got.map_err(unstorable)?.pop().flatten().map(|value| (key.clone(), value))),
            }
        }
        let log = environment.activity.lock().log.clone();
        Ok((CallOutcome { result, log, wrong_calls, kv }, environment))
    }

    /// The component with the tools that `plugin` finds. A setting names one of the case's files.
    async fn discover(&self, plugin: &toolcell_sandbox::Plugin, root: &Path) -> Result<Survey, String> {
        let files =
            Dir::open_ambient_dir(root, cap_std::ambient_authority()).map_err(|error| error.to_string())?;
        let file = |(setting, path): (&str, &str)| {
            let data = files.read(path.trim_start_matches('/'));
            Ok((
                setting.to_owned(),
                data.map_err(|_| format!("the setting `{setting}` names none of the case's `files`"))?,
            ))
        };
        let files = plugin.access().file_settings().map(file).collect::<Result<_, String>>()?;
        let found = plugin.discover(files, Default::default()).await?.found;
        Survey::of_component(
            self.name.clone(),
            self.component.with_found(&self.name, &found, Digest::of(&[])),
        )
        .await
    }

    /// The case's tool under the case's `recipients`, which may list other tools too, as a config's does.
    fn definition_for(&self, case: &Case, all: &[Arc<Definition>]) -> Result<Arc<Definition>, String> {
        let named = |tool: &str| all.iter().find(|it| manifest::is_named(&self.name, &it.own_name, tool));
        let tools = Vec::from_iter(all.iter().map(|it| it.own_name.as_str())).join(", ");
        let exact = all.iter().find(|it| it.own_name == case.tool);
        let definition: &Definition = exact
            .or_else(|| named(&case.tool))
            .ok_or_else(|| format!("there is no tool `{}`; the plugin has {tools:.1000}", case.tool))?;
        if let Some(RecipientRule { tool, place, .. }) =
            case.flow.recipients.iter().find(|it| named(&it.tool).is_none())
        {
            return Err(format!(
                "{place}: `recipients` has `{tool}`, which is no tool; the plugin has {tools}"
            ));
        }
        let recipients = manifest::recipients_of(&self.name, &case.flow.recipients, definition)?;
        Ok(Arc::new(Definition { recipients, ..definition.clone() }))
    }

    /// Publishes a catalog that has only `tool` and the `mocked` ones, and calls the tool as the gateway would.
    async fn call_tool(
        &self,
        tool: Tool,
        mocked: Vec<Tool>,
        case: &Case,
        requester: &Requester,
    ) -> Result<ToolResult, String> {
        let parameters = match tool.check_parameters(&case.parameters).await {
            Ok(parameters) => parameters,
            Err(reason) => return Ok(ToolResult::refused(ErrorCode::InvalidInput.with(reason))),
        };
        // Nobody is there to approve, so what a rule holds fails at once.
        let mut config = Config::clone(&self.runtime.config());
        (config.flow.mode, config.flow.strict) = (FlowMode::Refuse, case.flow.strict);
        let (name, mut catalog) = (tool.name().to_owned(), Catalog::empty(&Arc::new(config)));
        catalog.is_complete = true;
        mocked.into_iter().chain([tool]).for_each(|tool| catalog.insert(tool));
        self.runtime.publish(catalog);
        let raised = self.runtime.raise(requester, case.flow.marks, "the case's `marks`").await;
        raised.map_err(|error| format!("`marks` cannot be raised: {}", error.message))?;
        let calls = vec![Call::new(&name, case.input.clone())];
        let offers = [Offer { name: name.clone(), tool: name, command: None, parameters, is_strict: false }];
        let transcript = &|| case.transcript.as_ref().map(ToString::to_string);
        let user_words = Some(Arc::new(case.flow.user_words(case.transcript.as_ref())));
        let options = RunOptions { transcript: Some(transcript), user_words, ..RunOptions::default() };
        let batch = Batch::new(self.runtime, requester, Some(&offers), calls);
        let (_, mut results) = batch.run(options).await;
        Ok(results.remove(0))
    }
}
