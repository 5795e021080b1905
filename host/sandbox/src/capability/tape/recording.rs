//! A recorded call as it is stored.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use toolcell_engine::output::{Content, FailureKind};
use toolcell_engine::{CallContext, Outcome, Stop};
use toolcell_policy::{Access, Limits, format_duration, format_size};

/// One call, as [`Tape`](super::Tape) describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    /// The keys of a test case, without its name and what it expects.
    pub case: Map<String, Value>,
    /// How the call ended.
    pub ending: Ending,
    /// The settings whose values were taken out, and could not be put back.
    pub hidden: Vec<String>,
    pub(super) events: Vec<Event>,
}

/// What kind of thing a guest asked for, and what it got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Event(pub(super) String, pub(super) Value);

/// What a guest returned, before the host checked it, and what that took.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// `ok`, or an error's code.
    pub outcome: String,
    /// Its text or its error's message, with a line for each part that is not text.
    pub text: String,
    /// Whether all parts are text.
    pub is_only_text: bool,
    /// Its structured output, as JSON.
    pub structured: Option<String>,
    /// The fuel that it used.
    pub fuel: u64,
}

impl Ending {
    pub(super) fn of(outcome: &Outcome, fuel: u64) -> Self {
        let failed = |code: &str, text| Self {
            outcome: code.into(),
            text,
            is_only_text: true,
            structured: None,
            fuel,
        };
        match outcome {
            Ok(Ok(output)) => Self {
                is_only_text: output.content.iter().all(|part| matches!(part, Content::Text(_))),
                structured: output.structured.clone(),
                ..failed("ok", Vec::from_iter(output.content.iter().map(part_as_text)).join("\n"))
            },
            Ok(Err(failure)) => {
                let code = match failure.kind {
                    FailureKind::Failed => "tool_error",
                    FailureKind::InvalidInput => "invalid_input",
                    FailureKind::Denied => "denied",
                };
                failed(code, failure.message.clone())
            }
            Err(stop) => {
                let code = match stop {
                    Stop::OutOfFuel => "out_of_fuel",
                    Stop::OutOfMemory => "out_of_memory",
                    Stop::Timeout => "timeout",
                    Stop::InvalidOutput => "invalid_output",
                    _ => "crashed",
                };
                failed(code, format!("The tool {stop}."))
            }
        }
    }
}

fn part_as_text(part: &Content) -> String {
    match part {
        Content::Text(text) => text.clone(),
        Content::Media { media_type, data, .. } => {
            format!("[{media_type}, sha256:{}]", hex::encode(Sha256::digest(data)))
        }
        Content::SearchResult { source, title, passages } => {
            format!("[{title}: {source}]\n{}", passages.join("\n"))
        }
        Content::Unknown => "[a part of an unknown kind]".to_owned(),
    }
}

/// Bytes as a case has them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(in crate::capability) enum Blob {
    Text(String),
    Binary { base64: String },
}

impl Default for Blob {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|it| Self::Binary { base64: BASE64_STANDARD.encode(it.as_bytes()) }, Self::Text)
    }
}

impl From<Blob> for Vec<u8> {
    fn from(blob: Blob) -> Self {
        match blob {
            Blob::Text(text) => text.into(),
            Blob::Binary { base64 } => BASE64_STANDARD.decode(base64).unwrap_or_default(),
        }
    }
}

/// The keys of a test case, while the call runs. Those that stay empty are left out of the recording.
#[derive(Default, Serialize)]
pub(super) struct CaseDraft {
    tool: String,
    input: String,
    parameters: Option<String>,
    transcript: Vec<Value>,
    pub(super) now: Option<String>,
    pub(super) seed: String,
    limits: Map<String, Value>,
    env: Map<String, Value>,
    config: Map<String, Value>,
    mounts: Option<Vec<Value>>,
    without: Vec<&'static str>,
    pub(super) named: BTreeSet<String>,
    pub(super) in_order: Option<bool>,
    pub(super) dirs: BTreeSet<String>,
    pub(super) files: BTreeMap<String, Blob>,
    pub(super) kv: BTreeMap<String, Blob>,
    pub(super) http: Vec<HttpMock>,
    pub(super) calls: Vec<CallMock>,
}

#[derive(Default, Serialize)]
pub(super) struct HttpMock {
    pub(super) method: String,
    pub(super) url: String,
    pub(super) status: Option<u16>,
    pub(super) headers: Map<String, Value>,
    #[serde(serialize_with = "as_blob")]
    pub(super) body: Vec<u8>,
    /// With a `status`, it comes after the body.
    pub(super) error: Option<&'static str>,
}

fn as_blob<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    (!bytes.is_empty()).then(|| Blob::from(bytes.to_vec())).serialize(serializer)
}

#[derive(Default, Serialize)]
pub(super) struct CallMock {
    #[serde(skip)]
    pub(super) ticket: u32,
    pub(super) tool: String,
    pub(super) input: String,
    pub(super) text: Option<String>,
    pub(super) structured: Option<String>,
    pub(super) error: Option<String>,
}

impl CaseDraft {
    /// What is known before the call begins.
    pub(super) fn new(access: &Access, limits: &Limits, call: &CallContext, tool: &str, input: &str) -> Self {
        let setting = |(name, value): (&str, &str)| (name.to_owned(), value.into());
        let transcript =
            call.transcript.lock().as_deref().and_then(|json| serde_json::from_str::<Vec<Value>>(json).ok());
        let message = |message: Value| json!({"role": message["role"], "text": message["text"]});
        let mounts = access
            .dirs()
            .iter()
            .map(|dir| json!({"guest": dir.guest, "access": if dir.write { "write" } else { "read" }}));
        let lacks_storage = access.storage().is_err_and(|refusal| !refusal.is_undeclared());
        let usual = limits_as_keys(&Limits::default());
        Self {
            tool: tool.to_owned(),
            input: input.to_owned(),
            parameters: call.parameters.as_ref().map(Value::to_string),
            transcript: transcript.into_iter().flatten().map(message).collect(),
            limits: limits_as_keys(limits).into_iter().filter(|(key, value)| usual[key] != *value).collect(),
            env: access.env().map(setting).collect(),
            config: access.config().map(setting).collect(),
            mounts: Some(Vec::from_iter(mounts)).filter(|mounts| !mounts.is_empty()),
            without: [("kv", lacks_storage), ("dirs", access.dirs().is_empty())]
                .into_iter()
                .filter_map(|(kind, is_absent)| is_absent.then_some(kind))
                .collect(),
            ..Self::default()
        }
    }

    pub(super) fn into_keys(self) -> Map<String, Value> {
        fn without_empty(keys: &mut Map<String, Value>) {
            keys.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
        }
        let Ok(Value::Object(mut keys)) = serde_json::to_value(self) else { return Map::new() };
        without_empty(&mut keys);
        for list in ["http", "calls"] {
            let mocks = keys.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            mocks.filter_map(Value::as_object_mut).for_each(without_empty);
        }
        keys
    }
}

/// The limits that a guest can meet.
fn limits_as_keys(limits: &Limits) -> Map<String, Value> {
    let keys = [
        ("fuel", limits.fuel.into()),
        ("memory", format_size(limits.memory).into()),
        ("timeout", format_duration(limits.timeout).into()),
        ("output", format_size(limits.output).into()),
        ("http_requests", limits.http_requests.into()),
        ("http_bytes", format_size(limits.http_bytes).into()),
    ];
    keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
