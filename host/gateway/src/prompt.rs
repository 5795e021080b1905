//! A client's request, rewritten for its upstream: tools added, and hidden rounds put back.

use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};
use toolcell_policy::Caller;
use toolcell_runtime::{ErrorCode, Offer, answer_unrun};
use toolcell_wire::{Format, Room, StrictBudget, Turn, make_strict, read_turn};

use crate::choice::{Choice, Round};
use crate::dialect::{self, Dialect};
use crate::digest::{Digest, Key};
use crate::entry::last_thinking;
use crate::failure::Failure;
use crate::history::{History, wants_citations};
use crate::journal::{Deferred, Journal, Outcome, Record, Standing, response_key};
use crate::json::Loose;
use crate::offering::{Offering, Selection};
use crate::recall::{Seen, Span};
use crate::references::Dropped;
use crate::upstream::Link;
use crate::{Request, Setup, cache_marks, references, vendor_tools};

pub(crate) const INTERRUPTED: &str = "The call was interrupted and its result is lost. It may or may not have \
    taken effect. Check before you repeat anything that changes something.";

const MAX_TOOLS: usize = 10_000;
/// Of the client's tools. Fitting one schema can take milliseconds.
const MAX_MADE_STRICT: usize = 20;

pub(crate) struct Prompt<'a> {
    pub(crate) dialect: &'static dyn Dialect,
    pub(crate) caller: Caller,
    pub(crate) link: Link<'a>,
    pub(crate) journal: Journal,
    /// Without its history and `tool_choice`.
    pub(crate) body: Value,
    pub(crate) history: History,
    pub(crate) seen: Seen,
    pub(crate) choice: Choice,
    pub(crate) offers: Vec<Offer>,
    /// Its key, and the offering itself unless the journal has it already.
    pub(crate) offering: (Key, Option<Offering>),
    pub(crate) room: Room,
    /// The last reply's calls that have yet to run, and the entries that go after their answers.
    pub(crate) waiting: Option<(Deferred, Vec<Value>)>,
    /// Calls that never ran although the model has spoken since, with the answers that stand for them.
    pub(crate) passed: Vec<(Deferred, Outcome)>,
    /// Equal for two attempts at one request.
    pub(crate) identity: Digest,
    /// The client's, which the upstream knows by another name.
    pub(crate) previous_id: Value,
    instruction: Option<String>,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    restored: usize,
    missing: usize,
    dropped: Dropped,
}

impl<'a> Prompt<'a> {
    pub(crate) async fn prepare(gateway: &'a Setup<'a>, mut request: Request) -> Result<Self, Failure> {
        let (format, dialect, mut body) = (request.format, dialect::of(request.format), request.body.take());
        let model =
            body["model"].as_str().ok_or_else(|| Failure::invalid("The body needs a `model`: a string."))?;
        gateway.upstreams.admit(&request.caller, model, true)?;
        let link = gateway.upstreams.link(gateway.upstreams.route(&[format], model)?, &request)?;
        let journal = Journal::of(gateway, &request.caller);
        dialect.check_request(&body)?;
        let entries = take_history(dialect, &mut body)?;
        let cites = wants_citations(&entries);
        let (seen, mut spans) = Seen::recall(dialect, &request.caller, &journal, &body, entries).await?;
        let (identity, previous_id) = (seen.request_digest(&body), body["previous_response_id"].clone());
        let dropped = references::confine(dialect, &request.caller, &journal, &mut body, &mut spans).await?;
        if format == Format::OpenAiResponses && !previous_id.is_null() {
            let record = previous_response(&journal, &previous_id).await?;
            body.set("previous_response_id", record.upstream_id.clone());
            // Results must come before any message, a system one too.
            spans.insert(0, Span::reply(Vec::new(), Some(record)));
        }

        let mut requested = take_list(&mut body, "tools")?;
        if requested.len() > MAX_TOOLS {
            return Err(Failure::invalid(format!("`tools` has over {MAX_TOOLS} entries. Send fewer.")));
        }
        let had_native = vendor_tools::swap_native(format, &mut requested)?;
        let mut answered = Vec::new();
        if format == Format::Anthropic
            && requested.iter().any(|tool| vendor_tools::undated_kind(tool).is_some())
        {
            answered = vendor_tools::answered(&*gateway.runtime.settled().await, &request.caller, &requested)
                .await?;
        }
        let is_all_strict = link.upstream.instructs_instead_of_forcing;
        let selection = Selection {
            format,
            tools: &requested,
            output_format: dialect.output_format(&body),
            is_all_strict,
            had_native,
        };
        let latest = records(&spans).next_back().map(|record| record.offering.clone());
        let earlier: Option<Offering> = journal.read(latest.iter().cloned().collect()).await?.pop().flatten();
        let (key, offering, is_new) =
            match latest.zip(earlier).filter(|(_, earlier)| selection.is_met_by(earlier)) {
                Some((key, earlier)) => (key, earlier, false),
                None => {
                    let offering =
                        selection.offer(&*gateway.runtime.settled().await, &request.caller).await?;
                    (offering.key(), offering, true)
                }
            };
        let (mut tools, mut offers) = offering.place(requested);
        offers.extend(answered);
        let mut choice = Choice::read(format, body.remove("tool_choice"), &tools, &offers)?;
        let demand = is_all_strict.then(|| choice.stop_forcing()).flatten();
        if let Some(demand) = &demand {
            let mut budget = StrictBudget::left_by(&tools, dialect.output_format(&body));
            let is_ours =
                |tool: &Value| offers.iter().any(|offer| offer.name == crate::offering::name_of(tool));
            for tool in
                tools.iter_mut().filter(|tool| demand.covers(tool) && !is_ours(tool)).take(MAX_MADE_STRICT)
            {
                make_strict(format, tool, &mut budget);
            }
        }
        crate::offering::add_searchable(&mut offers, &tools, gateway.runtime, &request.caller).await;
        if !tools.is_empty() {
            body.set("tools", tools);
        }

        let mut prompt = Self {
            history: History::new(dialect, link.upstream, &body, cites),
            offering: (key, is_new.then_some(offering)),
            instruction: demand.map(|demand| demand.instruction()),
            caller: request.caller,
            room: Room::default(),
            waiting: None,
            passed: Vec::new(),
            counts: Counts { dropped, ..Counts::default() },
            dialect,
            link,
            journal,
            body,
            seen,
            choice,
            offers,
            identity,
            previous_id,
        };
        prompt.restore(spans).await?;
        Ok(prompt)
    }

