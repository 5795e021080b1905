//! One entry of a case's `http`: a request to expect, and its response.

use std::path::Path;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use serde_json::Value;
use toolcell_policy::{Node, Table, Target};
use toolcell_sandbox::tape::{HTTP_ERRORS, NO_REPLY};
use url::{Position, Url};

use super::diff;
use super::values::{self, Read, several};

const KEYS: [&str; 10] = [
    "method",
    "url",
    "request_headers",
    "request_json",
    "request_body",
    "status",
    "headers",
    "body",
    "json",
    "error",
];

#[derive(Clone)]
pub(crate) struct Mock {
    /// The file and line where the mock is written.
    pub(crate) place: String,
    pub(crate) target: Target,
    request_headers: HeaderMap,
    request_body: Option<MockBody>,
    /// None if the request fails before any response.
    pub(crate) response: Option<Response<Vec<u8>>>,
    /// How the request fails, or with a response how its body ends.
    pub(crate) error: Option<&'static str>,
}

#[derive(Clone)]
enum MockBody {
    Bytes(Vec<u8>),
    Json(Value),
}

impl Mock {
    pub(crate) fn read(node: &Node<'_>, folder: &Path) -> Read<Self> {
        let table = node.table(&KEYS)?;
        let written = table.required("url", "\"https://api.example.com/v1/items\"")?;
        let expected = "expected a whole URL, such as \"https://api.example.com/v1/items\"";
        let url =
            Url::parse(written.written()?).map_err(|error| written.error(format!("{expected}: {error}")))?;
        let method = table.optional("method", values::text)?.unwrap_or_else(|| "GET".to_owned());
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = Target::new(&method, url.scheme(), url.authority(), path);

        let mut headers = table.optional("headers", |node| read_headers(node, folder))?.unwrap_or_default();
        let body = match MockBody::read(&table, "body", "json", folder)? {
            Some(MockBody::Json(value)) => {
                headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
                value.to_string().into_bytes()
            }
            Some(MockBody::Bytes(bytes)) => bytes,
            None => Vec::new(),
        };
        // An empty list says that there is no such header.
        let written_headers = table.optional("headers", Node::entries)?.unwrap_or_default();
        if !written_headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(CONTENT_LENGTH.as_str())) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let errors = Vec::from_iter(HTTP_ERRORS.iter().map(|(name, _)| *name).chain([NO_REPLY]));
        let error = table.optional("error", |node| values::one_of(node, &errors))?;
        let has_response = error.is_none()
            || ["status", "headers", "body", "json"].iter().any(|key| table.get(key).is_some());
        let status = |node: &Node<'_>| {
            StatusCode::from_u16(node.integer(200, 999)? as u16).map_err(|error| node.error(error))
        };
        let mut response = Response::new(body);
        *response.status_mut() = table.optional("status", status)?.unwrap_or(StatusCode::OK);
        *response.headers_mut() = headers;
        Ok(Self {
            place: written.place(),
            target: target.map_err(|error| node.error(error))?,
            request_headers: table
                .optional("request_headers", |node| read_headers(node, folder))?
                .unwrap_or_default(),
            request_body: MockBody::read(&table, "request_body", "request_json", folder)?,
            response: has_response.then_some(response),
            error,
        })
    }

    /// Says how a request differs from the expected one. Gives None if it matches.
    pub(crate) fn mismatch(&self, target: &Target, headers: &HeaderMap, body: &[u8]) -> Option<String> {
        let has_query = self.target.query().is_none() || query(&self.target) == query(target);
        if self.target.method() != target.method() || self.target.url() != target.url() || !has_query {
            let difference = diff::lines(&shown(&self.target), &shown(target));
            return Some(format!("it is for another request\n{difference}"));
        }
        for name in self.request_headers.keys() {
            let (expected, sent) = (header(&self.request_headers, name), header(headers, name));
            if expected != sent {
                return Some(format!("the header `{name}` differs\n{}", diff::lines(&expected, &sent)));
            }
        }
        let difference = match self.request_body.as_ref()? {
            MockBody::Bytes(expected) => diff::of_bytes(expected, body),
            MockBody::Json(expected) => match toolcell_wire::parse_json(body) {
                Ok(sent) => diff::of_json(expected, &sent),
                Err(_) => diff::of_bytes(expected.to_string().as_bytes(), body),
            },
        };
        difference.map(|difference| format!("the body differs\n{difference}"))
    }
}

impl MockBody {
    fn read(table: &Table<'_>, bytes: &str, json: &str, folder: &Path) -> Read<Option<Self>> {
        match (table.get(bytes), table.get(json)) {
            (Some(_), Some(node)) => Err(node.error(format!("give `{bytes}` or `{json}`, not both"))),
            (Some(node), None) => Ok(Some(Self::Bytes(values::bytes(node, folder)?))),
            (None, node) => Ok(node.map(values::json).transpose()?.map(Self::Json)),
        }
    }
}

/// Formats a target with its query. A receipt leaves the query out, but a test case holds no secret.
pub(crate) fn shown(target: &Target) -> String {
    format!("{target}{}", target.query().map(|query| format!("?{query}")).unwrap_or_default())
}

/// The query's pairs, decoded and sorted by name.
fn query(target: &Target) -> Vec<(String, String)> {
    let pairs = url::form_urlencoded::parse(target.query().unwrap_or_default().as_bytes());
    let mut pairs: Vec<_> = pairs.into_owned().collect();
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs
}

fn header(headers: &HeaderMap, name: &HeaderName) -> String {
    let line = |value: &HeaderValue| format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
    headers.get_all(name).iter().map(line).collect()
}

fn read_headers(node: &Node<'_>, folder: &Path) -> Read<HeaderMap> {
    let value = |node: &Node<'_>| {
        HeaderValue::from_bytes(&values::bytes(node, folder)?)
            .map_err(|_| node.error("a header's value is one line, with no control characters"))
    };
    let mut headers = HeaderMap::new();
    for (name, node) in node.entries()? {
        let name: HeaderName =
            name.parse().map_err(|_| node.error("expected a header's name, such as content-type"))?;
        for value in several(&node, value)? {
            headers.try_append(&name, value).map_err(|_| node.error("there are too many headers"))?;
        }
    }
    Ok(headers)
}
