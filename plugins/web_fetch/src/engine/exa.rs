//! Exa's contents API, as `exa-py` 2.30 calls it.

use toolcell_sdk::serde_json::{Value, json};

use super::service::{Api, Reply};
use crate::parameters::Engine;

pub(super) const API: Api = Api {
    engine: Engine::Exa,
    address: "https://api.exa.ai",
    path: "/contents",
    request: |url, _| json!({"urls": [url], "text": true}),
    read,
    error_message: "/error",
};

fn read(body: &Value) -> Reply<'_> {
    if !body["results"].is_array() {
        return Reply::Malformed;
    }
    let (result, error) = (&body["results"][0], &body["statuses"][0]["error"]);
    match (result["url"].as_str(), result["text"].as_str()) {
        (Some(url), Some(text)) => Reply::Page { urls: vec![url], title: result["title"].as_str(), text },
        _ => Reply::Missing { reason: error["tag"].as_str(), status: error["httpStatusCode"].as_u64() },
    }
}
