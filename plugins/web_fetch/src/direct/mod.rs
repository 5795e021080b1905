//! Fetches a page from its own server.

mod body;
mod charset;
mod media;

use toolcell_sdk::http::{self, Response};
use toolcell_sdk::{Error, Result};
use url::Url;

use self::media::{Format, MediaType};
use crate::USER_AGENT;
use crate::document::{Document, one_line};
use crate::html::{self, Extent};
use crate::scope::Scope;

const MAX_REDIRECTS: usize = 10;
const ACCEPT: &str = "text/markdown, text/html;q=0.9, application/xhtml+xml;q=0.9, text/*;q=0.8, */*;q=0.5";

enum Answer {
    Document(Document),
    Redirect(String),
}

pub(crate) fn fetch(mut url: Url, scope: &Scope, extent: Extent) -> Result<Document> {
    for _ in 0..=MAX_REDIRECTS {
        match ask(&url, extent)? {
            Answer::Document(document) => return Ok(document),
            Answer::Redirect(location) => url = scope.follow(&url, &location)?,
        }
    }
    Err(Error::new(format!(
        "The URL redirects more than {MAX_REDIRECTS} times. It may need cookies. Use another source."
    )))
}

fn ask(url: &Url, extent: Extent) -> Result<Answer> {
    let response = http::get(url)
        .header("user-agent", USER_AGENT)
        .header("accept", ACCEPT)
        .header("accept-encoding", "gzip, deflate, br")
        .redirects(0)
        .send()?;
    match (response.status(), response.header("location")) {
        (200..=299, _) => read(url, response, extent),
        (301 | 302 | 303 | 307 | 308, Some(location)) => Ok(Answer::Redirect(location.into())),
        (status, _) => Err(refusal(status, response.header("retry-after"))),
    }
}

fn read(url: &Url, response: Response, extent: Extent) -> Result<Answer> {
    let media = MediaType::accept(response.header("content-type"))?;
    let body::Body { bytes, is_cut } = body::read(response)?;
    let format = media.format(&bytes)?;
    let text = charset::decode(bytes, media.charset, format);
    let mut document = Document { url: url.clone(), title: String::new(), text, is_cut, notes: Vec::new() };
    if format == Format::Html {
        let page = html::convert(document.text, url, extent);
        if let Some(location) = page.moved_to {
            return Ok(Answer::Redirect(location.into()));
        }
        let html::Page { title, markdown, notes, .. } = page;
        document = Document { title, text: markdown, is_cut: is_cut || page.is_cut, notes, ..document };
    }
    Ok(Answer::Document(document))
}

/// The error for a status from the page's own server, whether this plugin or an engine asked it.
pub(crate) fn refusal(status: u16, retry_after: Option<&str>) -> Error {
    let advice = match status {
        401 | 402 | 403 | 407 | 451 => "It needs a sign-in or refuses automated readers. Use another source.",
        404 | 410 => "There is no such page. Check the URL, or search for the page.",
        408 | 429 | 500..600 => &format!("Try again {}, or use another source.", when(retry_after)),
        _ => "Check the URL, or use another source.",
    };
    Error::new(format!("The site answered with status {status}. {advice}"))
}

/// A `retry-after` value, which is seconds or a date, in words.
pub(crate) fn when(retry_after: Option<&str>) -> String {
    let value = retry_after.unwrap_or_default().trim();
    match value.parse::<f64>() {
        Ok(seconds @ 0.0..1e9) => format!("in {} s", seconds.ceil() as u32),
        _ if value.ends_with(" GMT") => format!("after {}", one_line(value, 40)),
        _ => "later".into(),
    }
}
