//! Every feature of an SDK. The Python and TypeScript plugins beside this one pass the same cases.

mod catalog;

use std::time::UNIX_EPOCH;

use toolcell_sdk::fs::{Changes, Expected};
use toolcell_sdk::{
    Content, Context, Error, Json, Need, Output, Result, config, data, http, kv, log, models, plugin,
    serde_json, tool, tools,
};

plugin! {
    name: "parity",
    tools: [echo, order, show, fail, crash, fetch, ask, copy, rotate, tally, push, relay, settings, now, greet],
    needs: [
        Need::http("https://api.example.com", "Fetches from it"),
        Need::write_dir("/data", "Copies files"),
        Need::key_value("Keeps tallies"),
        Need::env("UNITS", "Reports it").optional(),
        Need::config("region", "Reports it").optional(),
        Need::secret("https://api.example.com", "Signs in").optional(),
        Need::file_setting("catalog", "Lists more tools").optional(),
        Need::models("Asks one"),
        Need::calls(["mock_*"], "Relays calls").optional(),
    ],
    finder: catalog::Catalog,
}

/// Returns its text.
#[tool(read_only, example = r#"{"text": "ab", "times": 2}"#)]
fn echo(
    /// What to return.
    text: String,
    /// How often. Once if left out.
    #[schemars(range(min = 1))]
    times: Option<u32>,
) -> String {
    text.repeat(times.unwrap_or(1) as usize)
}

#[data]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[data]
struct Line {
    /// What is ordered.
    item: String,
    /// Large costs twice as much.
    size: Size,
    /// Of a small one.
    price: f64,
}

#[data]
struct Bill {
    items: Vec<String>,
    total: f64,
}

/// Adds up an order.
#[tool(read_only)]
fn order(
    /// What to add up.
    lines: Vec<Line>,
) -> Json<Bill> {
    let total =
        lines.iter().map(|line| line.price * if matches!(line.size, Size::Large) { 2.0 } else { 1.0 }).sum();
    Json(Bill { items: lines.into_iter().map(|line| line.item).collect(), total })
}

const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;";

/// Returns one of each kind of content.
#[tool(read_only)]
fn show() -> Output {
    Output::text("a text")
        .with(Content::image("image/gif", GIF))
        .with(Content::document("text/plain", "a document", "notes.txt"))
        .with(Content::search_result("https://example.com/", "A title", ["a passage"]))
        .count("shown", 4)
}

/// Fails on purpose.
#[tool(read_only)]
fn fail(
    /// `invalid_input`, `denied`, or anything else.
    how: String,
) -> Result<()> {
    log::warn("about to fail");
    Err(match how.as_str() {
        "invalid_input" => Error::invalid_input("Give another."),
        "denied" => Error::denied("Not allowed."),
        _ => Error::new("It broke."),
    })
}

/// Meets an error that it does not handle.
#[tool(read_only)]
fn crash() -> Result<()> {
    Err(std::io::Error::other("nobody expected this"))?
}

/// Posts a name as JSON, and returns the reply's status, `x-kind` header and text.
#[tool]
fn fetch(
    /// Where to post.
    url: String,
) -> Result<String> {
    let request = http::post(url).query("q", "a b&c").header("x-client", "parity");
    let response = request.json(&serde_json::json!({"name": "é"})).send()?.error_for_status()?;
    Ok(format!(
        "{} {} {}",
        response.status(),
        response.header("X-Kind").unwrap_or("none").to_owned(),
        response.text()?
    ))
}

/// Asks a model.
#[tool(read_only)]
fn ask(
    /// What to ask.
    prompt: String,
) -> Result<String> {
    Ok(models::TextRequest::new(prompt).send()?.text)
}

/// Copies a file in upper case, and lists `/data`.
#[tool(destructive, exclusive)]
fn copy(
    /// The file to read.
    source: String,
    /// The file to write.
    target: String,
) -> Result<String> {
    toolcell_sdk::fs::write(target, std::fs::read_to_string(source)?.to_uppercase())?;
    let mut names: Vec<_> =
        std::fs::read_dir("/data")?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    Ok(names.join(" "))
}

/// Adds one to a tally, moves `inbox` to `last`, and lists the keys.
#[tool]
fn tally(
    /// Which tally.
    key: String,
) -> Result<String> {
    let count = kv::increment(&key, 1)?;
    if let Some(value) = kv::get("inbox")? {
        kv::set("last", value)?;
        kv::delete("inbox")?;
    }
    let mut keys = kv::keys()?;
    keys.sort();
    Ok(format!("{count}: {}", keys.join(" ")))
}

/// Moves a file to `/data/old/log` and rewrites `/data/stale`, together.
#[tool]
fn rotate(
    /// The file to move.
    path: String,
    /// What it must hold.
    expected: String,
) -> Result<&'static str> {
    let changes = Changes::new()
        .write("/data/stale", "é", Expected::Anything)
        .write_moved(&path, "/data/old/log", expected.clone(), Expected::Absent)
        .remove(&path, Expected::Contents(expected.into()));
    match changes.commit() {
        Err(error) if error.is_conflict() => Ok("conflict"),
        committed => Ok(committed.map(|()| "rotated")?),
    }
}

/// Adds to `items` and removes `inbox`, while another writer gets in first. Gives the number of tries.
#[tool]
fn push(
    /// What to add.
    item: String,
) -> Result<u32> {
    let mut tries = 0;
    kv::transaction(|store| {
        let mut items: Vec<String> = store.get_json("items")?.unwrap_or_default();
        tries += 1;
        if tries == 1 {
            kv::set_json("items", &["theirs"])?;
        }
        items.push(item.clone());
        store.set_json("items", &items)?;
        store.delete("inbox");
        if item.is_empty() { Err(Error::invalid_input("Give an item.")) } else { Ok(tries) }
    })
}

#[data]
struct Call {
    /// The tool to call.
    name: String,
    /// A JSON object, as text.
    input: String,
}

/// Starts all the calls, and then gives a line for each: its text, or its error's code and message.
#[tool]
fn relay(
    /// What to call.
    calls: Vec<Call>,
) -> Result<String> {
    let mut started = Vec::new();
    for call in calls {
        let input: serde_json::Map<_, _> = serde_json::from_str(&call.input)?;
        started.push(tools::start(&call.name, &input));
    }
    let lines = started.into_iter().map(|started| match started.and_then(tools::Pending::result) {
        Ok(output) => output.text,
        Err(error) => error.to_string(),
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

/// Reports `UNITS` and `region`.
#[tool(read_only)]
fn settings() -> String {
    println!("printed");
    let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".to_owned());
    format!("{} {}", or_none(std::env::var("UNITS").ok()), or_none(config::get("region")))
}

/// Gives the whole seconds since 1970.
#[tool(read_only)]
fn now() -> Result<String> {
    Ok(UNIX_EPOCH.elapsed()?.as_secs().to_string())
}

#[data]
#[derive(Default)]
struct Manner {
    /// In place of "Hello".
    greeting: Option<String>,
}

/// Greets someone, as the caller's parameters say.
#[tool(read_only, idempotent)]
fn greet(
    context: &Context<Manner>,
    /// Whom to greet.
    name: String,
) -> String {
    format!("{}, {name}", context.parameters().greeting.as_deref().unwrap_or("Hello"))
}
