//! A client's request, rewritten for its upstream: translated, with tools added and hidden rounds put back.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use toolcell_engine::{ConversationId, Requester};
use toolcell_policy::Marks;
use toolcell_wire::{Assembler, Entry, Format, Target, Translation};

use super::Services;
use crate::digest::KeyHasher;
use crate::failure::Result;
use crate::history::chain::{ChainLink, Continued};
use crate::history::index::Parent;
use crate::history::recall::{Recalled, Segment};
use crate::history::references::{self, Dropped};
use crate::history::restore::Restored;
use crate::history::seen::SeenHash;
use crate::history::{ApiClient, History};
use crate::request::Request;
use crate::tools::choice::{self, RoundKind};
use crate::tools::selector::selected;
use crate::tools::{EarlierOffering, RequestTools, ToolSource};
use crate::upstream::{Link, Upstreams};

const DROPPED: HeaderName = HeaderName::from_static("toolcell-dropped");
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
    pub(crate) translation: Translation<'a>,
    /// The request in the upstream's format. Its history and `tool_choice` are set anew for each round.
    pub(crate) sent: toolcell_wire::Request,
    pub(crate) history: History,
    pub(super) tools: RequestTools,
    pub(super) seen: SeenHash,
    /// The history's last reply, if the host knows which it is.
    pub(super) last_reply: Option<Parent>,
    /// The hash of the request, which is equal for two attempts at it.
    pub(super) identity: KeyHasher,
    /// Set if a later request can continue the response from the journal.
    pub(super) chain_link: Option<ChainLink>,
    /// The client's own entries that have calls.
    seen_calls: Vec<Entry>,
}

impl<'a> Prompt<'a> {
    /// Sets `found` as soon as the request's conversation is known, so that a failure after that can name it.
    pub(crate) async fn prepare(
        upstreams: &'a Upstreams<'a>,
        Services { recent, late_records, .. }: &Services,
        request: Request,
        found: &mut Option<ConversationId>,
    ) -> Result<(Self, Restored)> {
        let (runtime, asked) = (upstreams.runtime, &request.body);
        let client = ApiClient::of(&request, runtime, &upstreams.config.gateway)?;
        upstreams.admit(&request.caller, asked.model()?, true)?;
        let link = upstreams.route(&request, asked.model()?)?;
        let target =
            Target { format: link.format, name: &link.upstream.name, profile: &link.upstream.profile };
        asked.check()?;

        let entries = asked.history()?;
        let cites = entries.iter().any(Entry::has_cited_sources);
        late_records.wait().await;
        let (mut recalled, is_first_user) = tokio::try_join!(
            Recalled::read(&client, asked, entries, request.conversation.as_ref(), recent),
            references::is_first_user(&client),
        )?;
        let identity = recalled.seen.request_hash(asked);
        if is_first_user {
            references::note_user(&client).await?;
        }
        let mut continued = Continued::default();
        if asked.is_stored() || asked.previous_response().is_some() {
            continued = recalled.continue_response(&client, asked.previous_response(), target).await?;
        }
        let is_conversation_named = request.conversation.is_some();
        let is_conversation_continued = !is_conversation_named && recalled.conversation.is_some();
        let conversation =
            request.conversation.or(recalled.conversation.take()).unwrap_or_else(ConversationId::mint);
        *found = Some(conversation.clone());
        let requester = runtime.requester_in(client.caller.clone(), client.user.clone(), conversation);
        let requester = Requester { secrets: request.secrets.clone(), ..requester };

        let mut translation = Translation::new(asked, recalled.clients_entries(), target)?;
        let (mut sent, hosted) =
            translation.request(recalled.sent_entries(), |word| selected(word).is_some())?;
        link.dropped_headers.iter().for_each(|name| translation.drop_hint(name));
        // No id of a stored thing goes into another API.
        let mut dropped = Dropped::default();
        if !translation.is_across() {
            dropped = references::confine(&client, &mut sent, &mut recalled.segments).await?;
        }
        if sent.previous_response().is_some() {
            sent.set_previous_response(continued.upstream_id.as_deref());
        }
        if link.model != asked.model()? {
            sent.set_model(&link.model);
        }
        sent.ask_for_usage(target.profile.chat_dialect);

        let seen_calls = recalled
            .clients_entries()
            .filter(|it| translation.is_across() && it.has_calls())
            .cloned()
            .collect();
        let Recalled { seen, segments, last: last_reply, .. } = recalled;
        let branch = segments.iter().rev().find_map(Segment::record).and_then(|last| last.branch.clone());
        let earlier = earlier_offering(&client, &segments).await?;
        let source = ToolSource { runtime, caller: &client.caller, upstream: link.upstream };
        let mut tools = RequestTools::prepare(source, &mut translation, &mut sent, &hosted, earlier).await?;
        let mut history = History::new(target, asked, &sent, cites);
        let mut restored = history.restore(&client, segments, dropped, !tools.offers.is_empty()).await?;
        translation.note_renamed_calls(std::mem::take(&mut restored.renamed_calls));
        if restored.may_have_lost_calls {
            let forcing = tools.instruction.map(|text| format!("\n\n{text}")).unwrap_or_default();
            tools.instruction = Some(format!("{LOST_CALLS}{forcing}"));
        }
        let prompt = Self {
            chain_link: continued.link.filter(|_| asked.is_stored()),
            client,
            requester,
            is_conversation_named,
            is_conversation_continued,
            branch,
            link,
            translation,
            sent,
            history,
            tools,
            seen,
            last_reply,
            identity,
            seen_calls,
        };
        Ok((prompt, restored))
    }

