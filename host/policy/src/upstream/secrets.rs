//! An upstream's `headers` and `query`, and the texts in them that must stay secret.

use std::cmp::Reverse;

use http::{HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;

use super::address::{BaseUrl, IN_QUERY};
use crate::credentials::Template;
use crate::reader::{Node, References, Result};

/// A shorter value in a query is taken for a setting.
const SHORTEST_QUERY_SECRET: usize = 16;
const MAX_HEADERS: usize = 64;

/// The host decompresses nothing, so it owns `accept-encoding`. It knows its own requests by `via`.
const RESERVED_HEADERS: [&str; 13] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
];

/// Names whose values are never secret. Masking them would garble the errors and replies that mention them.
const PUBLIC: [&str; 9] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "api-version",
    "content-type",
    "http-referer",
    "openai-beta",
    "user-agent",
    "x-title",
];

/// Collects the secrets of one upstream while its table is read.
pub(super) struct Secrets {
    texts: Vec<String>,
    may_travel: bool,
}

impl Secrets {
    pub(super) fn new(base_url: &BaseUrl, api_key: Option<&Template>) -> Self {
        let texts = api_key.into_iter().flat_map(|key| key.fixed().into_iter().chain(key.held()));
        Self { texts: texts.map(str::to_owned).collect(), may_travel: base_url.may_carry_secrets }
    }

    pub(super) fn read_headers(&mut self, node: &Node<'_>) -> Result<Vec<(HeaderName, Template)>> {
        let (mut headers, entries) = (Vec::new(), node.entries()?);
        if entries.len() > MAX_HEADERS {
            return Err(node.error(format!("has more than {MAX_HEADERS} headers; remove some")));
        }
        for (name, node) in entries {
            let name = HeaderName::try_from(name).map_err(|_| {
                node.error("is not a header's name; write one such as \"api-key\", with no colon")
            })?;
            if RESERVED_HEADERS.contains(&name.as_str()) {
                return Err(node.error("the host sets this header itself, for each connection; remove it"));
            }
            let value = Template::read(&node)?;
            let text = value.sample();
            let is_filled = !text.is_empty() && !text.eq_ignore_ascii_case("bearer");
            if !is_filled || !text.is_ascii() || HeaderValue::from_str(&text).is_err() {
                return Err(node.error(
                    "a header's value is one line of ASCII, and not empty; check any variable in it",
                ));
            }
            self.keep(name.as_str(), &value, &node)?;
            if headers.iter().any(|(earlier, _)| *earlier == name) {
                return Err(
                    node.error("is given twice, since case does not count in a header's name; keep one")
                );
            }
            headers.push((name, value));
        }
        Ok(headers)
    }

    pub(super) fn read_query(&mut self, node: &Node<'_>) -> Result<Vec<(String, String)>> {
        let read = |(key, node): (&str, Node<'_>)| {
            if key.is_empty() {
                return Err(node.error("a key of the query is not empty; name it, as in \"api-version\""));
            }
            let value = node.expand(References::Files)?.text.trim().to_owned();
            if value.len() >= SHORTEST_QUERY_SECRET || node.written()?.contains("${file:") {
                self.keep(key, &Template::read(&node)?, &node)?;
            }
            Ok((key.to_owned(), value))
        };
        node.entries()?.into_iter().map(read).collect()
    }

    /// Keeps `value` and the parts of it that an upstream may quote alone, each as a URL or JSON would write it too.
    fn keep(&mut self, name: &str, value: &Template, node: &Node<'_>) -> Result<()> {
        if value.fixed().is_some() && PUBLIC.iter().any(|public| public.eq_ignore_ascii_case(name)) {
            return Ok(());
        }
        if !self.may_travel {
            return Err(node
                .error("may be a secret, which travels only over https, or to loopback; change `base_url`"));
        }
        let has_scheme = |word: &str| name.ends_with("authorization") || word.eq_ignore_ascii_case("bearer");
        let token = value.fixed().and_then(|text| text.split_once(' '));
        let token = token.filter(|(word, _)| has_scheme(word)).map(|(_, token)| token);
        for text in value.fixed().into_iter().chain(token).chain(value.held()) {
            let (text, json) = (text.trim(), serde_json::Value::from(text.trim()).to_string());
            let in_url = utf8_percent_encode(text, IN_QUERY).to_string();
            self.texts.extend([text.to_owned(), json[1..json.len() - 1].to_owned(), in_url]);
        }
        Ok(())
    }

    /// The longest first, so that masking a part never leaves the rest of a whole.
    pub(super) fn into_texts(mut self) -> Vec<String> {
        self.texts.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        self.texts.dedup();
        self.texts
    }
}
