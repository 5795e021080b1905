//! A client of each API with a model of each API, against stand-ins that check every field.

mod codex;
mod conversations;
mod models;
mod stand_ins;

use serde_json::{Value, json};

use super::{Api, Client};

/// One grey pixel.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

/// Tells the clients of [`Client::pairs`] apart in keys, plans and messages.
fn name(client: &Client) -> String {
    format!("{}-{}", client.name(), client.settings["model"].as_str().unwrap())
}

pub(super) fn asking_to_think(client: Client) -> Client {
    match client.api {
        Api::Anthropic => client
            .with("thinking", json!({"type": "adaptive"}))
            .with("output_config", json!({"effort": "high"})),
        Api::Chat => client.with("reasoning_effort", json!("high")),
        Api::Responses => client.with("reasoning", json!({"effort": "high", "summary": "auto"})),
    }
}

fn recite() -> Value {
    json!([{"think": true, "recite": true}])
}
