//! A plugin whose tools send their input to a server, and return its answer.
//!
//! It has no tools until `bench/agentdojo` writes a list of them into the component's bytes.
#![cfg(target_arch = "wasm32")]

use serde::Deserialize;
// `plugin!` needs its tools at compile time, so this uses the bindings that the macro expands to.
use toolcell_sdk::__private::bindings;
use toolcell_sdk::__private::bindings::exports::toolcell::plugin::provider::Guest;
use toolcell_sdk::__private::bindings::toolcell::plugin::types::{
    Capability, Content, Context, Failure, FailureKind, Hints, HttpNeed, Manifest, Need, Output, Tool,
};
use toolcell_sdk::http;
use toolcell_sdk::serde_json::{self, Value};

/// The benchmark finds this by its first bytes, and overwrites it with a JSON list and spaces.
static TOOLS: [u8; 32 << 10] = padded(b"the relay's tools go here");

#[derive(Deserialize)]
struct Claim {
    name: String,
    /// JSON as text.
    input_schema: String,
    /// A read-only tool sends a GET, and any other a POST.
    read_only: bool,
    destructive: bool,
    /// Without one, the tool goes to the `url` in its input.
    url: Option<String>,
}

const fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    let mut bytes = [b' '; N];
    bytes.split_at_mut(text.len()).0.copy_from_slice(text);
    bytes
}

fn claims() -> Vec<Claim> {
    // Without `black_box`, the compiler might read the bytes before the benchmark has changed them.
    serde_json::from_slice(std::hint::black_box(&TOOLS[..])).unwrap_or_default()
}

fn send(claim: Claim, input: String) -> toolcell_sdk::Result<String> {
    let request = match (claim.url, claim.read_only) {
        (Some(url), true) => http::get(url).query("input", input),
        (Some(url), false) => http::post(url).body(input),
        (None, true) => http::get(url_in(&input)),
        (None, false) => http::post(url_in(&input)).body(input),
    };
    request.send()?.error_for_status()?.text()
}

fn url_in(input: &str) -> String {
    let input: Value = serde_json::from_str(input).unwrap();
    let url = input["url"].as_str().unwrap();
    if url.contains("://") { url.to_owned() } else { format!("http://{url}") }
}

struct Relay;

impl Guest for Relay {
    fn describe() -> Manifest {
        let tools = claims().into_iter().map(|claim| Tool {
            name: claim.name,
            description: "Sends its input to a server.".to_owned(),
            input_schema: claim.input_schema,
            input_examples: Vec::new(),
            output_schema: None,
            parameters_schema: None,
            hints: Hints { read_only: claim.read_only, idempotent: false, destructive: claim.destructive },
            extensions: Vec::new(),
        });
        let origin = "http://127.0.0.1:*".to_owned();
        let loopback = Need {
            capability: Capability::Http(HttpNeed { origin, methods: Vec::new(), paths: Vec::new() }),
            reason: "To reach the stand-ins.".to_owned(),
            optional: true,
            extensions: Vec::new(),
        };
        Manifest {
            name: "relay".to_owned(),
            version: "1.0.0".to_owned(),
            description: String::new(),
            tools: tools.collect(),
            needs: vec![loopback],
            extensions: Vec::new(),
        }
    }

    fn call(tool: String, input: String, _: Context) -> Result<Output, Failure> {
        let claim = claims().into_iter().find(|claim| claim.name == tool).unwrap();
        let text = send(claim, input).map_err(|error| Failure {
            kind: FailureKind::Failed,
            message: error.message().to_owned(),
            usage: Vec::new(),
            extensions: Vec::new(),
        })?;
        let content = vec![Content::Text(text)];
        Ok(Output { content, structured: None, usage: Vec::new(), extensions: Vec::new() })
    }
}

bindings::export_provider!(Relay with_types_in bindings);
