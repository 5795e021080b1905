//! An engine on loopback. It answers 400 to a request of the wrong shape, and 401 without its key.
//!
//! The query `nothing` finds nothing, and `busy` gets a 429. Any other finds 15 pages, on `a.test`,
//! `ads.a.test` and `b.test` in turn, whatever the count and the domain lists say.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::shapes::Engine;
use crate::network::origin::{Origin, Request};

pub(super) const KEY: &str = "search-key-0123456789";

pub(super) struct StandIn {
    engine: Engine,
    pub(super) origin: Origin,
    accepted: Arc<Mutex<Vec<Value>>>,
}

impl StandIn {
    pub(super) fn start(engine: Engine) -> Self {
        let accepted = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&accepted);
        let origin = Origin::plain(move |request, peer| {
            let (status, reply) = match accept(engine, request, &peer.body()?) {
                Ok(fields) => {
                    let query = fields.pointer(engine.query_pointer()).unwrap().as_str().unwrap().to_owned();
                    record.lock().unwrap().push(fields);
                    answer(engine, &query)
                }
                Err((status, message)) => (status, engine.error(&message)),
            };
            let retry = if status == 429 { "retry-after: 17\r\n" } else { "" };
            peer.answer(status, &format!("content-type: application/json\r\n{retry}"), &reply.to_string())
        });
        Self { engine, origin, accepted }
    }

    /// The fields of the last request that it accepted.
    pub(super) fn last(&self) -> Value {
        self.accepted.lock().unwrap().last().unwrap().clone()
    }
}

/// The plugin's table, with these engines in order and `key` for each.
pub(super) fn config(stand_ins: &[StandIn], key: &str) -> String {
    let each = |write: &dyn Fn(Engine, &str) -> String| {
        stand_ins.iter().map(|it| write(it.engine, &it.origin.url)).collect::<Vec<_>>().join(", ")
    };
    let engines = each(&|engine, _| engine.name());
    let urls = each(&|engine, url| format!("{}_url = '{url}'", engine.name()));
    let origins = each(&|_, url| format!("'{url}'"));
    let secrets = each(&|engine, url| {
        let (header, scheme) = engine.credential();
        format!("{{ origin = '{url}', header = '{header}', value = '{scheme}{key}' }}")
    });
    format!(
        "[plugins.web_search]\nsource = 'builtin:web_search'\nconfig = {{ engines = '{engines}', {urls} }}\n\
         http = [{origins}]\nsecrets = [{secrets}]\n"
    )
}

fn accept(engine: Engine, request: &Request, body: &[u8]) -> Result<Value, (u16, String)> {
    if (request.method(), request.path()) != engine.route() {
        return Err((404, "No such route".into()));
    }
    let (header, scheme) = engine.credential();
    if request.header(header) != [format!("{scheme}{KEY}")] {
        return Err((401, format!("Invalid key: {}", request.header(header).concat())));
    }
    let fields = match request.method() {
        "GET" => query_fields(request.target()),
        _ if request.header("content-type") != ["application/json"] => return Err((415, "Not JSON".into())),
        _ => serde_json::from_slice(body).map_err(|error| (400, error.to_string()))?,
    };
    jsonschema::validate(&engine.request_schema(), &fields).map_err(|error| (400, error.to_string()))?;
    Ok(fields)
}

fn query_fields(target: &str) -> Value {
    let decode = |value: &str| {
        let value = value.replace('+', " ");
        let mut parts = value.split('%');
        let mut bytes = parts.next().unwrap().as_bytes().to_vec();
        for (hex, rest) in parts.map(|part| part.split_at(2)) {
            bytes.push(u8::from_str_radix(hex, 16).unwrap());
            bytes.extend(rest.bytes());
        }
        String::from_utf8(bytes).unwrap()
    };
    let pairs =
        target.split_once('?').unwrap_or_default().1.split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name, decode(value))).collect()
}

fn answer(engine: Engine, query: &str) -> (u16, Value) {
    let page = |n: usize| {
        let host = ["a.test", "ads.a.test", "b.test"][n % 3];
        [format!("https://{host}/{n}"), format!("Page {n}"), format!("About {query}.")]
    };
    match query {
        "busy" => (429, engine.error("Slow down")),
        "nothing" => (200, engine.reply(query, &[])),
        _ => (200, engine.reply(query, &(0..15).map(page).collect::<Vec<_>>())),
    }
}
