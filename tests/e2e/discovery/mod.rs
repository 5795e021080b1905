//! Tools that a plugin finds at load, and how they are pinned.

mod adding;
mod loading;
mod pinning;
mod stopping;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::Site;
use crate::network::origin::Origin;

/// An origin that answers every request with a document that a test can change. Null makes it fail.
struct Published {
    origin: Origin,
    document: Arc<Mutex<Value>>,
}

impl Published {
    fn new(document: Value) -> Self {
        let document = Arc::new(Mutex::new(document));
        let served = Arc::clone(&document);
        let origin = Origin::plain(move |_, peer| match served.lock().unwrap().clone() {
            Value::Null => peer.reply(503, "", ""),
            document => peer.reply(200, "content-type: application/json\r\n", &document.to_string()),
        });
        Self { origin, document }
    }

    fn set(&self, document: Value) {
        *self.document.lock().unwrap() = document;
    }
}

/// A site where the guest `finder` is the plugin `f`, with these further lines.
fn finder(lines: &str) -> Site {
    Site::new(&format!("[plugins.f]\nsource = '${{GUESTS}}/finder.wasm'\n{lines}\n"))
}

/// An OpenAPI document with a GET and a DELETE of one note.
fn notes(description: &str) -> Value {
    let id = json!([{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}]);
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Notes", "version": "1"},
        "paths": {"/notes/{id}": {
            "get": {"operationId": "read", "description": description, "parameters": id},
            "delete": {"operationId": "erase", "description": "Erases a note.", "parameters": id},
        }},
    })
}

fn secured(mut document: Value, scheme: Value) -> Value {
    (document["components"], document["security"]) =
        (json!({"securitySchemes": {"a": scheme}}), json!([{"a": []}]));
    document
}

/// The name and the description of each tool that a new process would serve.
#[track_caller]
fn served(site: &Site) -> Vec<(String, String)> {
    let tools: Value = serde_json::from_str(&site.run(&["tools", "--json"]).expect(0).stdout).unwrap();
    described(&tools)
}

fn described(tools: &Value) -> Vec<(String, String)> {
    let text = |tool: &Value, key: &str| tool[key].as_str().unwrap_or_default().to_owned();
    tools.as_array().unwrap().iter().map(|tool| (text(tool, "name"), text(tool, "description"))).collect()
}

#[track_caller]
fn description_of(tools: &[(String, String)], name: &str) -> String {
    tools.iter().find(|tool| tool.0 == name).unwrap_or_else(|| panic!("no {name} in {tools:?}")).1.clone()
}
