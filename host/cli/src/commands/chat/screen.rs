//! Shows one answer: its text on standard output, and its calls on standard error.

use std::io::Write;

use serde_json::Value;
use toolcell_engine::{HoldOutcome, Receipt, escape_hidden, escape_line};
use toolcell_gateway::Report;
use toolcell_policy::Refusal;

#[derive(Default)]
pub(super) struct Screen {
    text: String,
    is_mid_line: bool,
    has_failed: bool,
}

impl Screen {
    /// Reads an event of any of the three formats.
    pub(super) fn event(&mut self, event: &Value) {
        if event["error"].is_object() {
            return self.fail(event["error"]["message"].as_str().unwrap_or("the stream failed"));
        }
        let choice = &event["choices"][0];
        let text = match event["type"].as_str() {
            Some("response.output_text.delta" | "response.refusal.delta") => &event["delta"],
            Some("content_block_delta") => &event["delta"]["text"],
            _ if choice["delta"]["refusal"].is_string() => &choice["delta"]["refusal"],
            _ => &choice["delta"]["content"],
        };
        if let Some(text) = text.as_str().filter(|text| !text.is_empty()) {
            self.text.push_str(text);
            self.is_mid_line = !text.ends_with('\n');
            _ = write!(std::io::stdout(), "{}", escape_hidden(text)).and_then(|()| std::io::stdout().flush());
        }
        let reasons = [&event["delta"]["stop_reason"], &choice["finish_reason"], &event["type"]];
        let is_cut = |reason: &str| matches!(reason, "max_tokens" | "length" | "response.incomplete");
        if reasons.into_iter().filter_map(Value::as_str).any(is_cut) {
            self.note("  The answer was cut off.");
        }
    }

    pub(super) fn call(&mut self, report: &Report) {
        self.note(&format!("  → {} {}", report.name, shortened(&report.input.to_string())));
        match &report.error {
            Some(error) => self.note(&format!("    {}: {}", error.code, shortened(&error.message))),
            None => self.note("    ok"),
        }
        report.receipt.iter().flat_map(describe).for_each(|line| self.note(&format!("    {line}")));
    }

    pub(super) fn fail(&mut self, message: &str) {
        self.has_failed = true;
        self.note(&format!("error: {message}"));
    }

    /// The answer's text, unless it failed.
    pub(super) fn finish(mut self) -> Option<String> {
        self.end_line();
        (!self.has_failed).then_some(self.text)
    }

    fn note(&mut self, line: &str) {
        self.end_line();
        let words = line.trim_start();
        _ = writeln!(std::io::stderr(), "{}{}", &line[..line.len() - words.len()], escape_line(words));
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            _ = writeln!(std::io::stdout());
        }
    }
}

fn describe(receipt: &Receipt) -> Vec<String> {
    let Receipt { call_id, fuel_used, peak_memory, duration, .. } = receipt;
    let memory = peak_memory.div_ceil(1024);
    let mut lines = vec![format!("{call_id}: {duration:.1?}, {fuel_used} fuel, {memory} KiB")];
    for request in &receipt.requests {
        let status = request.status.map_or("no answer".to_owned(), |status| status.to_string());
        lines.push(format!("{} {}: {status}", request.method, shortened(&request.url)));
    }
    for hold in &receipt.holds {
        let Refusal { target, reason, .. } = &hold.refusal;
        lines.push(format!("held {} ({}): {reason}", shortened(target), hold.outcome.as_str()));
        if let Some(id) = hold.approval.as_ref().filter(|_| hold.outcome == HoldOutcome::Undecided) {
            lines.push(format!("to see it: toolcell approvals show {id}"));
            lines.push(format!(
                "to approve it: toolcell approvals approve {id}, and then ask again in this chat"
            ));
        }
        lines.extend(fix_of(&hold.refusal, &receipt.plugin));
    }
    // A hold that did not pass is a refusal too.
    for refusal in receipt.refusals.iter().filter(|it| receipt.holds.iter().all(|hold| hold.refusal != **it))
    {
        lines.push(format!("refused {}: {}", shortened(&refusal.target), refusal.reason));
        lines.extend(fix_of(refusal, &receipt.plugin));
    }
    lines
}

fn fix_of(refusal: &Refusal, plugin: &str) -> Option<String> {
    let table = refusal.fix_table.map_or_else(|| format!("plugins.{plugin}"), str::to_owned);
    refusal.fix.as_ref().map(|line| format!("to allow it, in [{table}]: {line}"))
}

fn shortened(text: &str) -> String {
    if text.chars().nth(200).is_some() { format!("{text:.200}…") } else { text.to_owned() }
}
