//! The two exports of `toolcell:plugin`.

use serde_json::Value;
use toolcell_engine::CallContext;
use toolcell_engine::output::{Content, Failure, FailureKind, Output};
use toolcell_policy::Limits;
use wasmtime::Store;

use super::MAX_MANIFEST_BYTES;
use crate::capability::tape::exact;
use crate::capability::{Copies, InstanceState};
use crate::contract::{self, Counter, Extension, Manifest, Media, SearchResult};
use crate::instance::{Job, Linked, NativeExports};

pub(crate) struct Describe;

impl Job for Describe {
    type Output = Manifest;

    fn copies(&self, _: &Limits) -> Copies {
        Copies { max: MAX_MANIFEST_BYTES, expansion: 4, arguments: 0 }
    }

    async fn run(self, code: &Linked, store: &mut Store<InstanceState>) -> wasmtime::Result<Manifest> {
        let guest = native(code)?.all.instantiate_async(&mut *store).await?;
        store.data_mut().note_started();
        guest.toolcell_plugin_provider().call_describe(store).await
    }
}

pub(crate) struct NativeCall {
    pub(crate) tool: String,
    pub(crate) input: String,
    /// Set for a tool that the plugin found.
    pub(crate) binding: Option<String>,
    /// Whether the tool is only asked to check its parameters, and not to run.
    pub(crate) is_check: bool,
}

impl Job for NativeCall {
    type Output = Result<Output, Failure>;

    // The output may be as large as the guest's memory, since the engine truncates it later.
    fn copies(&self, limits: &Limits) -> Copies {
        Copies { max: limits.memory, expansion: 1, arguments: 0 }
    }

    async fn run(self, code: &Linked, store: &mut Store<InstanceState>) -> wasmtime::Result<Self::Output> {
        let instance = code.instance.instantiate_async(&mut *store).await?;
        let call = instance.get_typed_func(&mut *store, native(code)?.call)?;
        store.data_mut().note_started();
        let mut context = context(&store.data().call, self.is_check);
        context.extensions.extend(self.binding.map(|value| Extension { name: "binding".into(), value }));
        let context = exact(store.data().plugin.tape(), "context", context);
        let (returned,): (Result<contract::Output, contract::Failure>,) =
            call.call_async(store, (&*self.tool, &*self.input, &context)).await?;
        Ok(returned.map(output).map_err(failure))
    }
}

fn native(code: &Linked) -> wasmtime::Result<&NativeExports> {
    code.native.as_ref().ok_or_else(|| wasmtime::format_err!("the component is plain"))
}

fn context(call: &CallContext, is_check: bool) -> contract::Context {
    let counter = |(name, amount): (&String, &u64)| Counter {
        name: name.clone(),
        amount: u32::try_from(*amount).unwrap_or(u32::MAX),
    };
    let flags = [("check", is_check), ("read-by-code", call.is_read_by_code)];
    let flag = |(name, _): (&str, bool)| Extension { name: name.into(), value: "true".into() };
    contract::Context {
        call_id: String::from(&*call.id),
        parameters: call.parameters.as_ref().map(Value::to_string),
        transcript: call.transcript.lock().take(),
        model: call.model.clone(),
        prior_usage: call.prior_usage.iter().map(counter).collect(),
        extensions: flags.into_iter().filter(|(_, is_set)| *is_set).map(flag).collect(),
    }
}

fn output(output: contract::Output) -> Output {
    use contract::Content as Guest;
    let content = output.content.into_iter().map(|part| match part {
        Guest::Text(text) => Content::Text(text),
        Guest::Image(Media { media_type, title, data, .. })
        | Guest::Document(Media { media_type, title, data, .. }) => {
            Content::Media { media_type, title, data }
        }
        Guest::SearchResult(SearchResult { source, title, passages, .. }) => {
            Content::SearchResult { source, title, passages }
        }
        Guest::Other(_) => Content::Unknown,
    });
    Output { content: content.collect(), structured: output.structured, usage: usage(output.usage) }
}

fn failure(failure: contract::Failure) -> Failure {
    let kind = match failure.kind {
        contract::FailureKind::Failed => FailureKind::Failed,
        contract::FailureKind::InvalidInput => FailureKind::InvalidInput,
        contract::FailureKind::Denied => FailureKind::Denied,
    };
    Failure { kind, message: failure.message, usage: usage(failure.usage) }
}

fn usage(counters: Vec<Counter>) -> Vec<(String, u32)> {
    counters.into_iter().map(|counter| (counter.name, counter.amount)).collect()
}
