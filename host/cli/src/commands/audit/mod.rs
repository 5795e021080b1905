//! `toolcell audit`.

mod spending;
mod story;

use std::io::{BufWriter, ErrorKind, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use toolcell_engine::{ConversationId, ErrorCode, escape_json};
use toolcell_policy::{Config, User};
use toolcell_runtime::audit::by_beginning;
use toolcell_runtime::{open_store, record_json};
use toolcell_store::{Cursor, Filter, Record, Store};

use crate::{Result, shown};

const PAGE: usize = 200;
const DEFAULT_LIMIT: usize = 50;

#[derive(clap::Args)]
pub(crate) struct AuditArgs {
    /// Only this caller's calls. "" is the local caller
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only this end user's
    #[arg(long, value_name = "NAME", value_parser = User::parse)]
    user: Option<User>,
    /// Tell this conversation's story: what each call read, wrote and sent, and what was held
    #[arg(long, value_name = "ID", value_parser = ConversationId::parse)]
    conversation: Option<ConversationId>,
    /// Only this plugin's
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// Only this tool's, by its exposed name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only those that ended so: ok, started, cancelled, or an error code
    #[arg(long, value_parser = parse_outcome)]
    outcome: Option<String>,
    /// Only the call with this id
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// From this time on: a date or time in UTC, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<i64>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<i64>,
    /// Only the newest N [default: 50, or all with --json or --conversation]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show the model tokens of each caller, or with --caller or --user those of each user
    #[arg(long, conflicts_with_all = ["conversation", "plugin", "tool", "outcome", "call", "limit"])]
    spending: bool,
    /// Print whole records, as JSON Lines
    #[arg(long)]
    json: bool,
}

impl AuditArgs {
    pub(crate) async fn run(self, config: &Config) -> Result {
        let Self {
            caller,
            user,
            conversation,
            plugin,
            tool,
            outcome,
            call: call_id,
            since,
            until,
            limit,
            spending,
            json,
        } = self;
        let (user, conversation) = (user.map(|it| it.to_string()), conversation.map(|it| it.to_string()));
        let filter = Filter {
            call_id,
            caller,
            user,
            conversation,
            plugin,
            tool,
            outcome,
            since,
            until,
            ..Filter::default()
        };
        let store = open_store(config).await?;
        if spending {
            let lines = spending::lines(&*store, filter, json).await?;
            if lines.is_empty() && !json {
                _ = writeln!(std::io::stderr(), "No spending matches.");
            }
            return print_lines(lines.into_iter()).map(|_| ExitCode::SUCCESS);
        }
        let limit = limit.or((!json && filter.conversation.is_none()).then_some(DEFAULT_LIMIT));
        let (mut after, newest) = id_range(&*store, &filter, limit).await?;
        if after >= newest && !json {
            _ = writeln!(std::io::stderr(), "No call matches.");
        }
        let mut to_sort = Vec::new();
        while after < newest {
            let page = store.records(&filter, Cursor::After(after), PAGE).await?;
            after = page.last().and_then(|record| record.id).unwrap_or(newest);
            let records = page.into_iter().filter(|record| record.id <= Some(newest));
            // An export may not fit in memory, so it is printed page by page, in the order of ids.
            if filter.conversation.is_some() {
                to_sort.extend(records);
            } else if !json {
                // A line does not show the input, which may be large.
                to_sort.extend(records.map(|record| Record { input: None, ..record }));
            } else if !print_lines(records.map(|record| line(&record, json)))? {
                break;
            }
        }
        let sorted = by_beginning(to_sort);
        match &filter.conversation {
            Some(id) if !json => print_lines(story::tell(config, &*store, id, sorted).await?.into_iter())?,
            _ => print_lines(sorted.iter().map(|record| line(record, json)))?,
        };
        Ok(ExitCode::SUCCESS)
    }
}

/// Gives false if the reader has seen enough, as `head` has.
fn print_lines(mut lines: impl Iterator<Item = String>) -> Result<bool> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    match lines.try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// Gives the id before the first record to print, and the id of the last. Fixing the last lets an export end while
/// new calls are recorded.
async fn id_range(store: &dyn Store, filter: &Filter, limit: Option<usize>) -> Result<(i64, i64)> {
    let newest = store.records(filter, Cursor::Before(i64::MAX), 1).await?.pop().and_then(|record| record.id);
    let (Some(newest), Some(mut left)) = (newest, limit) else { return Ok((0, newest.unwrap_or(0))) };
    let mut oldest = newest + 1;
    while left > 0 {
        let page = store.records(filter, Cursor::Before(oldest), left.min(PAGE)).await?;
        let Some(id) = page.last().and_then(|record| record.id) else { break };
        (oldest, left) = (id, left - page.len());
    }
    Ok((oldest - 1, newest))
}

fn line(record: &Record, as_json: bool) -> String {
    let (Record { call_id, tool, outcome, .. }, json) = (record, record_json(record));
    if as_json {
        return escape_json(&json, false);
    }
    let (time, caller) = (shown::text(&json["time"]), shown::caller(&record.caller));
    let duration =
        json["receipt"]["duration_ms"].as_f64().map(|ms| format!("{ms:.1} ms")).unwrap_or_default();
    let columns = format!("{time}  {call_id}  {caller:12}  {tool:24}  {outcome:17}  {duration:>10}");
    let conversation = record.conversation.as_deref().map(|id| format!("conversation={}", shown::word(id)));
    let user = record.user.as_deref().map(|user| format!("user={}", shown::word(user)));
    [Some(columns), conversation, user, record.error.clone()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("  ")
}

fn parse_outcome(text: &str) -> std::result::Result<String, String> {
    let mut all = vec!["ok", "started", "cancelled"];
    all.extend(ErrorCode::ALL.iter().map(|code| code.as_str()));
    let found = all.iter().find(|outcome| outcome.eq_ignore_ascii_case(text));
    found.map(|outcome| (*outcome).to_owned()).ok_or_else(|| format!("expected one of {}", all.join(", ")))
}

fn parse_time(text: &str) -> std::result::Result<i64, String> {
    let time = humantime::parse_duration(text)
        .map(|age| SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH))
        .or_else(|_| humantime::parse_rfc3339_weak(text))
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")))
        .map_err(
            |_| "expected an age such as 2h, or a time in UTC such as 2026-12-01 or 2026-12-01T09:30:00Z",
        )?;
    Ok(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64))
}
