//! Picks operations by the settings `operations` and `tags`.

use std::collections::BTreeSet;

use toolcell_bridging::shorten;
use wildmatch::WildMatch;

use super::operations::Operation;
use crate::json::Json;
use crate::server::setting;

const MAX_CHOICES_SHOWN: usize = 60;

/// The operations that either setting names, or all if neither is given.
pub(super) fn pick<'o, 'a>(operations: &'o [Operation<'a>]) -> Result<Vec<&'o Operation<'a>>, String> {
    let (by_name, by_tag) = (setting("operations"), setting("tags"));
    if by_name.is_none() && by_tag.is_none() {
        return Ok(operations.iter().collect());
    }
    let mut picked = BTreeSet::new();
    if let Some(patterns) = by_name {
        let names: Vec<_> = operations.iter().map(|operation| operation.name.clone()).enumerate().collect();
        picked.extend(matching("operations", &patterns, &names)?);
    }
    if let Some(patterns) = by_tag {
        let tags = operations.iter().enumerate().flat_map(|(at, operation)| {
            let tags = operation.object.get("tags").items().take(32).filter(|tag| tag.raw().len() <= 256);
            tags.map(Json::text).map(move |tag| (at, tag))
        });
        picked.extend(matching("tags", &patterns, &tags.collect::<Vec<_>>())?);
    }
    Ok(picked.into_iter().map(|at| &operations[at]).collect())
}

/// The positions of the `labels` that any of the comma-separated `patterns` matches.
fn matching(setting: &str, patterns: &str, labels: &[(usize, String)]) -> Result<Vec<usize>, String> {
    let mut patterns = patterns.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()).peekable();
    if patterns.peek().is_none() {
        return Err(format!("the setting `{setting}` names nothing; list some, or remove it"));
    }
    let folded: Vec<_> = labels.iter().map(|(at, label)| (*at, fold(label))).collect();
    let mut found = Vec::new();
    for pattern in patterns {
        let before = found.len();
        // The exact spelling comes first, so that one id never also picks another that only looks like it.
        for (pattern, labels) in [(pattern, labels), (&fold(pattern), &folded)] {
            let glob = WildMatch::new(pattern);
            if found.len() == before {
                found.extend(labels.iter().filter(|(_, label)| glob.matches(label)).map(|(at, _)| at));
            }
        }
        if found.len() == before {
            return Err(format!(
                "`{pattern}` in the setting `{setting}` matches nothing; {}",
                choices(pattern, labels)
            ));
        }
    }
    Ok(found)
}

/// One spelling for an id and the tool name that the host makes of it, such as `repos/get` and `repos_get`.
fn fold(name: &str) -> String {
    let words = name.split(|it: char| !it.is_alphanumeric() && it != '*').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// Lists the labels, first those that share the most words with `pattern`.
fn choices(pattern: &str, labels: &[(usize, String)]) -> String {
    let pattern = fold(pattern);
    let labels: BTreeSet<_> = labels.iter().map(|(_, label)| label.as_str()).collect();
    let mut labels = Vec::from_iter(labels);
    labels.sort_by_cached_key(|label| {
        let label = fold(label);
        (pattern.split(['_', '*']).filter(|word| !label.contains(word)).count(), label.len())
    });
    let shown: Vec<_> = labels.iter().take(MAX_CHOICES_SHOWN).map(|label| shorten(label, 100)).collect();
    match labels.len() - shown.len() {
        _ if shown.is_empty() => "the document has none".into(),
        0 => format!("the choices are {}", shown.join(", ")),
        more => format!("the choices are {}, and {more} more", shown.join(", ")),
    }
}
