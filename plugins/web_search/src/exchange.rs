//! Sends a search to an engine, and says what to do when that fails.

use serde_json::Value;
use toolcell_sdk::http::Response;
use toolcell_sdk::http::parse_json;
use toolcell_sdk::{Error, Result};

use crate::engine::Engine;
use crate::results::{one_line, shorten};
use crate::search::{Found, Search};

const USER_AGENT: &str = concat!("toolcell/", env!("CARGO_PKG_VERSION"));

pub(crate) fn run(engine: &Engine, address: &str, search: &Search) -> Result<Found> {
    let request = (engine.request)(address, search);
    // A redirect would turn a POST into a GET, or take the query to a server that nobody chose.
    let request = request.header("accept", "application/json").header("user-agent", USER_AGENT).redirects(0);
    let response = request.send()?;
    let (name, status, wait) = (engine.name, response.status(), wait(&response));
    let body = response.bytes();
    if !(200..300).contains(&status) {
        let (said, advice) = (complaint(&body.unwrap_or_default()), advice(engine, status, wait));
        return Err(Error::new(format!(
            "The search engine {name} answered with status {status}{said}. {advice}"
        )));
    }
    let body = body?;
    (engine.read)(&body).map_err(|_| {
        Error::new(format!(
            "The search engine {name} did not answer with search results{}. Try once more, and then ask the \
             operator to check `{name}_url`.",
            complaint(&body)
        ))
    })
}

fn advice(engine: &Engine, status: u16, wait: Option<String>) -> String {
    let ask = |what: &str| format!("Another query will not help. Ask the operator to {what}.");
    match (status, wait) {
        (429 | 503, Some(wait)) => format!("Try again {wait}, or answer from what you have."),
        (429, None) => "It is limiting requests. Try again in a minute, or answer from what you have.".into(),
        (401, _) => ask("check its key in `secrets`"),
        (402, _) => ask("add credit to the account"),
        (403, _) => ask(engine.when_forbidden),
        (300..=399 | 404 | 405, _) => ask(&format!("check `{}_url`", engine.name)),
        (408 | 500.., _) => "Try again later, or answer from what you have.".into(),
        _ => "Try a shorter, plainer query, and tell the user if that fails too.".into(),
    }
}

/// When to retry, such as "in 30 s". `Retry-After` holds seconds, which some engines give with a fraction, or
/// a date.
fn wait(response: &Response) -> Option<String> {
    let number = |name| response.header(name)?.trim().parse::<f64>().ok().filter(|n| (0.0..1e9).contains(n));
    if let Some(seconds) = number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after")) {
        return Some(format!("in {} s", seconds.ceil() as u32));
    }
    let date = response.header("retry-after").filter(|date| date.ends_with(" GMT"))?;
    Some(format!("after {}", shorten(date, 40)))
}

/// The engine's own words, in brackets. A proxy's HTML page has none worth the model's tokens.
fn complaint(body: &[u8]) -> String {
    let body: Value = parse_json(body).unwrap_or_default();
    let message = body["error"].as_str().or(body["error"]["message"].as_str());
    message.map(|message| format!(" ({})", shorten(&one_line(message), 300))).unwrap_or_default()
}
