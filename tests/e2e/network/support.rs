//! Short ways to set up the `net` guest and to read its reports.

use std::io;

use serde_json::{Value, json};

use super::origin::{Origin, Peer, Request};
use crate::harness::{Outcome, Server, Site};

/// A `[plugins.NAME]` table for the guest.
pub(super) fn plugin(name: &str, lines: &str) -> String {
    format!("[plugins.{name}]\nsource = '${{GUESTS}}/net.wasm'\n{lines}\n")
}

/// A site whose one plugin is `net`.
pub(super) fn site(lines: &str) -> Site {
    site_of(&plugin("net", lines))
}

/// These tests are about grants, so no flow rule holds their requests.
pub(super) fn site_of(config: &str) -> Site {
    Site::new(&format!("flow.mode = 'off'\n{config}"))
}

pub(super) fn granting(origins: &[&Origin]) -> String {
    format!("http = {:?}\n", origins.iter().map(|origin| &origin.url).collect::<Vec<_>>())
}

/// A script that answers every request.
pub(super) fn hello(_: &Request, peer: &mut Peer) -> io::Result<()> {
    peer.reply(200, "", "hello")
}

#[track_caller]
pub(super) fn fetch(server: &Server, url: String) -> Outcome {
    server.call("net_fetch", json!({"url": url}))
}

/// The input of the `raw` tool: `fields`, aimed at `origin` unless they say otherwise.
pub(super) fn raw(origin: &Origin, fields: Value) -> Value {
    let mut request = json!({"tls": origin.url.starts_with("https"), "authority": origin.authority()});
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"request": request})
}

/// A response as it was in the guest's memory.
#[derive(Debug)]
pub(super) struct Seen {
    pub(super) status: u64,
    pub(super) head: String,
    pub(super) body: String,
}

pub(super) trait Report: Sized {
    /// Expects a response.
    fn seen(self) -> Seen;
    /// Expects an error with this code and these words.
    fn fails(self, code: &str, words: &str) -> Self;
    /// The one refusal in the receipt.
    fn refusal(&self) -> &Value;
}

impl Report for Outcome {
    #[track_caller]
    fn seen(self) -> Seen {
        let report: Value = serde_json::from_str(&self.expect("ok").text()).unwrap();
        let text = |key: &str| {
            let pairs = report[key].as_str().unwrap().as_bytes().chunks(2);
            let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap());
            String::from_utf8(bytes.collect()).unwrap()
        };
        Seen { status: report["status"].as_u64().unwrap(), head: text("head"), body: text("body") }
    }

    #[track_caller]
    fn fails(self, code: &str, words: &str) -> Self {
        assert!(self.text().contains(words), "expected {words:?} in {:.3000}", self.0.to_string());
        self.expect(code)
    }

    #[track_caller]
    fn refusal(&self) -> &Value {
        let refusals = self.receipt()["refusals"].as_array().unwrap();
        assert_eq!(refusals.len(), 1, "{refusals:?}");
        &refusals[0]
    }
}
