//! An engine with one plugin, `fake`, whose tools are Rust functions.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use toolcell_engine::output::{Content, Output};
use toolcell_engine::schema::{Allowance, Schema};
use toolcell_engine::*;
use toolcell_policy::{Access, AccessKind, Caller, Config, Limits, Refusal};
use toolcell_store::{Cursor, Filter, Record, Sqlite};
use toolcell_wire::{Block, Call};

/// Each tool returns its input. With `"wait": true` it first waits for a permit of `go`.
pub(crate) struct Fake {
    access: Access,
    limits: Limits,
    pub(crate) go: Semaphore,
    /// The calls that have started, each with its tool.
    pub(crate) started: watch::Sender<Vec<(String, Arc<CallContext>)>>,
    /// Those of the waiting calls, as an instance that has not yet ended would hold them.
    pub(crate) slots: Mutex<Vec<Slot>>,
}

impl Fake {
    pub(crate) fn with(access: Access) -> Arc<Self> {
        let (limits, started, slots) = Default::default();
        Arc::new(Self { access, limits, go: Semaphore::new(0), started, slots })
    }
}

impl Runner for Fake {
    fn access(&self) -> &Access {
        &self.access
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn run(
        &self,
        tool: &str,
        input: String,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        let must_wait = input.contains("wait");
        self.slots.lock().extend(must_wait.then(|| slot.clone()));
        context.effects.refuse(Refusal::new(AccessKind::Sockets, "a\u{202E}", "no"));
        self.started.send_modify(|started| started.push((tool.to_owned(), Arc::clone(context))));
        Box::pin(async move {
            if must_wait {
                self.go.acquire().await.unwrap().forget();
            }
            Ok(Ok(Output {
                content: vec![Content::Text(input)],
                usage: vec![("runs".into(), 1)],
                structured: None,
            }))
        })
    }

    fn check_parameters(&self, _: &str, _: &Arc<CallContext>, _: &Slot) -> BoxFuture<'_, Outcome> {
        unreachable!("no tool checks its parameters")
    }

    fn check_model(&self, _: &str) -> Result<(), Refusal> {
        Ok(())
    }

    fn directory_locks(&self, _: &CallContext) -> Vec<Arc<tokio::sync::Mutex<()>>> {
        Vec::new()
    }
}

/// Its tools are `read`, `write`, and `delete`, which needs approval.
pub(crate) struct Host {
    pub(crate) engine: Engine,
    pub(crate) fake: Arc<Fake>,
    pub(crate) requester: Requester,
}

pub(crate) fn config(text: &str) -> Arc<Config> {
    Arc::new(Config::parse(text, "/nowhere/toolcell.toml".as_ref(), &|_| None).unwrap())
}

impl Host {
    pub(crate) fn new(text: &str) -> Self {
        let config = config(text);
        let no_decoder = Box::new(|| unreachable!("no tool returns media"));
        let engine = Engine::new(&config, Arc::new(Sqlite::in_memory().unwrap()), no_decoder);
        let fake = Fake::with(Access::default());
        let plugin = Arc::new(engine.new_plugin("fake", "sha256:0".into(), fake.clone()));
        let mut catalog = Catalog::empty(&config);
        catalog.is_complete = true;
        for name in ["read", "write", "delete"] {
            let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}, "wait": {"type": "boolean"}}});
            let schema = Schema::compile(&schema.to_string(), &mut Allowance::default()).unwrap();
            let mut definition = Definition::new(name, "A fake tool.", schema);
            (definition.hints.is_read_only, definition.needs_approval) = (name == "read", name == "delete");
            catalog.insert(Tool { plugin: Arc::clone(&plugin), definition: Arc::new(definition) });
        }
        engine.publish(catalog);
        let caller = config.callers.first().cloned().unwrap_or(Caller::LOCAL);
        Self { requester: engine.requester_in(caller, None, ConversationId::mint()), engine, fake }
    }

    pub(crate) fn batch(&self, calls: &[(&str, Value)]) -> Batch<'_> {
        let calls = calls.iter().map(|(name, input)| Call::new(name, input.clone()));
        Batch::new(&self.engine, &self.requester, None, calls.collect())
    }

    pub(crate) async fn call(&self, name: &str, input: Value) -> ToolResult {
        self.batch(&[(name, input)]).run(RunOptions::default()).await.1.remove(0)
    }

    /// Waits until at least `count` calls have started, and returns their tools.
    pub(crate) async fn started(&self, count: usize) -> Vec<String> {
        let mut started = self.fake.started.subscribe();
        started.wait_for(|all| all.len() >= count).await.unwrap().iter().map(|call| call.0.clone()).collect()
    }

    pub(crate) async fn stored(&self) -> Vec<Record> {
        self.engine.store().records(&Filter::default(), Cursor::After(0), 1000).await.unwrap()
    }

    /// `tool outcome` for each call that has ended, sorted.
    pub(crate) async fn audit(&self) -> Vec<String> {
        self.engine.flush().await;
        let mut lines: Vec<_> =
            self.stored().await.iter().map(|it| format!("{} {}", it.tool, it.outcome)).collect();
        lines.sort();
        lines
    }
}

/// The error's code, or else the text.
pub(crate) fn said(result: &ToolResult) -> &str {
    match (result.error(), result.content()) {
        (Some(error), _) => error.code.as_str(),
        (None, [Block::Text(text)]) => text,
        _ => panic!("{result:?}"),
    }
}
