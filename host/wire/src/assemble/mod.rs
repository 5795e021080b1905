//! Makes one reply for a client out of the replies to each round, in any pair of APIs, whole or streamed.
//!
//! ```text
//! a round's events ─► its API's reader ─┐                      ┌─► the client's API's writer ─► its events
//!                                       ├─► pieces ─► shown? ──┤
//! or its whole reply ───────────────────┘                      └─► the client's whole reply
//! ```
//!
//! The stream and the whole reply are made of the same pieces, so the one adds up to the other.

#[cfg(test)]
mod fuzz;
mod round;
mod shown;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use self::round::Round;
use self::shown::Shown;
use crate::Format;
use crate::codec::{Ending, codec, responses};
use crate::conversation::{Entry, Reply, Request, ToolChoice, Usage};
use crate::form::{CallName, Delta, Event, Head, Piece, PieceKind, ReplyError, Signal, Stop, Work};
use crate::json::Loose;
use crate::text::mint_id;
use crate::translate::{Envelope, Names, Translation};

/// Says whether the host answers a call, which the client then does not see.
pub type IsHosts<'a> = &'a (dyn Fn(&CallName) -> bool + Sync);

/// One client's reply, as it grows round by round.
pub struct Assembler {
    shown: Shown,
    round: Round,
}

/// How the upstream's replies differ from what the client is to get.
#[derive(Default)]
struct Setting {
    upstream: Format,
    /// The model that the client asked for.
    model: String,
    is_aliased: bool,
    /// The client turned thinking off, which a model of another API may ignore.
    hides_thinking: bool,
    issuer: String,
    names: Arc<Names>,
    /// The ids of the calls that the client has seen, if its API is not the upstream's.
    call_ids: HashSet<String>,
    /// A Responses reply repeats its request, which must look as the client's did.
    host_tools: HashSet<String>,
    tool_choice: Value,
    previous_response: Option<String>,
}

impl Assembler {
    /// Until [`Assembler::adapt`], the upstream is taken to speak the client's API.
    pub fn new(request: &Request) -> Self {
        let setting = Setting {
            upstream: request.format(),
            model: request.model().unwrap_or_default().to_owned(),
            hides_thinking: request.declines_thinking(),
            previous_response: request.previous_response().map(str::to_owned),
            ..Setting::default()
        };
        let writer = request.is_streamed().then(|| codec(request.format()).writer(request.body()));
        Self { shown: Shown::new(request.format(), setting, writer), round: Round::default() }
    }

