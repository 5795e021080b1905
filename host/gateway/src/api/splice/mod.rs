//! Makes one stream for the client out of one stream for each round.

mod anthropic;
mod chat;
#[cfg(test)]
mod fuzz;
mod responses;
#[cfg(test)]
mod tests;

use serde_json::Value;
use toolcell_wire::Format;

use super::dialect::{Hidden, check_parts};
use crate::failure::{Failure, Result};
use crate::output::Output;

/// Assembles each round's reply, and renumbers what the client may see of it.
pub(crate) trait Splice: Send {
    fn begin_round(&mut self);
    /// Takes an upstream event. Gives the round's reply once it is whole.
    fn push(&mut self, event: Value, hidden: Hidden<'_>, out: &mut Vec<Output>) -> Result<Option<Value>>;
    /// Notes that the upstream's stream is over. Gives the reply, in an API where only that ends a whole one.
    fn end_round(&mut self, _hidden: Hidden<'_>, _out: &mut Vec<Output>) -> Option<Value> {
        None
    }
    /// Whether the client has seen any of this round's content, so that it cannot be tried again.
    fn has_shown(&self) -> bool;
    /// The id that the client was given.
    fn id(&self) -> Option<&str>;
    /// Streams the text that `Dialect::say` added to `reply`.
    fn say(&mut self, reply: &Value, text: &str, out: &mut Vec<Output>);
    /// Ends the stream. `reply` is what the client would have got without one.
    fn finish(&mut self, reply: Value, out: &mut Vec<Output>);
    fn fail(&mut self, failure: &Failure, out: &mut Vec<Output>);
}

pub(crate) fn new(format: Format, request: &Value) -> Box<dyn Splice> {
    match format {
        Format::Anthropic => Box::<anthropic::AnthropicSplice>::default(),
        Format::OpenAiChat => Box::new(chat::ChatSplice::new(request)),
        Format::OpenAiResponses => Box::new(responses::ResponsesSplice::new(request)),
    }
}

/// An Anthropic block or a Responses item of the current round.
struct StreamPart {
    upstream_index: Value,
    /// Its index for the client. None if it is hidden.
    shown_as: Option<usize>,
    value: Value,
    /// The fragments of an Anthropic call's input so far.
    input: String,
}

/// Numbers the parts that the client sees, without gaps over all rounds.
#[derive(Default)]
struct Parts {
    of_round: Vec<StreamPart>,
    shown: usize,
}

impl Parts {
    fn add(&mut self, index: &Value, value: &Value, hidden: Hidden<'_>) -> Result<()> {
        check_parts(self.of_round.len() + 1)?;
        let shown_as = (!hidden.hides(value)).then_some(self.shown);
        self.shown += usize::from(shown_as.is_some());
        let (upstream_index, value) = (index.clone(), value.clone());
        self.of_round.push(StreamPart { upstream_index, shown_as, value, input: String::new() });
        Ok(())
    }

    fn find(&mut self, index: &Value) -> Option<&mut StreamPart> {
        self.of_round.iter_mut().rfind(|part| part.upstream_index == *index)
    }

    fn has_shown(&self) -> bool {
        self.of_round.iter().any(|part| part.shown_as.is_some())
    }
}

/// Refuses an event that is no object, since SDKs read the fields of whatever they are sent.
fn check_event(event: &Value) -> Result<()> {
    if event.is_object() { Ok(()) } else { Err(Failure::malformed("an event is not a JSON object")) }
}
