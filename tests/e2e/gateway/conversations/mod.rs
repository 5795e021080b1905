//! Which conversation and user a request has, and what that conversation remembers.

mod look_alikes;
mod marks;
mod mixed_turns;
mod naming;
mod trimming;
mod user_words;
mod users;
mod waiting;

use serde_json::{Value, json};

use super::client::Answer;
use super::{Api, Client, Stage, call};
use crate::harness::wait_until;
use crate::operating::records;

pub(super) const BOTH: &str = r#"["untrusted","private"]"#;
const UNTRUSTED: &str = r#"["untrusted"]"#;
pub(super) const NONE: &str = "[]";
const CONVERSATION: &str = "toolcell-conversation";

/// Each request with this plan has another hidden result, which counts up from 1, and the same reply.
fn counting(key: &str) -> Value {
    json!([{"calls": [call("net_count", key)]}, {"text": "Noted."}])
}

/// The counts in the hidden results that the model can see. The client's history stays as it is.
#[track_caller]
pub(super) fn counts_seen(client: &Client) -> Vec<u32> {
    let text = client.clone().say(json!([{"recite": true}])).text();
    text.lines().filter_map(|line| line.parse().ok()).collect()
}

/// Makes a call that raises no mark, and gives its audit record. The client's history stays as it is.
#[track_caller]
pub(super) fn probe(stage: &Stage, client: &Client) -> Value {
    let probes = || records(&stage.site, &["--tool", "datetime", "--outcome", "ok"]);
    let earlier = probes().len();
    let answer =
        client.clone().say(json!([{"calls": [["datetime", {}]]}, {"text": format!("Probe {earlier}.")}]));
    let mut found = Vec::new();
    wait_until("the call is in the audit", || {
        found = probes();
        found.len() > earlier
    });
    let record = found.pop().unwrap();
    assert_eq!(record["conversation"], answer.conversation());
    record
}

#[track_caller]
pub(super) fn marks_of(stage: &Stage, client: &Client) -> String {
    probe(stage, client)["marks"].to_string()
}

/// Takes out the ids of Responses items, as a client that keeps only roles and text does.
fn without_ids(client: &mut Client) {
    client.history.iter_mut().for_each(|entry| _ = entry.as_object_mut().unwrap().shift_remove("id"));
}

/// Drops the history up to the user's message that follows the oldest `count` of them.
fn trim(client: &mut Client, count: usize) {
    let questions =
        client.history.iter().enumerate().filter(|(_, it)| it["role"] == "user" && it["content"].is_string());
    let start = questions.map(|(at, _)| at).nth(count).unwrap();
    client.history.drain(..start);
}

pub(super) fn set_system(client: &mut Client, text: &str) {
    if client.api == Api::Chat {
        client.history.retain(|message| message["role"] != "system");
        client.history.insert(0, json!({"role": "system", "content": text}));
    } else {
        client.settings[if client.api == Api::Anthropic { "system" } else { "instructions" }] = text.into();
    }
}

fn history_of(answer: &Answer) -> &str {
    answer.header("toolcell-history")
}

fn database(stage: &Stage) -> rusqlite::Connection {
    rusqlite::Connection::open(stage.site.path(".toolcell/toolcell.db")).unwrap()
}
