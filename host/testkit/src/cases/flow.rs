//! The keys of a case that concern the flow rules: its conversation, and what an operator would have said.

use serde_json::Value;
use toolcell_policy::{Grants, Labels, Marks, Node, RecipientRule, Table, UserWords};

use super::values::{Read, one_of, several, text};

const NO_LABELS: Labels = Labels { trusted: false, public: false, safe_to_send: false };
/// Each key that lists places, and the labels that it gives them.
const LABELS: [(&str, Labels); 4] = [
    ("named", NO_LABELS),
    ("trusted", Labels { trusted: true, ..NO_LABELS }),
    ("public", Labels { public: true, ..NO_LABELS }),
    ("safe_to_send", Labels { safe_to_send: true, ..NO_LABELS }),
];

pub(crate) struct Flow {
    /// The marks that are up before the call.
    pub(crate) marks: Marks,
    pub(crate) strict: bool,
    pub(crate) recipients: Vec<RecipientRule>,
    user_messages: Vec<String>,
    /// Each place, with the key that lists it and that key's labels.
    labels: Vec<(String, &'static str, Labels)>,
}

/// Reads a mark, or a list of them.
pub(super) fn marks(node: &Node<'_>) -> Read<Marks> {
    let mark = |node: &Node<'_>| {
        Marks::parse(one_of(node, &["untrusted", "private"])?).map_err(|reason| node.error(reason))
    };
    Ok(several(node, mark)?.into_iter().fold(Marks::NONE, |all, mark| all | mark))
}

impl Flow {
    pub(super) fn read(case: &Table<'_>) -> Read<Self> {
        let texts = |key| case.optional(key, |node| several(node, text)).map(Option::unwrap_or_default);
        let mut labels = Vec::new();
        for (key, given) in LABELS {
            labels.extend(texts(key)?.into_iter().map(|place| (place, key, given)));
        }
        Ok(Self {
            marks: case.optional("marks", marks)?.unwrap_or_default(),
            strict: case.optional("strict", Node::bool)?.unwrap_or(false),
            recipients: case.optional("recipients", RecipientRule::read_all)?.unwrap_or_default(),
            user_messages: texts("user_message")?,
            labels,
        })
    }

    /// The places that the case names or labels.
    pub(super) fn places(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|(place, ..)| place.as_str())
    }

    /// The error says which place cannot have its label.
    pub(crate) fn label(&self, grants: &mut Grants) -> Result<(), String> {
        self.labels.iter().try_for_each(|(place, key, labels)| {
            grants.label(place, *labels).map_err(|reason| format!("in `{key}`, {reason}"))
        })
    }

    /// `user_message`, and the user's messages in the case's `transcript`.
    pub(crate) fn user_words(&self, transcript: Option<&Value>) -> UserWords {
        let messages = transcript.and_then(Value::as_array).into_iter().flatten();
        let of_user = messages.filter(|message| message["role"] == "user");
        let texts = of_user.filter_map(|message| message["text"].as_str());
        UserWords::new(texts.chain(self.user_messages.iter().map(String::as_str)))
    }
}
