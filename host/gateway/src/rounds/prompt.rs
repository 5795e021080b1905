//! A client's request, rewritten for its upstream: tools added, and hidden rounds put back.

use serde_json::{Value, json};
use toolcell_policy::GatewayLimits;
use toolcell_store::{Namespace, NamespaceKind, ScopedJournal};
use toolcell_wire::Format;

use crate::api::dialect::{self, Dialect};
use crate::api::entry::{nested_blocks, take_list};
use crate::digest::KeyHasher;
use crate::failure::{Failure, Result};
use crate::history::recall::{SeenHash, continue_response};
use crate::history::restore::Restored;
use crate::history::{ApiClient, History, cache_marks, references};
use crate::json::Loose;
use crate::request::Request;
use crate::tools::RequestTools;
use crate::tools::choice::RoundKind;
use crate::upstream::{Link, Upstreams};

pub(crate) struct Prompt<'a> {
    pub(super) client: ApiClient,
    pub(crate) link: Link<'a>,
    /// The request without its history and `tool_choice`.
    pub(super) body: Value,
    pub(crate) history: History,
    pub(super) tools: RequestTools,
    pub(super) seen: SeenHash,
    /// The hash of the request, which is equal for two attempts at it.
    pub(super) identity: KeyHasher,
    /// The client's `previous_response_id`. The upstream knows that response by another id.
    pub(super) previous_id: Value,
}

impl<'a> Prompt<'a> {
    pub(crate) async fn prepare(
        upstreams: &'a Upstreams<'a>,
        mut request: Request,
    ) -> Result<(Self, Restored)> {
        let (dialect, mut body) = (dialect::of(request.format), request.body.take());
        let model =
            body["model"].as_str().ok_or_else(|| Failure::invalid("The body needs a `model`: a string."))?;
        upstreams.admit(&request.caller, model, true)?;
        let link = upstreams.link(upstreams.route(&[request.format], model)?, &request)?;
        let GatewayLimits { journal_size: quota, journal_keep: keep, .. } = upstreams.config.gateway;
        let (kind, store) = (NamespaceKind::Conversations, upstreams.runtime.store().clone());
        let namespace = Namespace { kind, caller: request.caller.name().into(), quota, keep };
        let client =
            ApiClient { dialect, journal: ScopedJournal { store, namespace }, caller: request.caller };
        let ApiClient { caller, journal, .. } = &client;
        dialect.check_request(&body)?;

        let entries = take_history(dialect, &mut body)?;
        let has_citations =
            |part: &Value| part["type"] == "search_result" && part["citations"]["enabled"] == true;
        let cites = nested_blocks(&entries).any(has_citations);
        let (seen, mut segments) = SeenHash::recall(&client, &body, entries).await?;
        let (identity, previous_id) = (seen.request_hash(&body), body["previous_response_id"].clone());
        let dropped = references::confine(&client, &mut body, &mut segments).await?;
        continue_response(&client, &mut body, &mut segments).await?;

        let earlier = match segments.iter().rev().find_map(|segment| segment.record.as_ref()) {
            Some(last) => journal.read_one(&last.offering).await?.map(|found| (last.offering.clone(), found)),
            None => None,
        };
        let tools =
            RequestTools::prepare(upstreams.runtime, caller, link.upstream, dialect, &mut body, earlier)
                .await?;
        let mut history = History::new(dialect, link.upstream, &body, cites);
        let restored = history.restore(journal, segments, dropped, !tools.offers.is_empty()).await?;
        Ok((Self { client, link, body, history, tools, seen, identity, previous_id }, restored))
    }

    pub(super) fn format(&self) -> Format {
        self.client.dialect.format()
    }

    /// Appends the words that stand in for a forced choice, and gives them as entries.
    pub(crate) fn instruct(&mut self) -> Vec<Value> {
        let is_allowed = |_: &String| self.client.dialect.allows_text_after(&self.history.entries);
        let text = self.tools.instruction.take().filter(is_allowed);
        let entries = Vec::from_iter(text.map(|text| json!({"role": "user", "content": text})));
        self.history.push_ours(entries.clone());
        entries
    }

    /// The body to send.
    pub(crate) fn write(&mut self, round: RoundKind) -> String {
        let key = self.client.dialect.history_key();
        self.body.set(key, std::mem::take(&mut self.history.entries));
        // A choice without tools is an error, and the last round may have been reached by pausing alone.
        let round =
            if round == RoundKind::Last && self.body["tools"].is_null() { RoundKind::Later } else { round };
        match self.tools.choice.in_round(round) {
            Value::Null => _ = self.body.remove("tool_choice"),
            choice => self.body.set("tool_choice", choice),
        }
        let written = if round != RoundKind::First && cache_marks::has_spare(&self.body) {
            cache_marks::write_marking_end(&mut self.body)
        } else {
            serde_json::to_string(&self.body).unwrap_or_default()
        };
        self.history.entries = self.body.list_mut(key).map(std::mem::take).unwrap_or_default();
        written
    }
}

fn take_history(dialect: &dyn Dialect, body: &mut Value) -> Result<Vec<Value>> {
    match dialect.history_key() {
        key @ "input" if body[key].is_string() => {
            Ok(vec![json!({"role": "user", "content": body.remove(key)})])
        }
        key if key != "input" && body.get(key).is_none() => {
            Err(Failure::invalid(format!("The body needs `{key}`: a list.")))
        }
        key => take_list(body, key),
    }
}