    /// The client's request.
    pub(super) fn asked(&self) -> &toolcell_wire::Request {
        self.translation.client()
    }

    /// Tells the client which of its hints did not go upstream.
    pub(crate) fn describe(&self, headers: &mut HeaderMap) {
        let names = Vec::from_iter(self.translation.dropped()).join(", ");
        headers.extend(HeaderValue::try_from(names).ok().filter(|it| !it.is_empty()).map(|it| (DROPPED, it)));
    }

    pub(super) fn adapt(&mut self, assembler: &mut Assembler) {
        let (offered, seen) =
            (self.tools.offers.iter().map(|it| it.name.as_str()), std::mem::take(&mut self.seen_calls));
        assembler.adapt(&self.translation, &self.sent, seen.iter(), offered, &self.tools.choice);
    }

    /// The format in which the host's tools answer. Chat's results hold only text, but a translation finds their files a place.
    pub(super) fn answer_format(&self) -> Format {
        match (self.link.format, self.link.upstream.profile.takes_images) {
            (format, _) if !self.translation.is_across() => format,
            (Format::OpenAiChat, true) => Format::OpenAiResponses,
            (_, false) => Format::OpenAiChat,
            (format, true) => format,
        }
    }

    /// The marks of all that the model has been given, whether or not they are stored yet.
    pub(super) fn marks(&self) -> Marks {
        self.history.exposure.marks() | self.requester.conversation.marks()
    }

    /// Appends what the host itself has to tell the model, such as the words that stand in for a forced choice.
    /// Gives that as entries.
    pub(crate) fn instruct(&mut self) -> Vec<Entry> {
        let text = self.tools.instruction.take().filter(|_| self.history.allows_text());
        let entries = Vec::from_iter(text.map(|text| Entry::user(self.link.format, &text)));
        self.history.push_ours(entries.clone());
        entries
    }

    /// The body to send.
    pub(crate) fn write(&mut self, round: RoundKind) -> Result<Bytes> {
        let choice = choice::in_round(&self.tools.choice, round);
        // A choice without tools is an error. One that forces a call is left for the upstream to refuse.
        let is_idle = !self.sent.has_tools() && choice.forced().is_none();
        self.sent.set_tool_choice(&if is_idle { choice.unset() } else { choice });
        Ok(self.translation.write(&self.sent, self.history.entries(), round != RoundKind::First)?)
    }
}

async fn earlier_offering(client: &ApiClient, segments: &[Segment]) -> Result<Option<EarlierOffering>> {
    let Some(last) = segments.iter().rev().find_map(Segment::record) else { return Ok(None) };
    let found = client.read_offering(last).await?;
    Ok(found.map(|(offering, is_stored)| EarlierOffering { key: last.offering.clone(), offering, is_stored }))
}
