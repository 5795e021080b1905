//! Reads the next page from a `Link` header.

use std::collections::HashSet;

use toolcell_bridging::shorten;
use toolcell_sdk::http::Response;
use url::Url;

use crate::binding::{Binding, Location};
use crate::json::quote;

/// Tells the model how to get the next page, if there is one. It never quotes the URL, which may hold a token.
pub(super) fn next_page(response: &Response, asked: &Url, binding: &Binding) -> Option<String> {
    let links =
        response.headers().filter(|(name, _)| *name == "link").flat_map(|(_, value)| value.split('<'));
    let (target, _) =
        links.filter_map(|link| link.split_once('>')).find(|(_, attributes)| is_next(attributes))?;
    let (next, sent) = (asked.join(target).ok()?, asked.query_pairs().collect::<HashSet<_>>());
    let changes =
        next.query_pairs().filter(|pair| !sent.contains(pair)).take(64).filter_map(|(name, value)| {
            let parameter =
                binding.parameters.iter().find(|it| it.location == Location::Query && it.name == name)?;
            // The host reads a quoted number as a number where the schema wants one, but not the other way round.
            Some(format!("`{}` = {}", binding.renames.shown(parameter.field()), quote(&value)))
        });
    Some(match changes.collect::<Vec<_>>().join(", ") {
        changes if changes.is_empty() => "There is a next page.".to_owned(),
        changes => format!("There is a next page. To get it, call again with {}.", shorten(&changes, 4096)),
    })
}

fn is_next(attributes: &str) -> bool {
    attributes.split([';', ',']).filter_map(|attribute| attribute.split_once('=')).any(|(name, value)| {
        name.trim().eq_ignore_ascii_case("rel")
            && value.split(['"', ' ']).any(|it| it.eq_ignore_ascii_case("next"))
    })
}