    async fn restore(&mut self, spans: Vec<Span>) -> Result<(), Failure> {
        let deferred = records(&spans).filter_map(|record| Some(record.deferred.as_ref()?.outcome.clone()));
        let deferred: Vec<_> = deferred.collect();
        let mut outcomes = self.journal.read::<Option<Outcome>>(deferred).await?.into_iter();
        let mut spans = spans.into_iter();
        while let Some(span) = spans.next() {
            let deferred = match span {
                Span::Theirs(entries) => {
                    self.history.push_theirs(entries);
                    continue;
                }
                Span::Reply { shown, record: None } => {
                    self.forward_unknown(shown);
                    continue;
                }
                Span::Reply { shown, record: Some(record) } => self.replay(&shown, *record),
            };
            let Some(deferred) = deferred else { continue };
            match deferred.standing(outcomes.next().flatten()) {
                Standing::Started(outcome @ Outcome { runner: None, .. }) => self.accept(outcome),
                // The loop looks at them again, since another request may start or end them meanwhile.
                _ if holds_only_results(spans.as_slice()) => {
                    let rest = spans
                        .by_ref()
                        .filter_map(|span| if let Span::Theirs(rest) = span { Some(rest) } else { None });
                    self.waiting = Some((deferred, rest.flatten().collect()));
                }
                Standing::Started(outcome) => self.accept(outcome),
                standing => {
                    let outcome = self.interrupted(&deferred)?;
                    let has_spoken = spans.as_slice().iter().any(|span| matches!(span, Span::Reply { .. }));
                    if has_spoken && matches!(standing, Standing::Waiting) {
                        self.passed.push((deferred, outcome.clone()));
                    }
                    self.accept(outcome);
                }
            }
        }
        Ok(())
    }

    /// The reply may have had hidden rounds, to which its thinking is bound.
    fn forward_unknown(&mut self, mut shown: Vec<Value>) {
        self.counts.missing += 1;
        if !self.offers.is_empty() {
            shown = self.counts.dropped.count(shown, |shown| self.dialect.without_thinking(shown));
        }
        self.history.push_theirs(shown);
    }

    fn replay(&mut self, shown: &[Value], record: Record) -> Option<Deferred> {
        let Record { mut turns, mark, showed_thinking, room, deferred, .. } = record;
        let client_dropped_it = showed_thinking && last_thinking(shown).is_none();
        if last_thinking(&turns).is_some() && (client_dropped_it || !self.history.is_at(&mark)) {
            self.counts.dropped.thinking += usize::from(!client_dropped_it);
            turns = self.dialect.without_thinking(turns);
        }
        cache_marks::carry_over(shown, &mut turns);
        self.history.push_ours(turns);
        self.counts.restored += 1;
        self.room = room;
        deferred
    }

    pub(crate) fn accept(&mut self, outcome: Outcome) {
        self.history.push_ours(outcome.answers);
        self.room = outcome.room;
    }

    /// Stands in for the results of calls that wait, and runs nothing.
    pub(crate) fn skip_deferred(&mut self) {
        let Some((deferred, rest)) = self.waiting.take() else { return };
        if let Ok(outcome) = self.interrupted(&deferred) {
            self.accept(outcome);
        }
        self.history.push_theirs(rest);
    }

