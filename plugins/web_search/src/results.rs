//! Turns what an engine found into what the model reads. No engine is trusted to have kept a limit.

use std::collections::HashSet;

use toolcell_sdk::{Content, Output};
use url::{Position, Url};

use crate::search::{Found, Hit, Search};

/// The output, and how many results are in it.
///
/// Results come with no text beside them, which would keep Anthropic's models from citing them.
pub(crate) fn present(found: Found, search: &Search) -> (Output, u32) {
    let mut seen = HashSet::new();
    let results = found.hits.iter().filter_map(|hit| {
        let url =
            Url::parse(hit.url.as_deref()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let is_wanted = search.domains.admits(&url) && seen.insert(url[..Position::AfterQuery].to_owned());
        is_wanted.then(|| result(hit, &url, search))
    });
    let mut results: Vec<_> = results.take(search.count as usize).collect();
    if let Some(Content::SearchResult { passages, .. }) = results.last_mut() {
        passages.extend(notice(&found));
    }
    match results.len() as u32 {
        0 => (Output::text(nothing_found(&found, search)), 0),
        count => (results.into_iter().fold(Output::new(), Output::with), count),
    }
}

fn result(hit: &Hit, url: &Url, search: &Search) -> Content {
    let title = hit.title.as_deref().map(one_line).filter(|title| !title.is_empty());
    let published = hit.published.as_deref().map(date).filter(|date| !date.is_empty());
    let mut passages = Vec::from_iter(published.map(|date| format!("Published: {date}")));
    if search.wants_highlights {
        passages.extend(fit(&hit.highlights, search.characters as usize));
    }
    if search.wants_text {
        passages.extend(fit(hit.text.as_slice(), search.characters as usize));
    }
    // The source is the URL as it was checked, since another parser could find another host in the original.
    Content::search_result(url.as_str(), title.as_deref().or(url.host_str()).unwrap_or_default(), passages)
}

/// Engines give an ISO 8601 time, or words such as "3 days ago".
fn date(text: &str) -> String {
    let day = text.split_once('T').map(|(day, _)| day).filter(|day| day.len() == 10 && day.contains('-'));
    shorten(&one_line(day.unwrap_or(text)), 40)
}

/// The first passages, in `room` characters together.
fn fit(passages: &[String], mut room: usize) -> Vec<String> {
    let mut kept = Vec::new();
    for passage in passages.iter().map(|passage| passage.trim()).filter(|passage| !passage.is_empty()) {
        if room == 0 {
            break;
        }
        kept.push(shorten(passage, room));
        room -= passage.chars().take(room).count();
    }
    kept
}

/// At most `most` characters, the last of them an ellipsis if any are missing.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars().take(most.saturating_sub(1)).chain(['…']).collect()
}

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn notice(found: &Found) -> Option<String> {
    let notices = shorten(&one_line(&found.notices.join("; ")), 500);
    (!notices.is_empty()).then(|| format!("(The engine notes, about this whole search: {notices})"))
}

fn nothing_found(found: &Found, search: &Search) -> String {
    let mut text = match found.hits.len() {
        0 => "No results.".to_owned(),
        count => {
            format!("No results: the engine found {count}, but none is a web page on an allowed domain.")
        }
    };
    text += &search.domains.describe();
    if let Some(notice) = notice(found) {
        text += &format!(" {notice}");
    }
    text += " Try fewer or different words";
    text + if search.recency.is_some() { ", or leave out `recency`." } else { "." }
}
