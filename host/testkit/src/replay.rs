//! Turns a recorded call into a case: to run it again exactly, or for an author to keep.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::{Map, Value, json};
use toolcell_sandbox::tape::{Ending, Recording, Tape};
use toolcell_store::Record;

use crate::cases::{Case, parse_cases};
use crate::run::{HostLog, PluginUnderTest, Verdict};

/// Runs `recording` again. The ending is None if the tool did not run, and the verdict then says why.
///
/// `is_same_code` says that the plugin is the one that was recorded, and so can be given the recording's events.
pub async fn replay(
    plugin: &PluginUnderTest<'_>,
    recording: &Recording,
    is_same_code: bool,
    host_log: &HostLog,
) -> Result<(Option<Ending>, Verdict)> {
    // Inline tables keep the order of headers, where a file puts those with bytes last.
    let mut case = parse(&format!("case = [{}]", as_case("a replay", recording.case.clone())))?;
    let seed = case.seed.unwrap_or_default();
    let tape = if is_same_code { Tape::replaying(seed, recording) } else { Tape::seeded(seed) };
    case.tape = Some(tape.clone());
    let verdict = case.run(plugin, host_log).await?;
    Ok((tape.ending(), verdict))
}

/// The text of a file with `recording` as its one case, and how that case fares on `plugin`.
///
/// A call that succeeded is expected to give the same output. One that failed is expected to succeed.
pub async fn save(
    plugin: &PluginUnderTest<'_>,
    recording: &Recording,
    Record { call_id, outcome, .. }: &Record,
    host_log: &HostLog,
) -> Result<(String, Verdict)> {
    let (Ending { text, is_only_text, structured, .. }, mut keys) =
        (&recording.ending, recording.case.clone());
    // The audit has a call's end a moment after the recording does, or never if the host is killed in between.
    let outcome = if outcome == "started" { &recording.ending.outcome } else { outcome };
    let (name, mut comments) = (format!("as in {call_id}"), Vec::new());
    let trial = parse(&as_toml(&name, keys.clone())?)?.run(plugin, host_log).await?;
    let mut refused = Vec::from_iter(trial.refusals.iter().map(|refusal| json!(refusal.access)));
    refused.sort_by_key(Value::to_string);
    refused.dedup();
    let mut expect = Map::new();
    expect.extend((!refused.is_empty()).then(|| ("refused".into(), refused.into())));
    if outcome == "ok" {
        expect.extend((*is_only_text && !text.is_empty()).then(|| ("text".into(), text.as_str().into())));
        expect.extend(structured.as_deref().map(|json| ("structured".into(), json.into())));
    } else {
        comments.push(format!("The recorded call ended in {outcome}, and this case expects success."));
        comments.push(format!("If that error is right, add under [case.expect]: error = \"{outcome}\""));
    }
    if !recording.hidden.is_empty() {
        comments
            .push("Each text such as hidden-NAME-setting stands for a setting that may be a key.".to_owned());
    }
    keys.insert("expect".into(), expect.into());
    let comments: String = comments.iter().map(|line| format!("# {line}\n")).collect();
    let file = comments + &as_toml(&name, keys)?;
    let verdict = parse(&file)?.run(plugin, host_log).await?;
    Ok((file, verdict))
}

fn as_case(name: &str, keys: Map<String, Value>) -> toml::Value {
    to_toml(&Map::from_iter([("name".to_owned(), name.into())].into_iter().chain(keys)).into())
}

fn as_toml(name: &str, keys: Map<String, Value>) -> Result<String> {
    Ok(toml::to_string(&toml::Table::from_iter([("case".to_owned(), vec![as_case(name, keys)].into())]))?)
}

/// Numbers are converted here, since their exact form in JSON is one that TOML's serializer does not know.
fn to_toml(value: &Value) -> toml::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().unwrap_or(i64::MAX).into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(to_toml)).into(),
        Value::Object(fields) => {
            toml::Value::Table(fields.iter().map(|(key, it)| (key.clone(), to_toml(it))).collect())
        }
        text => text.as_str().unwrap_or_default().into(),
    }
}

fn parse(text: &str) -> Result<Case> {
    parse_cases(Path::new("the recording"), text)?.pop().ok_or_else(|| anyhow!("the recording is empty"))
}
