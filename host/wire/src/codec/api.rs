//! What each API's codec does.

use serde_json::Value;

use super::{anthropic, chat, responses};
use crate::form::{
    Choice, Dropped, Event, Head, Message, Part, Piece, ReplyError, RequestError, Role, Settings, Signal,
    Stop, Tokens, ToolSpec, Work,
};
use crate::json::{Draft, Node, Text};
use crate::{Format, Profile};

pub(crate) trait Codec: HistoryCodec + RequestCodec + ReplyCodec + Sync {}

impl<T: HistoryCodec + RequestCodec + ReplyCodec + Sync> Codec for T {}

pub(crate) fn codec(format: Format) -> &'static dyn Codec {
    match format {
        Format::Anthropic => &anthropic::Messages,
        Format::OpenAiChat => &chat::Chat,
        Format::OpenAiResponses => &responses::Responses,
    }
}

/// An *entry* is a member of a request's history: a message, or a Responses item.
pub(crate) trait HistoryCodec {
    /// The field of a request that holds its entries.
    fn history_key(&self) -> &'static str {
        "messages"
    }
    fn role(&self, entry: Node<'_>) -> Role;
    fn read_parts<'a>(&self, entry: Node<'a>, each: &mut dyn FnMut(Part<'a>));
    /// Notes the hints in an entry that [`Part`] has no place for.
    fn note_hints(&self, _entry: Node<'_>, _dropped: &mut Dropped) {}
    /// Some entries as the API takes them without their signed thinking.
    fn without_thinking(&self, entries: Vec<Value>) -> Vec<Value>;
    /// Whether any of an entry shows the host's own work.
    fn has_work(&self, entry: Node<'_>) -> bool;
    /// The rest of such an entry, if there is any.
    fn without_work(&self, entry: Value) -> Option<Value>;
    /// Gives each call in `entry` the arguments that `of` has for its id, if any.
    fn set_arguments<'a>(&self, entry: &mut Draft<'a>, of: &dyn Fn(&str) -> Option<Node<'a>>);
    /// Puts each turn's results in the order of its calls, where the API's servers may pair them by that.
    fn order_results(&self, _body: &mut Draft<'_>) {}
    /// Puts the history into `body`. With `is_across`, the request is a translated one, and `system` is its prompt.
    fn write_history<'a>(
        &self,
        body: &mut Draft<'a>,
        system: Vec<Text<'a>>,
        messages: Vec<Message<'a>>,
        profile: &Profile,
        is_across: bool,
    );
}

pub(crate) trait RequestCodec {
    /// Refuses what the loop cannot carry out in any API.
    fn check(&self, body: Node<'_>) -> Result<(), RequestError>;
    /// The system prompt that stands outside the history.
    fn system<'a>(&self, _body: Node<'a>) -> Result<Vec<Text<'a>>, RequestError> {
        Ok(Vec::new())
    }
    /// The schema, or at least the demand, for a reply in JSON.
    fn output_format<'a>(&self, body: Node<'a>) -> Option<Node<'a>>;
    fn read_settings<'a>(&self, body: Node<'a>, dropped: &mut Dropped) -> Result<Settings<'a>, RequestError>;
    fn read_tool<'a>(&self, tool: Node<'a>, each: &mut dyn FnMut(ToolSpec<'a>));
    /// A request without its model, history, tools and `tool_choice`.
    fn write_settings<'a>(
        &self,
        settings: Settings<'a>,
        profile: &Profile,
        dropped: &mut Dropped,
    ) -> Result<Draft<'a>, RequestError>;
    /// Null if the request should have none. `choice` is neither `Hosted` nor `Among`, and has no namespace.
    fn write_choice(&self, choice: &Choice<'_>, is_serial: bool) -> Value;
}

/// How the reply that a client gets ends.
pub(crate) struct Ending {
    /// The last round's reply if that is in the client's format, and else null.
    pub(crate) native: Value,
    pub(crate) stop: Stop,
    pub(crate) has_calls: bool,
}

pub(crate) trait ReplyCodec {
    /// Checks a reply's shape, and gives an id to each call that lacks one of its own.
    fn accept(&self, reply: &mut Value) -> Result<(), ReplyError>;
    fn pieces(&self, reply: &Value) -> Vec<Piece>;
    fn stop(&self, reply: &Value) -> Stop;
    /// The reply as entries that the upstream will take back.
    fn entries(&self, reply: &Value) -> Vec<Value>;
    /// The reply as entries, just as a client would append it.
    fn as_seen(&self, reply: &Value) -> Vec<Value>;

    /// Another API's text, thinking or call. `opaque` is for thinking's signature, and `id` for an item's.
    fn write_piece(&self, piece: &Piece, id: &str, opaque: &str) -> Value;
    /// Puts `text` before the words of a piece.
    fn prefix(&self, native: &mut Value, text: &str);
    /// The pieces that show `work`. `number` counts the works of one reply.
    fn write_work(&self, work: &Work<'_>, number: usize) -> Vec<Value>;
    /// What a reply's id starts with.
    fn id_prefix(&self) -> &'static str;
    /// One reply out of all the pieces that the client may see.
    fn compose(&self, head: &Head, pieces: Vec<Piece>, ending: Ending) -> Value;
    fn write_usage(&self, tokens: Tokens) -> Value;
    /// The `usage` of a reply, from the sum of its rounds and each round's own.
    fn report_usage(&self, total: Value, rounds: &[&Value]) -> Value;

    fn reader(&self) -> Box<dyn StreamReader>;
    fn writer(&self, request: Node<'_>) -> Box<dyn StreamWriter>;
}

/// Reads one round's stream.
pub(crate) trait StreamReader: Send {
    /// Takes the next event. Once the reply is whole, gives it as it would have come without a stream.
    fn read(&mut self, event: Value, out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError>;
    /// Notes that the stream is over, with `[DONE]` or without. Gives the reply, if that was all that it lacked.
    fn end(&mut self, _is_done: bool, _out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError> {
        Ok(None)
    }
}

/// Writes a client's stream. Whatever it is given as `native` is in its own format.
pub(crate) trait StreamWriter: Send {
    fn begin(&mut self, head: &Head, out: &mut Vec<Signal>);
    /// The piece may be whole already. Its text still follows in deltas.
    fn open(&mut self, index: usize, piece: &Piece, out: &mut Vec<Signal>);
    /// `native` is the upstream's event, or null. `piece` is as it was opened.
    fn add(&mut self, index: usize, piece: &Piece, text: &str, native: Value, out: &mut Vec<Signal>);
    fn close(&mut self, index: usize, piece: &Piece, out: &mut Vec<Signal>);
    /// Sends on an event that belongs to no piece.
    fn pass(&mut self, event: Value, out: &mut Vec<Signal>);
    fn keep_alive(&mut self, out: &mut Vec<Signal>) {
        out.push(Signal::KeepAlive);
    }
    /// `reply` is what the client would have got without a stream.
    fn finish(&mut self, reply: Value, out: &mut Vec<Signal>);
    /// `error` is the body of an error in this API.
    fn fail(&mut self, error: Value, out: &mut Vec<Signal>);
}