    /// Adds the words that stand for a forced choice, and gives them as entries.
    pub(crate) fn instruct(&mut self) -> Vec<Value> {
        let instruction =
            self.instruction.take().filter(|_| self.dialect.allows_text_after(&self.history.entries));
        let entries: Vec<_> =
            instruction.map(|text| json!({"role": "user", "content": text})).into_iter().collect();
        self.history.push_ours(entries.clone());
        entries
    }

    pub(crate) fn calls_of(&self, deferred: &Deferred) -> Result<Turn, Failure> {
        let mut turn =
            read_turn(self.dialect.format(), deferred.reply.clone()).map_err(Failure::malformed)?;
        turn.calls.retain(|call| deferred.call_ids.contains(&call.id));
        Ok(turn)
    }

    /// What the model is told of deferred calls that have no results.
    pub(crate) fn interrupted(&self, deferred: &Deferred) -> Result<Outcome, Failure> {
        let answers = self.answer_unrun(&self.calls_of(deferred)?, ErrorCode::Timeout, INTERRUPTED);
        Ok(Outcome { answers, room: self.room, runner: None })
    }

    pub(crate) fn answer_unrun(&self, turn: &Turn, code: ErrorCode, advice: &str) -> Vec<Value> {
        as_entries(answer_unrun(self.dialect.format(), &turn.calls, code, advice))
    }

    /// The body to send.
    pub(crate) fn write(&mut self, round: Round) -> String {
        let key = self.dialect.history_key();
        self.body.set(key, std::mem::take(&mut self.history.entries));
        // A choice without tools is an error, and the last round may have been reached by pausing alone.
        let round = if round == Round::Last && self.body["tools"].is_null() { Round::Later } else { round };
        match self.choice.in_round(round) {
            Value::Null => _ = self.body.remove("tool_choice"),
            choice => self.body.set("tool_choice", choice),
        }
        let marks_end = round != Round::First && cache_marks::has_spare(&self.body);
        let written = if marks_end {
            cache_marks::write_marking_end(&mut self.body)
        } else {
            serde_json::to_string(&self.body).unwrap_or_default()
        };
        self.history.entries = self.body.list_mut(key).map(std::mem::take).unwrap_or_default();
        written
    }

    /// Tells the client what became of the replies in its history.
    pub(crate) fn describe_history(&self, headers: &mut HeaderMap) {
        let Counts { restored, missing, dropped: Dropped { thinking, items } } = self.counts;
        let mut counts = format!("restored={restored}, missing={missing}, thinking-dropped={thinking}");
        if items > 0 {
            counts += &format!(", items-dropped={items}");
        }
        if let (Ok(counts), 1..) = (HeaderValue::try_from(counts), restored + missing) {
            headers.insert("toolcell-history", counts);
        }
    }
}

/// Answers are one message in Anthropic's format, and a list in OpenAI's.
pub(crate) fn as_entries(answers: Value) -> Vec<Value> {
    match answers {
        Value::Array(entries) => entries,
        message => vec![message],
    }
}

fn records(spans: &[Span]) -> impl DoubleEndedIterator<Item = &Record> {
    spans
        .iter()
        .filter_map(|span| if let Span::Reply { record, .. } = span { record.as_deref() } else { None })
}

/// Whether the client has answered, and the model has not spoken since.
fn holds_only_results(spans: &[Span]) -> bool {
    let is_result = |part: &Value| {
        ["tool_use_id", "tool_call_id", "call_id", "approval_request_id"]
            .iter()
            .any(|key| part[key].is_string())
    };
    let has_result = |entry: &Value| is_result(entry) || entry["content"].items().iter().any(is_result);
    spans.iter().all(|span| matches!(span, Span::Theirs(_)))
        && spans.iter().any(|span| matches!(span, Span::Theirs(entries) if entries.iter().any(has_result)))
}

fn take_history(dialect: &dyn Dialect, body: &mut Value) -> Result<Vec<Value>, Failure> {
    let key = dialect.history_key();
    match body.get_mut(key) {
        Some(text @ Value::String(_)) if key == "input" => {
            *text = json!([{"role": "user", "content": text.take()}])
        }
        None if key != "input" => return Err(Failure::invalid(format!("The body needs `{key}`: a list."))),
        _ => {}
    }
    take_list(body, key)
}

fn take_list(body: &mut Value, key: &str) -> Result<Vec<Value>, Failure> {
    match body.remove(key) {
        Value::Array(list) => Ok(list),
        Value::Null => Ok(Vec::new()),
        _ => Err(Failure::invalid(format!("`{key}` must be a list."))),
    }
}

async fn previous_response(journal: &Journal, id: &Value) -> Result<Record, Failure> {
    journal.read_one(&response_key(id.text())).await?.ok_or_else(|| {
        let message = format!(
            "Previous response with id '{:.128}' not found. It has expired, was not stored, or did not come from \
             this host. Send the whole history instead.",
            id.text()
        );
        Failure::new(StatusCode::BAD_REQUEST, "previous_response_not_found", message)
    })
}
