//! The interfaces of `toolcell:host` that the engine answers: calls to other tools, early output and conversation state.

use std::sync::Arc;
use std::time::Duration;

use toolcell_engine::{MAX_STATE_BYTES, NestedOutput, NotStarted, Stop, ToolError};
use toolcell_wire::Block;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

use super::host_interfaces::tools::{Failure, Finished, Media, Output};
use super::host_interfaces::{conversation_state, output, tools};
use super::tape::{Blob, exact};
use super::{InstanceState, Use};

/// The host holds the value as it is stored, as this call saw it, and as it is compared or written.
const COPIES_OF_STATE: usize = 3;

pub(super) fn link(linker: &mut Linker<InstanceState>) -> Result<()> {
    tools::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    output::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    conversation_state::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl InstanceState {
    /// A replay calls no other tool.
    fn replayed<T: serde::de::DeserializeOwned>(&self, kind: &str) -> Option<T> {
        self.plugin.tape()?.replayed(kind)
    }
}

impl tools::Host for InstanceState {
    async fn names(&mut self) -> Result<Vec<String>> {
        let names = match self.call.nested() {
            Some(calls) => calls.names().await,
            None => Vec::new(),
        };
        Ok(exact(self.plugin.tape(), "names", names))
    }

    async fn start(&mut self, name: String, input: String) -> Result<Result<u32, Failure>> {
        if let Some(started) = self.replayed("start") {
            return Ok(started);
        }
        if self.plugin.access.may_call(&name[..name.floor_char_boundary(128)]) {
            self.plugin.observe(|| Use::Call(name.clone()));
        }
        let recorded = self.plugin.tape().map(|tape| (tape, name.clone(), input.clone()));
        let started = match self.call.start_nested(&self.plugin.access, name, input) {
            Ok(ticket) => Ok(ticket),
            Err(NotStarted::Refused(error)) => Err(failure(error)),
            Err(NotStarted::Flooding) => return Err(Stop::CallFlood.into()),
        };
        if let Some((tape, name, input)) = recorded {
            tape.note("start", &started);
            started.iter().for_each(|ticket| tape.note_call(*ticket, &name, &input));
        }
        Ok(started)
    }

    async fn wait(&mut self, timeout_ms: Option<u64>) -> Result<Vec<Finished>> {
        if let Some(finished) = self.replayed("wait") {
            return Ok(finished);
        }
        let (call, timeout) = (Arc::clone(&self.call), timeout_ms.map(Duration::from_millis));
        let finished = match call.nested() {
            Some(calls) => calls.wait(timeout).await,
            None => {
                tokio::time::sleep(timeout.unwrap_or_default()).await;
                Vec::new()
            }
        };
        let finished = finished
            .into_iter()
            .map(|(ticket, it)| Finished { ticket, outcome: it.map(returned).map_err(failure) });
        let finished = Vec::from_iter(finished);
        if let Some(tape) = self.plugin.tape() {
            tape.note("wait", &finished);
            for Finished { ticket, outcome } in &finished {
                let outcome = outcome.as_ref().map(|output| (&*output.text, output.structured.as_deref()));
                tape.note_call_ended(*ticket, outcome.map_err(|failure| (&*failure.code, &*failure.message)));
            }
        }
        Ok(finished)
    }

    async fn cancel(&mut self, ticket: u32) -> Result<()> {
        self.call.nested().inspect(|calls| calls.cancel(ticket));
        Ok(())
    }
}

fn returned(NestedOutput { text, structured, media, notes }: NestedOutput) -> Output {
    let media = media.into_iter().filter_map(|block| match block {
        Block::Image { media_type, data, .. } => {
            Some(Media { media_type: media_type.as_str().into(), data, title: None })
        }
        Block::Pdf { title, data, .. } => Some(Media { media_type: "application/pdf".into(), data, title }),
        Block::Text(_) | Block::SearchResult { .. } => None,
    });
    Output { text, structured, media: media.collect(), notes }
}

fn failure(ToolError { code, message }: ToolError) -> Failure {
    Failure { code: code.as_str().to_owned(), message }
}

impl output::Host for InstanceState {
    async fn write(&mut self, text: String) -> Result<()> {
        self.early_output_bytes = self.call.write_output(&text).ok_or(Stop::OutputFlood)?;
        Ok(())
    }
}

impl InstanceState {
    async fn prepare_for_state(&mut self) -> Result<(), Stop> {
        if !self.plugin.access.has_conversation_state() {
            return Ok(());
        }
        self.plugin.observe(|| Use::ConversationState);
        self.make_room_for((COPIES_OF_STATE * MAX_STATE_BYTES) as u64).await
    }
}

impl conversation_state::Host for InstanceState {
    async fn load(&mut self) -> Result<Result<Option<Vec<u8>>, String>> {
        self.prepare_for_state().await?;
        let state = self.call.load_state().await;
        let Some(tape) = self.plugin.tape() else { return Ok(state) };
        Ok(tape.exact("load", state.map(|state| state.map(Blob::from))).map(|blob| blob.map(Vec::from)))
    }

    async fn save(&mut self, value: Vec<u8>) -> Result<Result<bool, String>> {
        self.prepare_for_state().await?;
        let saved = self.call.save_state(value).await;
        Ok(exact(self.plugin.tape(), "save", saved))
    }
}
