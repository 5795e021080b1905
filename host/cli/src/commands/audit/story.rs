//! One conversation's calls, told in order: what each did, where the marks rose, and what was held.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use toolcell_engine::escape_json;
use toolcell_policy::Config;
use toolcell_runtime::audit::{Rise, refresh_receipt};
use toolcell_runtime::record_json;
use toolcell_store::{Record, Store, StoredMarks};

use crate::Result;
use crate::shown::{self, items, line, text, word};

/// How many of one call's nested calls are listed under it. Each that began also has an entry of its own.
const MAX_NESTED_LISTED: usize = 10;

/// Gives the lines of the story. `records` are in the order in which their calls began.
pub(super) async fn tell(
    config: &Config,
    store: &dyn Store,
    conversation: &str,
    records: Vec<Record>,
) -> Result<Vec<String>> {
    // Two callers may choose the same id, and their conversations have nothing to do with each other.
    let mut by_caller = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        by_caller.entry(record.caller.clone()).or_default().push(record);
    }
    let mut story = Story { config, lines: Vec::new() };
    for (caller, records) in by_caller {
        let marks = store.marks(&caller, conversation).await?;
        story.conversation(conversation, &caller, &records, &marks);
    }
    Ok(story.lines)
}

struct Story<'a> {
    config: &'a Config,
    lines: Vec<String>,
}

