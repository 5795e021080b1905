//! TinyFish's `GET /` on its search host. It takes no count, and gives a whole page of snippets.

use serde::Deserialize;
use toolcell_sdk::http::{self, Request};

use super::{CHECK_THE_KEY, Engine};
use crate::search::{Found, Hit, Search};

pub(super) const ENGINE: Engine = Engine {
    name: "tinyfish",
    address: Some("https://api.search.tinyfish.ai"),
    honours: &["language", "page"],
    when_forbidden: CHECK_THE_KEY,
    request,
    read,
};

#[derive(Deserialize)]
struct Reply {
    results: Vec<Page>,
}

#[derive(Deserialize)]
struct Page {
    url: Option<String>,
    title: Option<String>,
    date: Option<String>,
    snippet: Option<String>,
}

fn request(address: &str, search: &Search) -> Request {
    let list = |domains: &[String]| (!domains.is_empty()).then(|| domains.join(","));
    let options = [
        ("language", search.language.map(str::to_owned)),
        ("include_domains", list(&search.domains.allowed)),
        ("exclude_domains", list(&search.domains.excluded)),
        ("recency_minutes", search.recency.map(|recency| recency.minutes().to_string())),
        ("page", (search.page > 0).then(|| search.page.to_string())),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let request = http::get(format!("{address}/")).query("query", search.query);
    options.fold(request, |request, (name, value)| request.query(name, value))
}

fn read(body: &[u8]) -> serde_json::Result<Found> {
    let reply: Reply = http::parse_json(body)?;
    let hits = reply.results.into_iter().map(|page| Hit {
        url: page.url,
        title: page.title,
        published: page.date,
        highlights: Vec::from_iter(page.snippet),
        text: None,
    });
    Ok(Found { hits: hits.collect(), ..Found::default() })
}
