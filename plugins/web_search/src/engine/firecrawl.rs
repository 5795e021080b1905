//! Firecrawl's `POST /v2/search`.

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Value, json};
use toolcell_sdk::http::{self, Request};

use super::{CHECK_THE_KEY, Engine, without_blanks};
use crate::search::{Found, Hit, Search};

pub(super) const ENGINE: Engine = Engine {
    name: "firecrawl",
    address: Some("https://api.firecrawl.dev"),
    honours: &["include_text"],
    when_forbidden: CHECK_THE_KEY,
    request,
    read,
};

#[derive(Deserialize)]
struct Reply {
    success: bool,
    data: Option<Data>,
    warning: Option<String>,
}

#[derive(Deserialize)]
struct Data {
    web: Option<Vec<Page>>,
}

#[derive(Deserialize)]
struct Page {
    url: Option<String>,
    title: Option<String>,
    description: Option<String>,
    markdown: Option<String>,
    /// A page that was scraped may have its URL and title only here.
    #[serde(default)]
    metadata: Value,
}

fn request(address: &str, search: &Search) -> Request {
    let domains = &search.domains;
    http::post(format!("{address}/v2/search")).json(&without_blanks(json!({
        "query": search.query,
        "limit": search.count,
        "includeDomains": domains.allowed,
        // Firecrawl refuses the two lists together.
        "excludeDomains": domains.allowed.is_empty().then_some(&domains.excluded),
        "tbs": search.recency.map(|recency| format!("qdr:{}", &recency.name()[..1])),
        "highlights": search.wants_highlights,
        "scrapeOptions": search.wants_text.then(|| json!({"formats": ["markdown"]})),
    })))
}

fn read(body: &[u8]) -> serde_json::Result<Found> {
    let reply: Reply = http::parse_json(body)?;
    if !reply.success {
        return Err(serde_json::Error::custom("the search did not succeed"));
    }
    let hits = reply.data.and_then(|data| data.web).into_iter().flatten().map(|page| {
        let metadata = |name: &str| page.metadata[name].as_str().map(str::to_owned);
        Hit {
            url: page.url.or_else(|| metadata("sourceURL")),
            title: page.title.or_else(|| metadata("title")),
            published: metadata("publishedTime"),
            highlights: Vec::from_iter(page.description),
            text: page.markdown,
        }
    });
    Ok(Found { hits: hits.collect(), notices: Vec::from_iter(reply.warning), ..Found::default() })
}