impl Story<'_> {
    fn conversation(&mut self, id: &str, caller: &str, records: &[Record], marks: &StoredMarks) {
        let rises = Rise::all(marks, records);
        if !self.lines.is_empty() {
            self.lines.push(String::new());
        }
        let user = records.first().and_then(|record| record.user.as_deref());
        let of_user = user.map(|user| format!(", user {}", word(user))).unwrap_or_default();
        self.lines.push(format!("Conversation {} of caller {}{of_user}", word(id), shown::caller(caller)));
        let tools: HashMap<_, _> = records.iter().map(|record| (&*record.call_id, &*record.tool)).collect();
        for (at, record) in records.iter().enumerate() {
            self.rises_elsewhere(&rises, Some(at));
            let raised = rises.iter().filter(|rise| rise.at == Some(at) && rise.is_by_call);
            let raised: Vec<_> = raised.map(|rise| rise.mark).collect();
            let parent_tool = record.parent_id.as_deref().and_then(|id| tools.get(id).copied());
            self.call(record, parent_tool, user, &raised.join(", "));
        }
        self.rises_elsewhere(&rises, None);
        let up: Vec<_> = rises.iter().map(|rise| rise.mark).collect();
        let up = if up.is_empty() { "none".to_owned() } else { up.join(", ") };
        self.lines.extend([String::new(), format!("Calls: {}. Marks: {up}.", records.len())]);
    }

    fn rises_elsewhere(&mut self, rises: &[Rise], at: Option<usize>) {
        for Rise { mark, cause, .. } in rises.iter().filter(|rise| rise.at == at && !rise.is_by_call) {
            self.lines.extend([String::new(), format!("The mark {mark} rose: {}", shown::cause(cause))]);
        }
    }

    /// `first_user` is the one in the story's heading. `parent_tool` is None unless the story has the parent's record.
    fn call(&mut self, record: &Record, parent_tool: Option<&str>, first_user: Option<&str>, raised: &str) {
        let (Record { call_id, tool, outcome, .. }, mut json) = (record, record_json(record));
        refresh_receipt(self.config, &mut json["receipt"]);
        let receipt = &json["receipt"];
        let title = format!("{}  {}  {outcome}  {call_id}", text(&json["time"]), word(tool));
        self.lines.extend([String::new(), title]);
        if let Some(id) = record.parent_id.as_deref().map(word) {
            let named = parent_tool.map(|tool| format!("{} ({id})", word(tool)));
            self.fact("called by", named.unwrap_or(id));
        }
        if record.user.as_deref() != first_user {
            self.fact("user", record.user.as_deref().map_or_else(|| "(none)".to_owned(), word));
        }
        if !json["input"].is_null() {
            self.fact("input", escape_json(&json["input"], false));
        }
        let holds = items(&receipt["holds"]);
        let is_of_hold = |id: &&str| holds.iter().any(|hold| hold["approval"] == *id);
        if let Some(id) = record.approval.as_deref().filter(|id| !is_of_hold(id)) {
            self.fact("approval", format!("{} (approval {})", decision_on_call(record, receipt), word(id)));
        }
        if receipt.is_null() {
            self.fact("no receipt", "it is still running, or the host stopped before it ended");
        }
        self.accesses("read", &receipt["reads"], &receipt["more_reads"]);
        self.accesses("wrote", &receipt["writes"], &receipt["more_writes"]);
        for request in items(&receipt["requests"]) {
            let status =
                request["status"].as_u64().map_or_else(|| "no reply".to_owned(), |it| it.to_string());
            let [method, url] = ["method", "url"].map(|key| word(text(&request[key])));
            self.fact("request", format!("{method} {url}: {status}"));
        }
        self.nested_calls(items(&receipt["calls"]));
        let table = format!("plugins.{}", record.plugin);
        for hold in holds {
            self.stopped("held", hold, &table, Some(decision_on_hold(hold)));
        }
        let is_held = |refusal: &&Value| {
            holds.iter().any(|hold| ["target", "reason"].iter().all(|key| hold[key] == refusal[key]))
        };
        for refusal in items(&receipt["refusals"]).iter().filter(|refusal| !is_held(refusal)) {
            self.stopped("refused", refusal, &table, None);
        }
        if let Some(error) = &record.error {
            self.fact("error", line(error));
        }
        if !raised.is_empty() {
            self.fact("raised", raised);
        }
    }

    fn accesses(&mut self, label: &str, listed: &Value, more: &Value) {
        for entry in items(listed) {
            self.fact(label, format!("{} {}", word(text(&entry["access"])), word(text(&entry["target"]))));
        }
        if let Some(more) = more.as_u64().filter(|more| *more > 0) {
            self.fact(label, format!("and {more} more"));
        }
    }

    fn nested_calls(&mut self, calls: &[Value]) {
        for call in calls.iter().take(MAX_NESTED_LISTED) {
            let [tool, outcome, id] = ["tool", "outcome", "call_id"].map(|key| word(text(&call[key])));
            self.fact("called", format!("{tool}: {outcome} ({id})"));
        }
        if calls.len() > MAX_NESTED_LISTED {
            self.fact("called", format!("and {} more", calls.len() - MAX_NESTED_LISTED));
        }
    }

    /// Tells of a hold or a refusal. `table` is the plugin's, in the config.
    fn stopped(&mut self, label: &str, entry: &Value, table: &str, decision: Option<String>) {
        self.fact(label, format!("{} {}", word(text(&entry["access"])), line(text(&entry["target"]))));
        self.fact("", format!("because {}", line(text(&entry["reason"]))));
        let fix = shown::fix(entry, table).map(|fix| format!("to allow it, {fix}"));
        let fix =
            fix.or_else(|| (entry["is_allowed_now"] == true).then(|| "the config now allows it".to_owned()));
        decision.into_iter().chain(fix).for_each(|said| self.fact("", said));
    }

    fn fact(&mut self, label: &str, said: impl std::fmt::Display) {
        self.lines.push(format!("  {label:10}  {said}"));
    }
}

fn decision_on_hold(hold: &Value) -> String {
    let approval = hold["approval"].as_str();
    let decision = match (text(&hold["outcome"]), approval) {
        ("approved", _) => "a person approved it",
        ("refused", Some(_)) => "a person refused it",
        ("refused", None) => "the host refused it, and asked nobody",
        ("reported", _) => "it went on, since [flow] mode is \"report\"",
        _ => "nobody decided, so it did not go on",
    };
    approval.map_or_else(|| decision.to_owned(), |id| format!("{decision} (approval {})", word(id)))
}

/// What became of the approval that a call needed as a whole. It runs only once that is given.
fn decision_on_call(record: &Record, receipt: &Value) -> &'static str {
    let has_run = receipt["fuel_used"].as_u64().is_none_or(|fuel| fuel > 0);
    match record.outcome.as_str() {
        _ if has_run => "a person approved the call",
        "approval_required" => "nobody decided, so the call did not run",
        "denied" => "a person was asked, and the call was refused",
        "cancelled" => "a person was asked, and the client left",
        _ => "a person was asked, and the call did not run",
    }
}
