//! A case's `expect`, and its comparison with the call's outcome.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use cap_std::fs::Dir;
use serde_json::{Value, json};
use toolcell_engine::{Receipt, ToolResult, escape_hidden};
use toolcell_policy::{Marks, Node, Refusal};
use toolcell_wire::Block;

use super::values::{self, Read, one_of, pairs, several, text};
use super::{diff, flow};

const KEYS: [&str; 12] = [
    "text",
    "contains",
    "structured",
    "content",
    "error",
    "usage",
    "files",
    "kv",
    "refused",
    "held",
    "raises",
    "log",
];
const HELD: [&str; 3] = ["http", "dirs", "kv"];
const CONTENT: [&str; 4] = ["text", "image", "pdf", "search_result"];
const REFUSED: [&str; 7] = ["dirs", "http", "kv", "config", "models", "sockets", "calls"];
/// The error codes that a case's single call can end in.
const ERRORS: [&str; 9] = [
    "invalid_input",
    "tool_error",
    "denied",
    "crashed",
    "invalid_output",
    "out_of_fuel",
    "out_of_memory",
    "timeout",
    "rate_limited",
];

/// A value of None, written `false`, means that there must be no such file or key.
type Entries = Vec<(String, Option<Vec<u8>>)>;

/// The result of a case's call, its log, and the stored value of each key that the case expects.
pub(crate) struct CallOutcome {
    pub(crate) result: ToolResult,
    pub(crate) log: Vec<String>,
    /// How its calls to other tools differed from their mocks.
    pub(crate) wrong_calls: Vec<String>,
    pub(crate) kv: BTreeMap<String, Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Expect {
    text: Option<String>,
    contains: Vec<String>,
    structured: Option<Value>,
    content: Option<Vec<&'static str>>,
    error: Option<&'static str>,
    usage: Option<BTreeMap<String, u64>>,
    pub(super) files: Entries,
    pub(crate) kv: Entries,
    refused: Vec<&'static str>,
    held: Vec<&'static str>,
    raises: Option<Marks>,
    log: Vec<String>,
}

impl Expect {
    pub(super) fn read(node: &Node<'_>, folder: &Path) -> Read<Self> {
        let table = node.table(&KEYS)?;
        let fragment = |node: &Node<'_>| match text(node)? {
            text if text.is_empty() => Err(node.error("is empty, so anything would pass; give some text")),
            text => Ok(text),
        };
        let fragments =
            |key| table.optional(key, |node| several(node, fragment)).map(Option::unwrap_or_default);
        let words = |key, choices| table.optional(key, |node| several(node, |node| one_of(node, choices)));
        let entry = |node: &Node<'_>| match node.value().as_bool() {
            Some(false) => Ok(None),
            _ => values::bytes(node, folder).map(Some),
        };
        let whole_text = |node: &Node<'_>| {
            String::from_utf8(values::bytes(node, folder)?).map_err(|_| node.error("expected UTF-8 text"))
        };
        let usage = table.optional("usage", |node| pairs(node, |node| node.integer(0, i64::MAX as u64)))?;
        Ok(Self {
            text: table.optional("text", whole_text)?,
            contains: fragments("contains")?,
            structured: table.optional("structured", values::json)?,
            content: words("content", &CONTENT[..])?,
            error: table.optional("error", |node| one_of(node, &ERRORS))?,
            usage: usage.map(BTreeMap::from_iter),
            files: table.optional("files", |node| values::files(node, entry))?.unwrap_or_default(),
            kv: table.optional("kv", |node| pairs(node, entry))?.unwrap_or_default(),
            refused: words("refused", &REFUSED[..])?.unwrap_or_default(),
            held: words("held", &HELD[..])?.unwrap_or_default(),
            raises: table.optional("raises", flow::marks)?,
            log: fragments("log")?,
        })
    }

    /// Lists the expectations that were not met, each starting with its key in `expect`. `root` is the guest's `/`.
    pub(crate) fn failures(&self, outcome: &CallOutcome, root: &Dir) -> Vec<String> {
        let (result, receipt) = (&outcome.result, outcome.result.receipt());
        // A hold comes first, since it explains a wrong ending.
        let mut failures = self.wrong_holds(receipt);
        failures.extend(self.wrong_ending(result));
        // A call that ended in the wrong way has no output worth comparing.
        if failures.is_empty() {
            failures.extend(self.wrong_output(result));
            for (path, expected) in &self.files {
                failures.extend(match root.read(path.trim_start_matches('/')) {
                    Ok(found) => wrong_entry("files", path, expected, Some(&found)),
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        wrong_entry("files", path, expected, None)
                    }
                    Err(error) => Some(format!("files: `{path}` cannot be read: {error}")),
                });
            }
            let kv =
                self.kv.iter().map(|(key, expected)| wrong_entry("kv", key, expected, outcome.kv.get(key)));
            failures.extend(kv.flatten());
        }
        failures.extend(self.wrong_refusals(receipt));
        failures.extend(self.raises.filter(|marks| *marks != receipt.marks).map(|marks| {
            format!("raises: expected {}, and the call raised {}", json!(marks), json!(receipt.marks))
        }));
        let log = outcome.log.join("\n");
        failures.extend(missing(&self.log, &log).map(|text| format!("log: {text:?} is not in the log")));
        failures
    }

    fn wrong_ending(&self, result: &ToolResult) -> Option<String> {
        let code = result.error().map(|error| error.code.as_str());
        let (expected, actual) = (self.error.unwrap_or("success"), code.unwrap_or("success"));
        (expected != actual)
            .then(|| format!("error: expected {expected}, and got {actual}\n{}", quoted(result)))
    }

    fn wrong_output(&self, result: &ToolResult) -> Vec<String> {
        let kinds: Vec<_> = result.content().iter().map(kind).collect();
        let texts = result.content().iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let text = texts.collect::<Vec<_>>().join("\n");
        let structured = |expected| match result.structured() {
            Some(actual) => diff::of_json(expected, actual),
            None => Some(format!("{}\n+ (there is none)", diff::lines(&format!("{expected:#}"), ""))),
        };
        let usage = |expected| diff::of_json(&json!(expected), &json!(result.receipt().usage));
        let mut failures = Vec::new();
        for (key, diff) in [
            ("text", self.text.as_ref().and_then(|expected| diff::of_text(&escape_hidden(expected), &text))),
            ("structured", self.structured.as_ref().and_then(structured)),
            ("content", self.content.as_ref().and_then(|it| diff::of_text(&outline(it), &outline(&kinds)))),
            ("usage", self.usage.as_ref().and_then(usage)),
        ] {
            failures.extend(diff.map(|diff| format!("{key}: differs (- expected, + actual)\n{diff}")));
        }
        let absent: Vec<_> =
            missing(&self.contains, &all_text(result)).map(|text| format!("{text:?}")).collect();
        if !absent.is_empty() {
            failures.push(format!("contains: the result lacks {}\n{}", absent.join(" and "), quoted(result)));
        }
        failures
    }

    fn wrong_holds(&self, receipt: &Receipt) -> Vec<String> {
        let holds = || receipt.holds.iter().map(|hold| (kind_of_access(&hold.refusal), &hold.refusal));
        let unexpected = holds().filter(|(kind, _)| !self.held.contains(&kind.as_str())).map(|(kind, hold)| {
            let Refusal { target, reason, .. } = hold;
            format!("held: a flow rule held {target}: {reason}. If that is meant, add \"{kind}\" to `expect.held`")
        });
        let absent = self.held.iter().filter(|expected| !holds().any(|(kind, _)| kind == **expected));
        let absent = absent.map(|kind| format!("held: expected a hold of {kind}, and there was none"));
        unexpected.chain(absent).collect()
    }

    fn wrong_refusals(&self, receipt: &Receipt) -> Vec<String> {
        // The receipt lists a hold as a refusal too, and `held` is the key for those.
        let is_hold = |refusal: &&Refusal| receipt.holds.iter().any(|hold| hold.refusal == **refusal);
        let refusals: Vec<_> = receipt.refusals.iter().filter(|refusal| !is_hold(refusal)).collect();
        let mut failures = Vec::new();
        for (kind, refusal) in refusals.iter().map(|refusal| (kind_of_access(refusal), refusal)) {
            // Libraries probe for settings that they can do without.
            if kind != "config" && !self.refused.contains(&kind.as_str()) {
                failures.push(format!(
                    "refused: the host refused {}: {}. If that is meant, add \"{kind}\" to `expect.refused`",
                    refusal.target, refusal.reason
                ));
            }
        }
        let absent = self
            .refused
            .iter()
            .filter(|expected| !refusals.iter().any(|it| kind_of_access(it) == **expected));
        failures
            .extend(absent.map(|kind| format!("refused: expected a refusal of {kind}, and there was none")));
        failures
    }
}

