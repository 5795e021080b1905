//! Parallel's extract API, as `parallel-web` 1.3 calls it.

use toolcell_sdk::serde_json::{Value, json};

use super::service::{Api, Reply};
use crate::parameters::Engine;

pub(super) const API: Api = Api {
    engine: Engine::Parallel,
    address: "https://api.parallel.ai",
    path: "/v1/extract",
    request: |url, _| json!({"urls": [url], "advanced_settings": {"full_content": true}}),
    read,
    error_message: "/error/message",
};

fn read(body: &Value) -> Reply<'_> {
    if !body["results"].is_array() {
        return Reply::Malformed;
    }
    let (result, error) = (&body["results"][0], &body["errors"][0]);
    match (result["url"].as_str(), result["full_content"].as_str()) {
        (Some(url), Some(text)) => Reply::Page { urls: vec![url], title: result["title"].as_str(), text },
        _ => Reply::Missing {
            reason: error["error_type"].as_str(),
            status: error["http_status_code"].as_u64(),
        },
    }
}
