//! SearXNG's `GET /search`. It takes no count, and gives a whole page of snippets.

use serde::Deserialize;
use toolcell_sdk::http::{self, Request};

use super::Engine;
use crate::search::{Found, Hit, Search};

pub(super) const ENGINE: Engine = Engine {
    name: "searxng",
    address: None,
    honours: &["language", "page"],
    when_forbidden: "add `json` to `search.formats` in the instance's settings.yml",
    request,
    read,
};

#[derive(Deserialize)]
struct Reply {
    results: Vec<Page>,
    /// The name of each source that failed, and the reason. The status is 200 even if all of them failed.
    #[serde(default)]
    unresponsive_engines: Vec<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    url: Option<String>,
    title: Option<String>,
    published_date: Option<String>,
    content: Option<String>,
}

fn request(address: &str, search: &Search) -> Request {
    let mut request = http::get(format!("{address}/search"))
        .query("q", query(search))
        .query("format", "json")
        .query("pageno", search.page + 1);
    if let Some(language) = search.language {
        request = request.query("language", language);
    }
    if let Some(recency) = search.recency {
        request = request.query("time_range", recency.name());
    }
    request
}

fn query(search: &Search) -> String {
    // SearXNG reads some words as commands that choose sources, a language, a timeout or a redirect, so those
    // are quoted.
    let literal =
        |word: &str| if word.starts_with(['!', ':', '<']) { format!("\"{word}\"") } else { word.into() };
    let words = search.query.split_whitespace().map(literal).collect::<Vec<_>>().join(" ");
    // SearXNG has no domain lists, but most of its sources know `site:`.
    let sites: Vec<_> = search.domains.allowed.iter().map(|domain| format!("site:{domain}")).collect();
    match sites.as_slice() {
        [] => words,
        [site] => format!("{words} {site}"),
        _ => format!("{words} ({})", sites.join(" OR ")),
    }
}

fn read(body: &[u8]) -> serde_json::Result<Found> {
    let reply: Reply = http::parse_json(body)?;
    let hits = reply.results.into_iter().map(|page| Hit {
        url: page.url,
        title: page.title,
        published: page.published_date,
        highlights: Vec::from_iter(page.content),
        text: None,
    });
    let failures =
        reply.unresponsive_engines.iter().map(|failure| format!("no answer from {}", failure.join(": ")));
    let (hits, warnings): (Vec<_>, Vec<_>) = (hits.collect(), failures.collect());
    // Some source is nearly always down. That matters to the model only if it may be why nothing was found.
    let notices = if hits.is_empty() { warnings.clone() } else { Vec::new() };
    Ok(Found { hits, notices, warnings })
}