    /// Says where the request goes, with which `history`, and what the host has added to it.
    pub fn adapt<'a>(
        &mut self,
        translation: &Translation<'_>,
        sent: &Request,
        history: impl Iterator<Item = &'a Entry>,
        host_tools: impl Iterator<Item = &'a str>,
        choice: &ToolChoice,
    ) {
        let (setting, target) = (&mut self.shown.setting, translation.target());
        (setting.upstream, setting.names) = (target.format, Arc::clone(translation.names()));
        setting.is_aliased = sent.model().is_ok_and(|model| model != setting.model);
        if translation.is_across() {
            setting.issuer = Envelope::issuer(target.name);
            setting.call_ids = history.flat_map(Entry::calls).map(|call| call.id.to_owned()).collect();
        } else if target.format == Format::OpenAiResponses {
            (setting.host_tools, setting.tool_choice) =
                (host_tools.map(str::to_owned).collect(), choice.json().clone());
        }
    }

    /// Whether the client asked for a stream.
    pub fn is_streamed(&self) -> bool {
        self.shown.is_streamed()
    }

    /// Starts a round, or starts it over. With `holds_text`, nothing of it is shown before [`Assembler::end_round`].
    pub fn begin_round(&mut self, holds_text: bool) {
        self.round = Round::new(holds_text);
    }

    /// Takes the next event of the round's stream. Gives the round's reply once that is whole.
    pub fn push(&mut self, event: Value, is_hosts: IsHosts<'_>) -> Result<Option<Reply>, ReplyError> {
        // SDKs read the fields of whatever they are sent.
        if !event.is_object() {
            return Err(ReplyError::Malformed("an event is not a JSON object"));
        }
        if let Some(usage) = event.get("message").and_then(|message| message.get("usage")) {
            self.round.input_tokens = crate::Usage(usage.clone()).tokens().input;
        }
        let mut events = Vec::new();
        let whole = self.round.reader(self.shown.setting.upstream).read(event, &mut events)?;
        self.take(events, whole, is_hosts)
    }

    /// Notes that the round's stream is over, with Chat's `[DONE]` or without.
    pub fn end_stream(&mut self, is_done: bool, is_hosts: IsHosts<'_>) -> Result<Reply, ReplyError> {
        let mut events = Vec::new();
        let whole = self.round.reader(self.shown.setting.upstream).end(is_done, &mut events)?;
        self.take(events, whole, is_hosts)?.ok_or(ReplyError::Broken("the stream ended before the reply did"))
    }

    fn take(
        &mut self,
        events: Vec<Event>,
        whole: Option<Value>,
        is_hosts: IsHosts<'_>,
    ) -> Result<Option<Reply>, ReplyError> {
        events.into_iter().try_for_each(|event| self.round.take(event, is_hosts, &mut self.shown))?;
        whole.map(|json| Reply::accept(self.shown.setting.upstream, json)).transpose()
    }

    /// Takes the round's whole reply. Nothing of it is shown before [`Assembler::end_round`].
    pub fn push_whole(&mut self, json: Value) -> Result<Reply, ReplyError> {
        let reply = Reply::accept(self.shown.setting.upstream, json)?;
        let [id, model] = [reply.id(), reply.model()].map(|it| it.unwrap_or_default().to_owned());
        self.shown.begin(Head { id, model, native: Value::Null });
        self.round = Round::of_whole(reply.pieces());
        Ok(reply)
    }

    /// Takes a last round in which no model was asked, so that the host can end the reply itself.
    pub fn push_empty(&mut self, is_cut_off: bool) -> Reply {
        let Setting { upstream, model, .. } = &self.shown.setting;
        let head = Head { model: model.clone(), ..Head::default() };
        let stop = if is_cut_off { Stop::Length } else { Stop::Finished };
        let ending = Ending { native: Value::Null, stop, has_calls: false };
        let reply = Reply::new(*upstream, codec(*upstream).compose(&head, Vec::new(), ending));
        self.shown.begin(head);
        self.round = Round::of_whole(Vec::new());
        reply
    }

    /// How many bytes the model has written in this round: words, thinking and calls' input.
    pub fn text_bytes(&self) -> usize {
        self.round.text_bytes
    }

    /// The input tokens that the round's stream has reported so far.
    pub fn input_tokens(&self) -> u64 {
        self.round.input_tokens
    }

    /// Whether the client has seen any of this round, so that it cannot be tried again.
    pub fn has_shown(&self) -> bool {
        self.round.has_shown
    }

    /// Shows what is left of the round, but for the calls that have one of `hosts_calls` as their id.
    pub fn end_round(&mut self, hosts_calls: &[String], hides_text: bool) {
        std::mem::take(&mut self.round).release(hosts_calls, hides_text, &mut self.shown);
        self.shown.end_round();
    }

    /// Whether the client's next history may have nothing of the reply, by which to find its hidden rounds.
    pub fn may_leave_no_trace(&self) -> bool {
        self.shown.may_leave_no_trace()
    }

    /// Adds words of the host's own.
    pub fn say(&mut self, text: &str) {
        let piece = Piece { kind: PieceKind::Text, text: text.to_owned(), native: Value::Null };
        let mut open = self.shown.open(&piece, true);
        self.shown.add(&mut open, Delta { text: text.to_owned(), native: Value::Null });
        self.shown.close(open, piece);
    }

    /// Shows what the host has done.
    pub fn show(&mut self, work: &Work<'_>) {
        self.shown.add_work(work);
    }

    /// Adds whatever keeps a client of this API from giving up on a silent stream.
    pub fn keep_alive(&mut self) {
        self.shown.keep_alive();
    }

    /// The stream's events since the last time.
    pub fn take_signals(&mut self) -> Vec<Signal> {
        std::mem::take(&mut self.shown.signals)
    }

    /// Each id that the client was given for a call, with the model's own, where the two differ.
    pub fn renamed_calls(&self) -> Vec<(String, String)> {
        self.shown.renamed.clone()
    }

    /// The client's whole reply. `total` is the sum of the usage of `rounds`, of which `last` is the last.
    pub fn compose(&mut self, last: Reply, total: Usage, rounds: &[Usage]) -> Reply {
        let (format, stop) = (self.shown.format, last.stop());
        let (head, pieces) = self.shown.take_pieces();
        let has_calls = pieces.iter().any(|piece| matches!(piece.kind, PieceKind::Call(_)));
        let native = if last.format() == format { last.into_json() } else { Value::Null };
        let mut json = codec(format).compose(&head, pieces, Ending { native, stop, has_calls });
        json.set("id", head.id);
        if self.shown.setting.is_aliased {
            json.set("model", head.model);
        }
        self.shown.setting.echo(format, &mut json);
        match total.report(format, rounds) {
            Value::Null => {}
            usage => json.set("usage", usage),
        }
        Reply::new(format, json)
    }

    /// Ends the stream with what [`Assembler::compose`] gave.
    pub fn finish(&mut self, reply: Reply) {
        self.shown.write(|writer, out| writer.finish(reply.into_json(), out));
    }

    /// Ends the stream with the body of an error in the client's API.
    pub fn fail(&mut self, error: Value) {
        // Only a response that has been created can fail.
        if self.shown.format == Format::OpenAiResponses {
            self.shown.begin(Head::default());
        }
        self.shown.write(|writer, out| writer.fail(error, out));
    }
}

impl Setting {
    /// The head that the client gets.
    fn adapt(&self, format: Format, mut head: Head) -> Head {
        if format != self.upstream {
            head = Head::default();
        }
        if head.id.is_empty() {
            head.id = mint_id(codec(format).id_prefix());
        }
        if head.model.is_empty() || self.is_aliased {
            head.model.clone_from(&self.model);
        }
        self.echo(format, &mut head.native);
        head
    }

    fn echo(&self, format: Format, response: &mut Value) {
        if format == Format::OpenAiResponses {
            responses::echo(response, &self.host_tools, &self.tool_choice, self.previous_response.as_deref());
        }
    }
}
