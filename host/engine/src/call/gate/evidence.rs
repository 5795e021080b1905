//! Finds out what speaks for a request: whether its URL or its recipients are known.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;
use toolcell_policy::{Link, Rule, Sending, UserWords};

use super::{Gate, Outgoing, Payload};
use crate::call::CallContext;
use crate::conversation::Known;

/// A plugin's choice among known URLs tells their origins a few bits each time, so one call has only this many.
const MAX_KNOWN_FETCHES: usize = 16;

/// The recipients in a call's input, which are read at most once.
#[derive(Default)]
pub(super) struct LazyRecipients(OnceLock<Option<Unvouched>>);

struct Unvouched {
    /// Those that neither the operator nor the user named.
    recipients: Vec<Known>,
    is_suspect: bool,
}

impl Gate {
    /// The request as the rules see it before anything is known of its URL or its recipients.
    pub(super) fn presume_nothing<'a>(&self, Outgoing { target, route }: Outgoing<'a>) -> Sending<'a> {
        Sending {
            target,
            route,
            is_read_only_builtin: self.is_read_only_builtin,
            is_relayed: self.may_relay && target.method() != "GET",
            is_call_approved: self.is_call_approved,
            is_known_link: false,
            has_known_recipients: false,
        }
    }

    /// The request with what is known of it. It looks up only what could change the decision.
    pub(super) async fn gather<'a>(
        &self,
        call: &CallContext,
        request: Outgoing<'a>,
        payload: &Payload,
    ) -> Sending<'a> {
        let mut sending = self.presume_nothing(request);
        // A built-in's headers are constants.
        let is_bare = (payload.has_plain_headers || self.is_read_only_builtin)
            && payload.body.is_empty()
            && !payload.is_body_cut;
        let link = match request.target.method() {
            _ if sending.is_relayed => self.relayed_link(),
            "GET" if is_bare => Some(Link::of(request.target)),
            _ => None,
        };
        if let Some(link) = link {
            // A stranger's plugin gets no more choices by making them through other tools.
            let stranger = call.parents_calls().filter(|calls| calls.plugin.is_stranger).last();
            let fetches = stranger.map_or(&self.progress.known_fetches, |calls| &calls.known_fetches);
            sending.is_known_link =
                self.knows_link(call, &link).await && fetches.fetch_add(1, Relaxed) < MAX_KNOWN_FETCHES;
        }
        if self.flow.hold_request(call.marks(), &sending) == Some(Rule::Effect)
            && let Some(Unvouched { recipients, is_suspect: false }) = self.unvouched(call)
        {
            sending.has_known_recipients =
                self.oversight.conversations.knows(&call.requester, recipients).await;
        }
        sending
    }

    fn relayed_link(&self) -> Option<Link> {
        let input: Value = serde_json::from_str(&self.input).ok()?;
        Link::parse_exact(input["url"].as_str()?)
    }

    pub(super) async fn knows_link(&self, call: &CallContext, link: &Link) -> bool {
        let known = [Known::link(call.requester.user.as_ref(), link)];
        self.user_words.as_ref().is_some_and(|words| words.has_link(link))
            || self.oversight.conversations.knows(&call.requester, &known).await
    }

    fn unvouched(&self, call: &CallContext) -> Option<&Unvouched> {
        let read = || {
            let (rule, no_words) = (self.recipients.as_ref()?, UserWords::default());
            let found = rule.check(
                &serde_json::from_str(&self.input).ok()?,
                self.user_words.as_deref().unwrap_or(&no_words),
            );
            let known = |name: &String| Known::recipient(call.requester.user.as_ref(), name);
            Some(Unvouched {
                recipients: found.unknown.iter().map(known).collect(),
                is_suspect: found.is_suspect,
            })
        };
        self.progress.recipients.0.get_or_init(read).as_ref()
    }

    /// A person has approved the call's input, so the conversation may write to its recipients again.
    pub(crate) async fn learn_recipients(&self, call: &CallContext) {
        if let Some(Unvouched { recipients, .. }) = self.unvouched(call) {
            self.oversight.conversations.learn(&call.requester, recipients).await;
        }
    }
}
