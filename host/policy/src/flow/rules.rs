//! The rules themselves, and the `[flow]` table that sets them.

use crate::access::{Access, AccessKind, Refusal, Route};
use crate::marks::Marks;
use crate::origins::Target;
use crate::reader::{Node, Result, Table};

/// What becomes of a request or a write that a rule holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum FlowMode {
    /// It waits for a person.
    #[default]
    Ask,
    /// It fails at once.
    Refuse,
    /// It goes on, and the receipt says that it would have been held.
    Report,
    /// No rule applies.
    Off,
}

/// The `[flow]` table.
#[derive(Clone, Copy, Debug)]
pub struct FlowSettings {
    /// What becomes of what a rule holds.
    pub mode: FlowMode,
    /// Whether every effect is held once `untrusted` is up.
    pub strict: bool,
    /// The most conversations of one caller whose marks are stored.
    pub max_conversations: u64,
}

/// Why a request or a write is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Both marks are up, and nobody has named where the request goes.
    OpenGrant,
    /// Both marks are up, and a service would fetch a URL that nobody has named.
    Relayed,
    /// `untrusted` is up, and the request is not GET or HEAD.
    Effect,
    /// `untrusted` is up, under `strict`.
    Strict,
}

/// What the rules need to know of one request.
#[derive(Clone, Copy, Debug)]
pub struct Sending<'a> {
    /// Its method and URL.
    pub target: &'a Target,
    /// The grants that allow it.
    pub route: Route,
    /// Whether its tool is a built-in that is read-only. Any other plugin's claim to that counts for nothing.
    pub is_read_only_builtin: bool,
    /// Whether it asks a service to fetch the URL in the call's input, as `web_fetch` does with an engine.
    pub is_relayed: bool,
    /// Whether a person has approved the call as a whole.
    pub is_call_approved: bool,
    /// Whether it carries nothing but a URL that the user wrote or a search returned, or a redirect from one.
    pub is_known_link: bool,
    /// Whether the tool has `recipients`, all of them are known, and the input has no foreign link.
    pub has_known_recipients: bool,
}

impl FlowSettings {
    pub(crate) fn read(root: &Table<'_>) -> Result<Self> {
        let table = root.section("flow", &["mode", "strict", "max_conversations"])?;
        let mode = |text: &str| {
            text.parse().map_err(|_| "expected \"ask\", \"refuse\", \"report\" or \"off\"".to_owned())
        };
        let settings = Self {
            mode: table.parsed("mode", mode)?.unwrap_or_default(),
            strict: table.optional("strict", Node::bool)?.unwrap_or(false),
            max_conversations: table
                .optional("max_conversations", |node| node.integer(1, 1 << 40))?
                .unwrap_or(10_000_000),
        };
        match table.get("strict").filter(|_| settings.strict && settings.mode == FlowMode::Off) {
            Some(strict) => Err(strict.error("has no effect with mode = \"off\"; remove one of the two")),
            None => Ok(settings),
        }
    }

    /// Whether what a rule holds is really stopped.
    pub fn is_enforced(self) -> bool {
        matches!(self.mode, FlowMode::Ask | FlowMode::Refuse)
    }

    /// The rule that holds `request` in a conversation with `marks`, if any does.
    pub fn hold_request(self, marks: Marks, request: &Sending<'_>) -> Option<Rule> {
        if self.mode == FlowMode::Off || !marks.untrusted {
            return None;
        }
        let Route { is_open, is_safe_to_send, .. } = request.route;
        let method = request.target.method();
        let is_relayed = request.is_relayed && !is_open && !is_safe_to_send;
        let is_known = request.is_known_link && (method == "GET" || is_relayed);
        let goes_anywhere = (is_open || is_relayed) && !is_known;
        // A person who approved the call saw its input, and the operator named the origin.
        let is_vouched_for = !is_open && (request.is_read_only_builtin || request.is_call_approved);
        let is_effect = !matches!(method, "GET" | "HEAD") && !is_vouched_for;
        if goes_anywhere && marks.private {
            Some(if is_relayed { Rule::Relayed } else { Rule::OpenGrant })
        } else if self.strict && (is_effect || goes_anywhere) {
            Some(Rule::Strict)
        } else {
            (is_effect && !is_safe_to_send && !request.has_known_recipients).then_some(Rule::Effect)
        }
    }

    /// The rule that holds a write to files or storage, if any does.
    pub fn hold_write(self, marks: Marks, is_call_approved: bool) -> Option<Rule> {
        (self.strict && marks.untrusted && !is_call_approved).then_some(Rule::Strict)
    }
}

impl Rule {
    /// Why it holds what it does.
    pub fn reason(self) -> &'static str {
        match self {
            Self::OpenGrant => {
                "the conversation has read untrusted text and private data, and only a wildcard allows this request"
            }
            Self::Relayed => {
                "the conversation has read untrusted text and private data, and the engine would fetch a URL that \
                 neither the user nor a search gave"
            }
            Self::Effect => "the conversation has read untrusted text, and this request is not GET or HEAD",
            Self::Strict => "the conversation has read untrusted text, and the flow rules are strict",
        }
    }

    /// The refusal of a request that it holds, with the line that would let that pass.
    pub fn refuse_request(self, access: &Access, target: &Target) -> Refusal {
        match self {
            Self::Strict => self.refuse_write(AccessKind::Http, &target.to_string()),
            _ => Refusal::new(AccessKind::Http, target, self.reason()).fixed_by(access.line_naming(target)),
        }
    }

    /// The refusal of a write that it holds, with the line that would let that pass.
    pub fn refuse_write(self, access: AccessKind, target: &str) -> Refusal {
        let refusal = Refusal::new(access, target, self.reason()).fixed_by("strict = false".to_owned());
        Refusal { fix_table: Some("flow"), ..refusal }
    }
}
