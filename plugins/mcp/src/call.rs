//! Runs one tool. A call is sent a second time only after the server has shown that it could not have run it.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolcell_bridging::shorten;
use toolcell_sdk::discovery::Call;
use toolcell_sdk::{Error, Output, Result, log};

use crate::definition::Binding;
use crate::failure::{Failure, MAX_QUOTE_BYTES};
use crate::json::{self, Field};
use crate::transport::{self, Client, Endpoint, Message, Session, header_value};
use crate::{output, saved_session};

/// How often a server may answer `input_required` in one call.
const MAX_ROUNDS: u32 = 10;
/// The pause before a round that only hands the server its state back. It grows by this much with each round.
const ROUND_PAUSE: Duration = Duration::from_millis(20);
const MAX_INPUT_REQUESTS_BYTES: usize = 256 << 10;
const SESSION_LOST: &str = "The MCP server had ended this conversation's session, so this call ran in a new one. \
                            What the server remembered from earlier calls may be gone.";

pub(crate) fn call(call: &Call<'_>) -> Result<Output> {
    let binding: Binding = serde_json::from_str(call.binding).map_err(|_| {
        Error::new("This tool's pinned definition cannot be read. Ask the operator to run `toolcell update`.")
    })?;
    let arguments = binding.renames.restore(call.input).map_err(Error::invalid_input)?;
    let arguments = RawValue::from_string(arguments)?;
    let mut message = Message::new("tools/call").with("name", call.name).with("arguments", &arguments);
    message.headers.push(("mcp-name".to_owned(), header_value(call.name)));
    message.headers.extend(binding.headers.iter().filter_map(|header| header.fill(&arguments)));

    let client = Client::new(Endpoint::from_config()?, call.context.call_id());
    let mut caller = Caller { client, owns_session: false, notes: Vec::new() };
    let result = caller.run(&message, binding.stateless);
    if caller.owns_session {
        caller.client.end_session();
    }
    let mut notes = caller.notes;
    // A program would take a note for a part of the tool's text.
    if call.context.is_read_by_code() && result.is_ok() {
        notes.drain(..).for_each(log::info);
    }
    output::convert(result, binding.has_output_schema, call.context.is_read_by_code(), notes)
}

struct Caller {
    client: Client,
    /// Whether the session could not be saved, and so must end with this call.
    owns_session: bool,
    /// What the model should know besides the result.
    notes: Vec<String>,
}

impl Caller {
    fn run(&mut self, message: &Message, was_stateless: bool) -> Result<Box<RawValue>> {
        let mut result = self.send_first(message, was_stateless).map_err(Failure::for_model)?;
        for round in 0..=MAX_ROUNDS {
            let [kind, requests, state] =
                json::fields(Some(&result), ["resultType", "inputRequests", "requestState"]);
            match json::text(kind).as_deref() {
                None | Some("complete") => return Ok(result),
                Some("input_required") if round < MAX_ROUNDS => {}
                Some("input_required") => break,
                Some(other) => {
                    let what = format!("answered with a result of the unknown type {:?}", shorten(other, 40));
                    return Err(Failure::broken(what).for_model());
                }
            }
            let responses = self.respond(requests)?;
            let mut next = state.iter().fold(message.clone(), |next, state| next.with("requestState", state));
            if !responses.is_empty() {
                next = next.with("inputResponses", &responses);
            } else if state.is_some() {
                thread::sleep(ROUND_PAUSE * (round + 1));
            } else {
                // With nothing added, the server would take it for a new call.
                return Err(Failure::broken("asked for input without saying which").for_model());
            }
            result = self.send(next).map_err(Failure::for_model)?;
        }
        Err(Failure::broken(format!("still asked for input after {MAX_ROUNDS} rounds")).for_model())
    }

