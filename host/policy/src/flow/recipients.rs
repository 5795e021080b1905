//! A plugin's `recipients`: the input fields that say who gets a message.

use std::sync::Arc;

use serde_json::Value;
use wildmatch::WildMatch;

use super::UserWords;
use super::links::names_a_host;
use super::words::MAX_TEXT_BYTES;
use crate::reader::{Node, Result};

/// A message to more people than this is held, which bounds the searches of the user's messages.
const MAX_RECIPIENTS: usize = 100;
const MAX_RECIPIENT_BYTES: usize = 320;

/// The entry of one tool in a plugin's `recipients`.
#[derive(Clone, Debug)]
pub struct RecipientRule {
    /// The plugin's own name for the tool, or its exposed name.
    pub tool: String,
    /// The fields of the tool's input that name recipients.
    pub fields: Vec<String>,
    /// Its file and line.
    pub place: String,
    pub(super) allow: Arc<[WildMatch]>,
}

/// What stands between one call and the recipient rule.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Recipients {
    /// Those that are neither allowed nor in the user's messages, in lower case. An earlier approval makes one known.
    pub unknown: Vec<String>,
    /// Whether the call is held whoever gets it: it has a link that the user did not write, or is too large to check.
    pub is_suspect: bool,
}

impl RecipientRule {
    /// Reads a `recipients` table.
    pub fn read_all(node: &Node<'_>) -> Result<Vec<Self>> {
        let (allow, tools): (Vec<_>, Vec<_>) =
            node.entries()?.into_iter().partition(|(key, _)| *key == "allow");
        if tools.is_empty() {
            return Err(node.error("names no tool; add one with its fields, such as send = [\"to\", \"cc\"]"));
        }
        let pattern = |node: &Node<'_>| node.parsed(allowed_pattern);
        let allow: Arc<[_]> = allow.first().map_or(Ok(Vec::new()), |(_, node)| node.list(pattern))?.into();
        let rule = |(tool, node): (&str, Node<'_>)| {
            let fields = node.filled_list(Node::string, "is empty; list the fields that name recipients")?;
            Ok(Self { tool: tool.to_owned(), fields, place: node.place(), allow: Arc::clone(&allow) })
        };
        tools.into_iter().map(rule).collect()
    }

    /// Reads the recipients of a call with `input`.
    pub fn check(&self, input: &Value, words: &UserWords) -> Recipients {
        let mut named = Vec::new();
        for field in &self.fields {
            visit(&input[field], false, &mut |text| {
                let each = text.split([',', ';', '\n']).map(address).filter(|name| !name.is_empty());
                named.extend(each.take(MAX_RECIPIENTS + 1).map(str::to_lowercase));
            });
        }
        if named.len() > MAX_RECIPIENTS || named.iter().any(|name| name.len() > MAX_RECIPIENT_BYTES) {
            return Recipients { unknown: Vec::new(), is_suspect: true };
        }
        let (mut is_suspect, mut bytes) = (false, 0);
        visit(input, true, &mut |text| {
            bytes += text.len();
            is_suspect = is_suspect || bytes > MAX_TEXT_BYTES || words.lacks_a_link_of(text);
        });
        named.retain(|name| !self.allows(name) && !words.has_word(name));
        Recipients { unknown: named, is_suspect }
    }

    fn allows(&self, name: &str) -> bool {
        // A mail server could read `a@b c@example.com` or `a%b@example.com` as an address outside the pattern.
        let is_one_address = !name.contains('@')
            || name.matches('@').count() == 1
                && name.chars().all(|c| c.is_alphanumeric() || "@._+-'".contains(c));
        is_one_address && self.allow.iter().any(|pattern| pattern.matches(name))
    }
}

fn allowed_pattern(text: &str) -> Result<WildMatch, String> {
    let pattern = text.trim().to_lowercase();
    // `example.com` would match no address, and `*example.com` those of `evil-example.com` too.
    let domain = pattern.trim_start_matches(['*', '.']);
    let domain = pattern.strip_prefix('@').unwrap_or(domain);
    if pattern.is_empty() || !domain.contains('@') && domain.contains('.') && names_a_host(domain) {
        return Err("expected a name or an address; for a whole domain write \"*@example.com\"".into());
    }
    Ok(WildMatch::new(&pattern))
}

/// The address in `Name <address>`, or else all of `recipient`.
fn address(recipient: &str) -> &str {
    let bracketed = recipient.trim().strip_suffix('>').and_then(|rest| rest.split_once('<'));
    bracketed.filter(|(name, _)| !name.contains('@')).map_or(recipient, |(_, address)| address).trim()
}

/// Shows `see` each string and number in `value`.
fn visit(value: &Value, with_keys: bool, see: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => see(text),
        Value::Number(number) => see(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| visit(item, with_keys, see)),
        Value::Object(fields) => {
            for (key, field) in fields {
                // Some APIs take a map from each address to a name.
                if with_keys || key.contains('@') {
                    see(key);
                }
                visit(field, with_keys, see);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
