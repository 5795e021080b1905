//! Lists a document's operations.

use toolcell_bridging::shorten;

use crate::document::Resolved;
use crate::json::Json;

const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];
const MAX_NAME_BYTES: usize = 256;

pub(super) struct Operation<'a> {
    pub(super) name: String,
    /// In upper case.
    pub(super) method: String,
    pub(super) path: &'a str,
    pub(super) object: Json<'a>,
    /// What it shares with the other operations of its path.
    pub(super) path_item: Resolved<'a>,
}

/// Returns the operations, and the paths that cannot be read, each with the reason.
pub(super) fn list(document: Json<'_>) -> (Vec<Operation<'_>>, Vec<(String, String)>) {
    let (mut operations, mut skipped) = (Vec::new(), Vec::new());
    for (path, item) in document.get("paths").entries().filter(|(path, _)| !path.starts_with("x-")) {
        let path_item = match Resolved::new(document, item) {
            Ok(item) => item,
            Err(reason) => {
                skipped.push((shorten(path, MAX_NAME_BYTES), reason));
                continue;
            }
        };
        for method in METHODS {
            let object = path_item.get(method);
            if object.is_object() {
                let (name, method) = (name(object, method, path), method.to_ascii_uppercase());
                operations.push(Operation { name, method, path, object, path_item: path_item.clone() });
            }
        }
    }
    (operations, skipped)
}

fn name(operation: Json<'_>, method: &str, path: &str) -> String {
    let id = Some(operation.get("operationId")).filter(|id| id.raw().len() <= MAX_NAME_BYTES).map(Json::text);
    id.filter(|id| !id.trim().is_empty()).unwrap_or_else(|| {
        let path = shorten(path, MAX_NAME_BYTES).replace('{', "/by_");
        let words = path.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
        [method].into_iter().chain(words).collect::<Vec<_>>().join("_")
    })
}

impl<'a> Operation<'a> {
    /// The URL of its nearest server, with each variable at its default. It may be relative.
    pub(super) fn server(&self, document: Json<'a>) -> String {
        let lists = [self.object.get("servers"), self.path_item.get("servers"), document.get("servers")];
        let servers = lists.into_iter().find(|list| list.items().next().is_some()).unwrap_or_default();
        let mut urls = servers.items().take(16).map(server_url);
        let first = urls.next().filter(|url| !url.is_empty()).unwrap_or("/".into());
        // A document that was converted from Swagger lists each scheme, often with http first.
        let secure = first.replacen("http://", "https://", 1);
        urls.find(|url| *url == secure).unwrap_or(first)
    }
}

fn server_url(server: Json<'_>) -> String {
    let template = shorten(server.get("url").text().trim(), 2048);
    let mut pieces = template.split('{');
    let mut url = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled = piece.split_once('}').and_then(|(name, rest)| {
            let variable = server.get("variables").get(name);
            let value = variable.get("default").present().or(variable.get("enum").items().next())?;
            (value.raw().len() <= 512).then(|| value.text() + rest)
        });
        url += &filled.unwrap_or_else(|| format!("{{{piece}"));
    }
    url
}
