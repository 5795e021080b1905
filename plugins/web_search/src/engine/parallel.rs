//! Parallel's `POST /v1/search`.

use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_sdk::http::{self, Request};

use super::{CHECK_THE_KEY, Engine, messages, without_blanks};
use crate::search::{Found, Hit, Recency, Search};

pub(super) const ENGINE: Engine = Engine {
    name: "parallel",
    address: Some("https://api.parallel.ai"),
    honours: &[],
    when_forbidden: CHECK_THE_KEY,
    request,
    read,
};

#[derive(Deserialize)]
struct Reply {
    results: Vec<Page>,
    #[serde(default)]
    warnings: Value,
}

#[derive(Deserialize)]
struct Page {
    url: Option<String>,
    title: Option<String>,
    publish_date: Option<String>,
    excerpts: Option<Vec<String>>,
}

fn request(address: &str, search: &Search) -> Request {
    let domains = &search.domains;
    http::post(format!("{address}/v1/search")).json(&without_blanks(json!({
        "search_queries": [search.query],
        "objective": search.query,
        "advanced_settings": {
            "max_results": search.count,
            "excerpt_settings": {"max_chars_per_result": search.characters},
            "source_policy": {
                "include_domains": sources(&domains.allowed),
                // Parallel ignores this list beside the other.
                "exclude_domains": domains.allowed.is_empty().then(|| sources(&domains.excluded)),
                "after_date": search.recency.map(Recency::first_date),
            },
        },
    })))
}

/// Parallel writes a top-level domain as `.gov`.
fn sources(domains: &[String]) -> Vec<String> {
    domains.iter().map(|name| if name.contains('.') { name.clone() } else { format!(".{name}") }).collect()
}

fn read(body: &[u8]) -> serde_json::Result<Found> {
    let reply: Reply = http::parse_json(body)?;
    let hits = reply.results.into_iter().map(|page| Hit {
        url: page.url,
        title: page.title,
        published: page.publish_date,
        highlights: page.excerpts.unwrap_or_default(),
        text: None,
    });
    Ok(Found { hits: hits.collect(), notices: messages(&reply.warnings), ..Found::default() })
}
