//! Gets the document as JSON text, and follows its references.

mod yaml;

use toolcell_bridging::shorten;
use toolcell_sdk::discovery::Request;
use toolcell_sdk::{Error, Result};
use url::Url;

use crate::json::{Json, Tree};
use crate::server::url_setting;
use crate::transport::{Outgoing, read_body};

const MAX_BYTES: usize = 48 << 20;
const MAX_REFERENCES: usize = 16;

/// Returns the document as JSON, and the URLs that were asked for it.
pub(crate) fn load(mut request: Request) -> Result<(String, Vec<Url>)> {
    let (bytes, urls) = match request.take_file("document") {
        Some(bytes) => (bytes, Vec::new()),
        None => fetch()?,
    };
    let text = decode(bytes).ok_or("the document is not text in UTF-8 or UTF-16; save it as UTF-8")?;
    match text.trim_start().chars().next() {
        Some('{') => Ok((text, urls)),
        Some('<') => {
            Err("the document is a web page or XML; give the JSON or YAML, often /openapi.json".into())
        }
        _ => {
            Ok((yaml::to_json(&text).map_err(|why| format!("the document is not valid YAML: {why}"))?, urls))
        }
    }
}

fn fetch() -> Result<(Vec<u8>, Vec<Url>)> {
    let url = url_setting("document")?.ok_or("set `document` to the URL or path of an OpenAPI document")?;
    let accept = "application/json, application/yaml;q=0.9, */*;q=0.8";
    let (mut response, urls) =
        Outgoing { method: "GET", url, accept, headers: vec![], body: vec![] }.send()?;
    let fix = match response.status() {
        200..=299 => None,
        401 | 403 => {
            Some("give it a secret with `--secret ORIGIN=VARIABLE`, or save it to a file and give the path")
        }
        _ => Some("check the setting `document`"),
    };
    if let Some(fix) = fix {
        return Err(Error::new(format!(
            "the document's server answered with status {}; {fix}",
            response.status()
        )));
    }
    let (bytes, is_whole) = read_body(&mut response, MAX_BYTES)?;
    if !is_whole {
        return Err("the document is over 48 MiB; give one with only the operations that you need".into());
    }
    Ok((bytes, urls))
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    (!is_malformed).then(|| text.into_owned())
}

pub(crate) fn parse(text: &str) -> Result<Tree<'_>, String> {
    Tree::parse(text).map_err(|error| format!("the document is not valid JSON: {error}"))
}

pub(crate) fn check_version(document: Json<'_>) -> Result<(), String> {
    match document.get("openapi").text() {
        version if version == "3" || version.starts_with("3.") => Ok(()),
        _ if document.get("swagger").present().is_some() => {
            Err("the document is Swagger 2.0; convert it to \
             OpenAPI 3, as with `npx swagger2openapi swagger.json -o openapi.json`, and give that file"
                .into())
        }
        _ => Err("the document has no `openapi: 3.x`; give an OpenAPI 3.0 or 3.1 document".into()),
    }
}

/// An object together with those that its `$ref` leads to. The nearest that has a field gives it.
#[derive(Clone)]
pub(crate) struct Resolved<'a>(Vec<Json<'a>>);

impl<'a> Resolved<'a> {
    pub(crate) fn new(document: Json<'a>, mut object: Json<'a>) -> Result<Self, String> {
        let mut chain = vec![object];
        while let Some(reference) = object.get("$ref").present().map(Json::text) {
            if chain.len() > MAX_REFERENCES {
                return Err(format!("its `$ref` to `{}` loops", shorten(&reference, 200)));
            }
            object = document.follow(&reference).ok_or_else(|| unresolved(&reference))?;
            chain.push(object);
        }
        Ok(Self(chain))
    }

    pub(crate) fn get(&self, name: &str) -> Json<'a> {
        self.0.iter().find_map(|object| object.get(name).present()).unwrap_or_default()
    }
}

/// Says why a reference cannot be followed.
pub(crate) fn unresolved(reference: &str) -> String {
    let problem = if reference.starts_with('#') {
        "points at nothing in the document"
    } else {
        "is in another file; bundle the document into one"
    };
    format!("its `$ref` to `{}` {problem}", shorten(reference, 200))
}
