//! Firecrawl's scrape API, as `firecrawl-py` 4.55 calls it.

use toolcell_sdk::serde_json::{Value, json};

use super::service::{Api, Reply};
use crate::html::Extent;
use crate::parameters::Engine;

pub(super) const API: Api = Api {
    engine: Engine::Firecrawl,
    address: "https://api.firecrawl.dev",
    path: "/v2/scrape",
    request,
    read,
    error_message: "/error",
};

fn request(url: &str, extent: Extent) -> Value {
    json!({"url": url, "formats": ["markdown"], "onlyMainContent": extent == Extent::MainContent})
}

fn read(body: &Value) -> Reply<'_> {
    let Some(is_success) = body["success"].as_bool() else { return Reply::Malformed };
    let metadata = &body["data"]["metadata"];
    let status = metadata["statusCode"].as_u64();
    match body["data"]["markdown"].as_str() {
        // Scraping a site's error page counts as a success.
        Some(text) if is_success && status.is_none_or(|status| status < 400) => Reply::Page {
            urls: ["sourceURL", "url"].iter().filter_map(|key| metadata[key].as_str()).collect(),
            title: metadata["title"].as_str().or(metadata["title"][0].as_str()),
            text,
        },
        _ => Reply::Missing { reason: body["error"].as_str().or(metadata["error"].as_str()), status },
    }
}
