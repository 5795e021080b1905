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

use crate::dialect::Hidden;
use crate::failure::Failure;
use crate::output::Output;

/// Assembles each round's reply, and renumbers what the client may see of it.
pub(crate) trait Splice: Send {
    fn begin_round(&mut self);
    /// Takes an upstream event. Gives the round's reply once it is whole.
    fn push(
        &mut self,
        event: Value,
        hidden: Hidden<'_>,
        out: &mut Vec<Output>,
    ) -> Result<Option<Value>, Failure>;
    /// The upstream's stream is over. Gives the reply, if that is how a whole one ends.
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
        Format::Anthropic => Box::<anthropic::Anthropic>::default(),
        Format::OpenAiChat => Box::new(chat::Chat::new(request)),
        Format::OpenAiResponses => Box::new(responses::Responses::new(request)),
    }
}

/// SDKs read the fields of whatever they are sent.
fn check_event(event: &Value) -> Result<(), Failure> {
    if event.is_object() { Ok(()) } else { Err(Failure::malformed("an event is not a JSON object")) }
}
