//! Writes a client's request for an upstream, in the client's own API or in another.

mod envelope;
mod estimate;
mod history;
mod ids;
mod names;
mod tools;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::envelope::Envelope;
pub use self::estimate::{estimate_text_tokens, estimate_tokens};
use self::history::HistoryWriter;
pub use self::names::Names;
use crate::codec::{anthropic, codec};
use crate::conversation::{Entry, Request, ToolEntry};
use crate::form::{Dropped, RequestError};
use crate::{Format, Profile};

/// The upstream that a request goes to.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The API that it is asked in.
    pub format: Format,
    /// Its name, by which reasoning finds its way back to it.
    pub name: &'a str,
    /// What its models accept.
    pub profile: &'a Profile,
}

/// One client's request on its way to one upstream. Within one API, it changes only what came from another.
pub struct Translation<'a> {
    client: Request,
    target: Target<'a>,
    names: Arc<Names>,
    dropped: Dropped,
    allowed: Option<Vec<String>>,
    /// The id that a model gave a call, by the id that the client was given instead.
    call_ids: HashMap<String, String>,
}

impl<'a> Translation<'a> {
    /// `entries` are all those of the client's history.
    pub fn new<'e>(
        client: &Request,
        entries: impl Iterator<Item = &'e Entry> + Clone,
        target: Target<'a>,
    ) -> Result<Self, RequestError> {
        let names = Arc::new(Names::of(client, entries, client.format() != target.format)?);
        Ok(Self {
            client: client.clone(),
            target,
            names,
            dropped: Dropped::default(),
            allowed: None,
            call_ids: HashMap::new(),
        })
    }

    /// Whether the client's API and the upstream's differ.
    pub fn is_across(&self) -> bool {
        self.client.format() != self.target.format
    }

    /// The client's request.
    pub fn client(&self) -> &Request {
        &self.client
    }

    /// The upstream.
    pub fn target(&self) -> Target<'a> {
        self.target
    }

    /// The client's own tools.
    pub fn names(&self) -> &Arc<Names> {
        &self.names
    }

    /// The request in the upstream's format, without its history. Also gives the tools of the client's vendor that
    /// were taken out. Tools and choices for which `is_selector` holds stay as they are.
    ///
    /// `entries` are those of the client's that will go upstream. It fails if they or a field cannot be carried.
    pub fn request<'e>(
        &mut self,
        entries: impl Iterator<Item = &'e Entry> + Clone,
        is_selector: fn(&str) -> bool,
    ) -> Result<(Request, Vec<ToolEntry>), RequestError> {
        if !self.is_across() {
            return Ok((self.client.clone(), Vec::new()));
        }
        let (from, to, body) = (codec(self.client.format()), codec(self.target.format), self.client.body());
        let mut dropped = std::mem::take(&mut self.dropped);
        from.system(body)?;
        for entry in entries.clone() {
            from.note_hints(entry.json(), &mut dropped);
            if !entry.has_only_text() {
                HistoryWriter::new(self, &mut dropped).translate(entry)?;
            }
        }
        let settings = from.read_settings(body, &mut dropped)?;
        let tools = tools::translate(self, entries, &settings, is_selector, &mut dropped)?;
        let mut body = to.write_settings(settings, self.target.profile, &mut dropped)?;
        body.fields_mut()
            .into_iter()
            .for_each(|fields| fields.insert(0, ("model", self.client.field("model").into())));
        let mut request = Request::new(self.target.format, body.into());
        request.set("tools", Some(tools.list));
        request.set_tool_choice(&tools.choice);
        if tools.allowed.is_some() {
            Arc::make_mut(&mut self.names).allowed = Some(tools.functions);
        }
        (self.dropped, self.allowed) = (dropped, tools.allowed);
        Ok((request, tools.hosted))
    }

    /// The only tools that the model may be given, if the client's `allowed_tools` has become a shorter list.
    pub fn allowed_tools(&self) -> Option<&[String]> {
        self.allowed.as_deref()
    }

    /// Notes one more hint as left out.
    pub fn drop_hint(&mut self, name: &str) {
        self.dropped.add(name);
    }

    /// The names of the hints that were left out, in order. Each is fit for a header.
    pub fn dropped(&self) -> impl Iterator<Item = &str> {
        self.dropped.0.iter().map(String::as_str)
    }

    /// Notes the calls of an earlier reply that the client knows by other ids, as [`Assembler::renamed_calls`] gave them.
    ///
    /// [`Assembler::renamed_calls`]: crate::Assembler::renamed_calls
    pub fn note_renamed_calls(&mut self, renamed: Vec<(String, String)>) {
        self.call_ids.extend(renamed);
    }

    /// The body to send: `request`, which is in the upstream's format, with `history`, which may be in any.
    ///
    /// `has_hidden_rounds` says that the history ends in rounds that the client does not know of.
    pub fn write(
        &self,
        request: &Request,
        history: &[Entry],
        has_hidden_rounds: bool,
    ) -> Result<Bytes, RequestError> {
        let mut system = Vec::new();
        if self.is_across() {
            system = codec(self.client.format()).system(self.client.body())?;
        }
        let messages = HistoryWriter::new(self, &mut Dropped::default()).write(history, &mut system)?;
        system.retain(|text| !text.is_blank());
        let mut body = request.draft();
        codec(self.target.format).write_history(
            &mut body,
            system,
            messages,
            self.target.profile,
            self.is_across(),
        );
        // The host's results of a turn come before the client's, whichever was called first.
        if history.iter().any(|entry| entry.is_hosts && entry.has_results()) {
            codec(self.target.format).order_results(&mut body);
        }
        if has_hidden_rounds && !self.is_across() && self.target.format == Format::Anthropic {
            let markers = history.iter().flat_map(|entry| anthropic::cache::markers(entry.json())).count();
            anthropic::cache::mark_results(&mut body, markers);
        }
        Ok(body.to_text().into())
    }
}
