//! Exa's `POST /search`.

use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_sdk::http::{self, Request};

use super::{CHECK_THE_KEY, Engine, messages, without_blanks};
use crate::search::{Found, Hit, Search};

pub(super) const ENGINE: Engine = Engine {
    name: "exa",
    address: Some("https://api.exa.ai"),
    honours: &["include_text"],
    when_forbidden: CHECK_THE_KEY,
    request,
    read,
};

#[derive(Deserialize)]
struct Reply {
    results: Vec<Page>,
    #[serde(default)]
    notices: Value,
    #[serde(default)]
    warnings: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    url: Option<String>,
    title: Option<String>,
    published_date: Option<String>,
    highlights: Option<Vec<String>>,
    text: Option<String>,
}

fn request(address: &str, search: &Search) -> Request {
    let size = json!({"maxCharacters": search.characters});
    http::post(format!("{address}/search")).json(&without_blanks(json!({
        "query": search.query,
        "numResults": search.count,
        "includeDomains": search.domains.allowed,
        "excludeDomains": search.domains.excluded,
        "startPublishedDate": search.recency.map(|recency| recency.first_date() + "T00:00:00.000Z"),
        "contents": {
            "highlights": search.wants_highlights.then_some(&size),
            "text": search.wants_text.then_some(&size),
        },
    })))
}

fn read(body: &[u8]) -> serde_json::Result<Found> {
    let reply: Reply = http::parse_json(body)?;
    let hits = reply.results.into_iter().map(|page| Hit {
        url: page.url,
        title: page.title,
        published: page.published_date,
        highlights: page.highlights.unwrap_or_default(),
        text: page.text,
    });
    Ok(Found { hits: hits.collect(), notices: messages(&reply.notices), warnings: messages(&reply.warnings) })
}