fn kind_of_access(refusal: &Refusal) -> String {
    json!(refusal.access).as_str().unwrap_or_default().to_owned()
}

fn wrong_entry(
    key: &str,
    name: &str,
    expected: &Option<Vec<u8>>,
    actual: Option<&Vec<u8>>,
) -> Option<String> {
    let fault = match (expected, actual) {
        (Some(expected), Some(actual)) => {
            format!("differs (- expected, + actual)\n{}", diff::of_bytes(expected, actual)?)
        }
        (Some(_), None) => "does not exist".to_owned(),
        (None, Some(_)) => "exists, and should not".to_owned(),
        (None, None) => return None,
    };
    Some(format!("{key}: `{name}` {fault}"))
}

fn missing<'a>(fragments: &'a [String], text: &'a str) -> impl Iterator<Item = &'a String> {
    fragments.iter().filter(|fragment| !text.contains(&*escape_hidden(fragment)))
}

fn kind(block: &Block) -> &'static str {
    match block {
        Block::Text(_) => "text",
        Block::Image { .. } => "image",
        Block::Pdf { .. } => "pdf",
        Block::SearchResult { .. } => "search_result",
    }
}

/// Lists the kinds of block. Adjacent text blocks count as one, since the host splits a document from its title.
fn outline(kinds: &[&str]) -> String {
    let mut kinds = kinds.to_vec();
    kinds.dedup_by(|a, b| (*a, *b) == ("text", "text"));
    kinds.join(", ")
}

/// All the text of a result that a model would read.
fn all_text(result: &ToolResult) -> String {
    let texts = result.content().iter().filter_map(|block| match block {
        Block::Text(text) => Some(text.clone()),
        Block::SearchResult { source, title, passages } => {
            Some(format!("{title}\n{source}\n{}", passages.join("\n")))
        }
        Block::Pdf { title, .. } => title.clone(),
        Block::Image { .. } => None,
    });
    texts.chain(result.notes().iter().cloned()).collect::<Vec<_>>().join("\n")
}

fn quoted(result: &ToolResult) -> String {
    diff::lines("", &all_text(result))
}