    /// Sends the call in the conversation's session, or else in the generation that was pinned.
    fn send_first(&mut self, message: &Message, was_stateless: bool) -> Result<Box<RawValue>, Failure> {
        let Some(known) =
            saved_session::load(&mut self.client.endpoint).or(was_stateless.then(Session::stateless))
        else {
            self.connect(None)?;
            return self.send(message.clone());
        };
        self.client.session = known.clone();
        match self.send(message.clone()) {
            Err(failure) if failure.may_be_about_session() && self.is_session_refused() => {}
            answer => return answer,
        }
        self.client.endpoint.start_at(None);
        self.connect(Some(&known))?;
        if known.id.is_some() {
            self.notes.push(SESSION_LOST.to_owned());
        }
        self.send(message.clone())
    }

    /// Whether the server also refuses a harmless request in this session. Only that shows that it never started
    /// the call, since a tool's own failure can come with the same status.
    fn is_session_refused(&mut self) -> bool {
        if self.client.session.is_stateless() {
            return matches!(transport::probe_stateless(&mut self.client), Ok(None));
        }
        self.client.request(Message::new("tools/list")).is_err_and(|failure| failure.may_be_about_session())
    }

    /// Opens a session in place of `lost`, or finds that the server has moved to the stateless generation.
    fn connect(&mut self, lost: Option<&Session>) -> Result<(), Failure> {
        if let Err(failure) = transport::open_session(&mut self.client) {
            let may_have_moved =
                matches!(failure, Failure::Refused(_)) && !lost.is_some_and(Session::is_stateless);
            if !(may_have_moved && matches!(transport::probe_stateless(&mut self.client), Ok(Some(_)))) {
                return Err(failure);
            }
        }
        self.owns_session = !saved_session::save_or_join(&mut self.client, lost);
        Ok(())
    }

    fn send(&mut self, message: Message) -> Result<Box<RawValue>, Failure> {
        // There, closing the connection cancels the request, and the host does so when it stops the call.
        if self.client.session.is_stateless() {
            return self.client.request(message);
        }
        // Cancelling is a courtesy, so the call goes ahead even if the host does not take these.
        let _ = self.client.cancellation().send_if_stopped();
        if let Some(deletion) = self.client.deletion().filter(|_| self.owns_session) {
            let _ = deletion.send_if_stopped();
        }
        let cancellation = self.client.cancellation();
        let answer = self.client.request(message);
        if answer
            .as_ref()
            .is_err_and(|it| matches!(it, Failure::Broken(_) | Failure::Http(_)) && !it.is_denied())
        {
            // The tool may still be running, and nobody will read its result.
            let _ = cancellation.send();
        }
        answer
    }

    /// The answers to an `input_required` result. There is nobody to ask, so each question is dismissed.
    fn respond(&mut self, requests: Field<'_>) -> Result<BTreeMap<String, Value>> {
        if requests.is_some_and(|requests| requests.get().len() > MAX_INPUT_REQUESTS_BYTES) {
            return Err(Failure::broken("asked for too much input").for_model());
        }
        let requests: BTreeMap<String, Box<RawValue>> = json::read(requests).unwrap_or_default();
        let mut respond = |request: &RawValue| {
            let [method, params] = json::fields(Some(request), ["method", "params"]);
            match json::text(method).unwrap_or_default().as_str() {
                "roots/list" => Ok(json!({"roots": []})),
                "elicitation/create" => {
                    let [question] = json::fields(params, ["message"]).map(json::text);
                    self.note_question(&question.unwrap_or_default());
                    Ok(json!({"action": "cancel"}))
                }
                other => Err(Error::new(format!(
                    "The tool stopped to ask the client for {:?}, which is not offered here. Use another tool.",
                    shorten(other, 40)
                ))),
            }
        };
        requests.into_iter().map(|(key, request)| Ok((key, respond(&request)?))).collect()
    }

    /// Keeps only the first question, so that a server cannot pile up notes.
    fn note_question(&mut self, question: &str) {
        const DISMISSED: &str =
            "The tool had a question for the user, which cannot be asked here and was dismissed";
        if !self.notes.iter().any(|note| note.starts_with(DISMISSED)) {
            self.notes.push(format!("{DISMISSED}: {}", shorten(question, MAX_QUOTE_BYTES)));
        }
    }
}
