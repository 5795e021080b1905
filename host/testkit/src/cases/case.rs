//! One `[[case]]` table.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_policy::{Limits, Node};
use toolcell_sandbox::tape::Tape;

use super::call_mock::CallMock;
use super::expect::Expect;
use super::flow::Flow;
use super::mock::Mock;
use super::values::{self, Read, pairs, several, text};

/// 2025-01-01T00:00:00Z.
const DEFAULT_NOW: Duration = Duration::from_secs(1_735_689_600);

const KEYS: [&str; 28] = [
    "name",
    "tool",
    "input",
    "parameters",
    "transcript",
    "now",
    "seed",
    "limits",
    "env",
    "config",
    "files",
    "dirs",
    "mounts",
    "kv",
    "without",
    "marks",
    "user_message",
    "named",
    "trusted",
    "public",
    "safe_to_send",
    "recipients",
    "strict",
    "fuel",
    "http",
    "in_order",
    "calls",
    "expect",
];

/// The grants that `without` can name.
const KINDS: [&str; 9] =
    ["dirs", "env", "config", "http", "kv", "models", "transcript", "calls", "conversation_state"];

/// One call of a tool, with the files, settings and mocks that it finds, and its expected outcome.
pub struct Case {
    /// The case's name, which says what it shows.
    pub name: String,
    /// The file and line where the case is written.
    pub place: String,
    /// The tool that the case calls.
    pub tool: String,
    tool_place: String,
    pub(crate) input: Value,
    pub(crate) parameters: Value,
    pub(crate) transcript: Option<Value>,
    pub(crate) now: Duration,
    pub(crate) seed: Option<[u8; 32]>,
    /// A replay's own, in place of one from `seed`.
    pub(crate) tape: Option<Arc<Tape>>,
    pub(crate) limits: Limits,
    /// The granted directories and whether each is writable, in place of those that the plugin asks for.
    pub(super) mounts: Option<Vec<(String, bool)>>,
    /// Whether requests must come in the order of their mocks.
    pub(crate) is_in_order: bool,
    pub(super) env: Vec<(String, String)>,
    pub(super) config: Vec<(String, String)>,
    pub(super) without: Vec<&'static str>,
    /// `dirs`, and the directories of the files that the case writes or expects.
    pub(super) all_dirs: BTreeSet<String>,
    pub(super) has_kv: bool,
    pub(crate) files: Vec<(String, Vec<u8>)>,
    /// The directories that exist before the call, beside the ones that hold `files`.
    pub(crate) dirs: Vec<String>,
    pub(crate) kv: Vec<(String, Vec<u8>)>,
    pub(crate) flow: Flow,
    pub(crate) fuel: Option<u64>,
    pub(crate) mocks: Vec<Mock>,
    pub(crate) calls: Vec<CallMock>,
    pub(crate) expect: Expect,
}

impl Case {
    /// Reads a case. Its relative paths start at `folder`, which holds the case's file.
    pub(crate) fn read(node: &Node<'_>, folder: &Path) -> Read<Self> {
        let table = node.table(&KEYS)?;
        let (name, tool) = (table.required("name", "\"it greets\"")?, table.required("tool", "\"greet\"")?);
        if name.written()?.trim().is_empty() {
            return Err(name.error("is blank; say what the case shows, such as \"it greets\""));
        }
        let bytes = |node: &Node<'_>| values::bytes(node, folder);
        let settings = |key| table.optional(key, |node| pairs(node, text)).map(Option::unwrap_or_default);
        let dir = |node: &Node<'_>| values::guest_path(node.written()?).map_err(|reason| node.error(reason));
        let mount = |node: &Node<'_>| {
            let table = node.table(&["guest", "access"])?;
            let access = table.optional("access", |node| values::one_of(node, &["read", "write"]))?;
            Ok((dir(table.required("guest", "\"/data\"")?)?, access == Some("write")))
        };
        let kind = |node: &Node<'_>| values::one_of(node, &KINDS);

        let files = table.optional("files", |node| values::files(node, bytes))?.unwrap_or_default();
        let dirs = table.optional("dirs", |node| several(node, dir))?.unwrap_or_default();
        let kv = table.optional("kv", |node| pairs(node, bytes))?;
        let mock = |node: &Node<'_>| Mock::read(node, folder);
        let mocks = table.optional("http", |node| several(node, mock))?.unwrap_or_default();
        let expect = table.optional("expect", |node| Expect::read(node, folder))?.unwrap_or_default();

        let paths = files.iter().map(|(path, _)| path).chain(expect.files.iter().map(|(path, _)| path));
        let parents = paths.filter_map(|path| Some(Path::new(path).parent()?.to_str()?.to_owned()));
        Ok(Self {
            all_dirs: parents.chain(dirs.clone()).collect(),
            env: settings("env")?,
            config: settings("config")?,
            has_kv: kv.is_some() || !expect.kv.is_empty(),
            without: table.optional("without", |node| several(node, kind))?.unwrap_or_default(),
            name: text(name)?,
            place: name.place(),
            tool: text(tool)?,
            tool_place: tool.place(),
            input: table.optional("input", values::json_object)?.unwrap_or_else(|| json!({})),
            parameters: table.optional("parameters", values::json_object)?.unwrap_or_default(),
            transcript: table.optional("transcript", |node| node.list(message))?.map(Value::from),
            now: table.optional("now", values::instant)?.unwrap_or(DEFAULT_NOW),
            seed: table.optional("seed", seed)?,
            tape: None,
            limits: table
                .optional("limits", |node| Limits::read(node, &Limits::default()))?
                .unwrap_or_default(),
            mounts: table.optional("mounts", |node| several(node, mount))?,
            is_in_order: table.optional("in_order", Node::bool)?.unwrap_or(true),
            fuel: table.optional("fuel", |node| node.integer(1, i64::MAX as u64))?,
            calls: table.optional("calls", |node| several(node, CallMock::read))?.unwrap_or_default(),
            flow: Flow::read(&table)?,
            kv: kv.unwrap_or_default(),
            files,
            dirs,
            mocks,
            expect,
        })
    }

    /// Replaces `tool` with the plugin's spelling of the name. As in the host, `-` and `_` are the same.
    pub fn resolve_tool(&mut self, tools: &[&str]) -> Result<(), String> {
        let found = tools.iter().find(|tool| tool.replace('-', "_") == self.tool.replace('-', "_"));
        let unknown = || format!("{}: {}", self.tool_place, values::unknown("tool", &self.tool, tools));
        self.tool = found.ok_or_else(unknown)?.to_string();
        Ok(())
    }
}

fn seed(node: &Node<'_>) -> Read<[u8; 32]> {
    let mut seed = [0; 32];
    if node.value().is_integer() {
        seed[..8].copy_from_slice(&node.integer(0, i64::MAX as u64)?.to_le_bytes());
    } else if hex::decode_to_slice(node.value().as_str().unwrap_or_default(), &mut seed).is_err() {
        return Err(node.expected("a whole number, or 64 hexadecimal digits in quotes"));
    }
    Ok(seed)
}

fn message(node: &Node<'_>) -> Read<Value> {
    let table = node.table(&["role", "text"])?;
    Ok(json!({
        "role": table.required("role", "\"user\"")?.written()?,
        "text": table.required("text", "\"Hello\"")?.written()?,
    }))
}
