//! The other tools of a case. Calls to them take the real pipeline, and only their answers are mocks.

use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use parking_lot::Mutex;
use serde_json::Value;
use toolcell_engine::output::{Failure, FailureKind};
use toolcell_engine::schema::{Allowance, Schema};
use toolcell_engine::{CallContext, Definition, Engine, Outcome, Plugin, Receipt, Runner, Slot, Tool};
use toolcell_policy::{Access, Limits, Refusal, ToolSearch};

use crate::cases::CallMock;

/// No plugin can have this name, so the plugin under test never seems to call itself.
const PLUGIN: &str = "(mocks)";

#[derive(Default)]
pub(super) struct MockedTools {
    access: Access,
    limits: Limits,
    all: Vec<CallMock>,
    unused: Mutex<Vec<CallMock>>,
    failures: Mutex<Vec<String>>,
}

impl MockedTools {
    pub(super) fn new(mocks: &[CallMock]) -> Arc<Self> {
        Arc::new(Self { all: mocks.to_vec(), unused: mocks.to_vec().into(), ..Self::default() })
    }

    /// A tool for each name. It is read-only unless one of its mocks says otherwise.
    pub(super) fn tools(self: &Arc<Self>, engine: &Engine) -> Result<Vec<Tool>, String> {
        // Only the case's `marks` mark its conversation.
        let plugin =
            Arc::new(Plugin { trust_output: true, ..engine.new_plugin(PLUGIN, "".into(), self.clone()) });
        let tool = |mock: &CallMock| {
            let schema = Schema::compile(
                r#"{"type": "object", "additionalProperties": true}"#,
                &mut Allowance::default(),
            )?;
            let mut definition = Definition::new(&mock.tool, "", schema);
            definition.hints.is_read_only = self.all.iter().all(|it| it.tool != mock.tool || it.is_read_only);
            Ok(Tool { plugin: Arc::clone(&plugin), definition: Arc::new(definition) })
        };
        self.all.iter().map(tool).collect()
    }

    /// The calls that no mock answered, and the mocks that no call asked for.
    pub(super) fn failures(&self, receipt: &Receipt) -> Vec<String> {
        let mut failures = self.failures.lock().clone();
        let is_known =
            |name: &str| name == ToolSearch::SEARCH || self.all.iter().any(|mock| mock.tool == name);
        let unknown = receipt.calls.iter().filter(|call| !is_known(&call.tool));
        failures.extend(unknown.map(|call| format!("calls: there is no mock of `{}`", call.tool)));
        // A mock only makes its tool exist if the call was refused or cancelled before it ran.
        let was_turned_back = |mock: &CallMock| {
            let mut calls = receipt.calls.iter().filter(|call| call.tool == mock.tool);
            calls.any(|call| matches!(call.outcome, "denied" | "cancelled"))
                || receipt.refusals.iter().any(|refusal| refusal.target == mock.tool)
        };
        let unused = self.unused.lock();
        let unused = unused.iter().filter(|mock| !was_turned_back(mock));
        failures.extend(unused.map(|mock| format!("calls: the mock at {} was not called", mock.place)));
        failures
    }

    /// Read-only calls overlap, so a call takes the first mock that fits it, wherever that stands.
    fn answer(&self, tool: &str, input: &Value) -> Outcome {
        let mut unused = self.unused.lock();
        if let Some(at) = unused.iter().position(|mock| mock.tool == tool && mock.mismatch(input).is_none()) {
            return unused.remove(at).outcome();
        }
        let nearest = unused.iter().find(|mock| mock.tool == tool);
        self.failures.lock().push(
            match nearest.and_then(|mock| Some((&mock.place, mock.mismatch(input)?))) {
                Some((place, diff)) => {
                    format!("calls: the input of `{tool}` differs from the mock at {place}\n{diff}")
                }
                None => format!("calls: `{tool}` was called more often than it has mocks"),
            },
        );
        let message = "No mock of the case fits this call.".to_owned();
        Ok(Err(Failure { kind: FailureKind::Failed, message, usage: Vec::new() }))
    }
}

impl Runner for MockedTools {
    fn access(&self) -> &Access {
        &self.access
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn run(&self, tool: &str, input: String, _: &Arc<CallContext>, _: &Slot) -> BoxFuture<'_, Outcome> {
        Box::pin(ready(self.answer(tool, &serde_json::from_str(&input).unwrap_or_default())))
    }

    fn check_parameters(&self, _: &str, _: &Arc<CallContext>, _: &Slot) -> BoxFuture<'_, Outcome> {
        Box::pin(ready(Ok(Ok(Default::default()))))
    }

    fn check_model(&self, _: &str) -> Result<(), Refusal> {
        Ok(())
    }

    fn directory_locks(&self, _: &CallContext) -> Vec<Arc<tokio::sync::Mutex<()>>> {
        Vec::new()
    }
}
