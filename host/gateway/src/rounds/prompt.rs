//! A client's request, rewritten for its upstream: tools added, and hidden rounds put back.

use bytes::Bytes;
use serde_json::{Value, json};
use toolcell_engine::{ConversationId, Requester};
use toolcell_policy::Marks;
use toolcell_wire::Format;

use crate::api::dialect::Dialect;
use crate::api::entry::{nested_blocks, take_list};
use crate::digest::KeyHasher;
use crate::failure::{Failure, Result};
use crate::history::index::Parent;
use crate::history::recall::{Recalled, Segment};
use crate::history::restore::Restored;
use crate::history::seen::SeenHash;
use crate::history::{ApiClient, History, cache_marks, references};
use crate::json::{self, Loose};
use crate::request::Request;
use crate::tools::choice::RoundKind;
use crate::tools::{EarlierOffering, RequestTools};
use crate::upstream::{Link, Upstreams};

const LOST_CALLS: &str = "[The tool host has no record of your last turn. If you called other tools in it than those \
    shown, their results are lost, and those calls may never have run. Check before you rely on them.]";

pub(crate) struct Prompt<'a> {
    pub(super) client: ApiClient,
    pub(super) requester: Requester,
    /// Whether the client named the conversation, and so can use it again without this history.
    pub(super) is_conversation_named: bool,
    /// Whether the history told which conversation it is.
    pub(super) is_conversation_continued: bool,
    /// That of the history's last record.
    pub(super) branch: Option<String>,
    pub(crate) link: Link<'a>,
    /// The request without its history and `tool_choice`.
    pub(super) body: Value,
    pub(crate) history: History,
    pub(super) tools: RequestTools,
    pub(super) seen: SeenHash,
    /// The history's last reply, if the host knows which it is.
    pub(super) last_reply: Option<Parent>,
    /// The hash of the request, which is equal for two attempts at it.
    pub(super) identity: KeyHasher,
    /// The client's `previous_response_id`. The upstream knows that response by another id.
    pub(super) previous_id: Value,
}

impl<'a> Prompt<'a> {
    /// Sets `found` as soon as the request's conversation is known, so that a failure after that can name it.
    pub(crate) async fn prepare(
        upstreams: &'a Upstreams<'a>,
        mut request: Request,
        found: &mut Option<ConversationId>,
    ) -> Result<(Self, Restored)> {
        let client = ApiClient::of(&request, upstreams.runtime, &upstreams.config.gateway)?;
        let (dialect, mut body) = (client.dialect, request.body.take());
        let model =
            body["model"].as_str().ok_or_else(|| Failure::invalid("The body needs a `model`: a string."))?;
        upstreams.admit(&request.caller, model, true)?;
        let mut link = upstreams.link(upstreams.route(&[request.format], model)?, &request)?;
        link.model = model.to_owned();
        dialect.check_request(&body)?;

        let entries = take_history(dialect, &mut body)?;
        let has_citations = |part: &Value| {
            part.field("type") == "search_result" && part.field("citations").field("enabled") == true
        };
        let cites = nested_blocks(&entries).any(has_citations);
        let (mut recalled, is_first_user) = tokio::try_join!(
            Recalled::read(&client, &body, entries, request.conversation.as_ref()),
            references::is_first_user(&client),
        )?;
        let (identity, previous_id) =
            (recalled.seen.request_hash(&body), body["previous_response_id"].clone());
        if is_first_user {
            references::note_user(&client).await?;
        }
        let dropped = references::confine(&client, &mut body, &mut recalled.segments).await?;
        recalled.continue_response(&client, &mut body).await?;
        let Recalled { seen, segments, conversation, last: last_reply } = recalled;
        let is_conversation_named = request.conversation.is_some();
        let is_conversation_continued = !is_conversation_named && conversation.is_some();
        let conversation = request.conversation.or(conversation).unwrap_or_else(ConversationId::mint);
        *found = Some(conversation.clone());
        let requester = upstreams.runtime.requester_in(request.caller, client.user.clone(), conversation);

        let branch = segments.iter().rev().find_map(Segment::record).and_then(|last| last.branch.clone());
        let earlier = earlier_offering(&client, &segments).await?;
        let mut tools = RequestTools::prepare(
            upstreams.runtime,
            &client.caller,
            link.upstream,
            dialect,
            &mut body,
            earlier,
        )
        .await?;
        let mut history = History::new(dialect, link.upstream, &body, cites);
        let restored = history.restore(&client, segments, dropped, !tools.offers.is_empty()).await?;
        if restored.may_have_lost_calls {
            let forcing = tools.instruction.map(|text| format!("\n\n{text}")).unwrap_or_default();
            tools.instruction = Some(format!("{LOST_CALLS}{forcing}"));
        }
        let prompt = Self {
            client,
            requester,
            is_conversation_named,
            is_conversation_continued,
            branch,
            link,
            body,
            history,
            tools,
            seen,
            last_reply,
            identity,
            previous_id,
        };
        Ok((prompt, restored))
    }

    pub(super) fn format(&self) -> Format {
        self.client.dialect.format()
    }

    /// The marks of all that the model has been given, whether or not they are stored yet.
    pub(super) fn marks(&self) -> Marks {
        self.history.exposure.marks() | self.requester.conversation.marks()
    }

    /// Appends what the host itself has to tell the model, such as the words that stand in for a forced choice.
    /// Gives that as entries.
    pub(crate) fn instruct(&mut self) -> Vec<Value> {
        let is_allowed = |_: &String| self.client.dialect.allows_text_after(&self.history.entries);
        let text = self.tools.instruction.take().filter(is_allowed);
        let entries = Vec::from_iter(text.map(|text| json!({"role": "user", "content": text})));
        self.history.push_ours(entries.clone());
        entries
    }

    /// The body to send.
    pub(crate) fn write(&mut self, round: RoundKind) -> Bytes {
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
            json::to_bytes(&self.body)
        };
        self.history.entries = self.body.list_mut(key).map(std::mem::take).unwrap_or_default();
        written
    }
}

async fn earlier_offering(client: &ApiClient, segments: &[Segment]) -> Result<Option<EarlierOffering>> {
    let Some(last) = segments.iter().rev().find_map(Segment::record) else { return Ok(None) };
    let found = client.read_offering(last).await?;
    Ok(found.map(|(offering, is_stored)| EarlierOffering { key: last.offering.clone(), offering, is_stored }))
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
