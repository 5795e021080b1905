//! The `paths` of a rule. In a pattern, `*` matches anything, and `{name}` matches within one segment.

use std::collections::HashMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use crate::origins::{hides_separator, normalise_path};

pub(super) const MAX_PATTERN_BYTES: usize = 256;
/// Takes a placeholder's place while the rest of its pattern is normalised.
const MARKER: (&str, &str) = ("\u{E000}", "%EE%80%80");

/// A list of patterns. They are indexed by segment, so a request costs the same among thousands as among a few.
#[derive(Clone, Default)]
pub(crate) struct Paths(Arc<(Vec<String>, Branch)>);

/// What may follow the segments that lead here. Each number is a pattern's place in the list.
#[derive(Default)]
struct Branch {
    ends: Vec<usize>,
    literal: HashMap<String, Branch>,
    with_placeholders: HashMap<String, (WildMatch, Branch)>,
    /// The rest of each pattern whose next segment has a `*`.
    globs: Vec<(WildMatch, usize)>,
}

impl Branch {
    fn add(&mut self, rest: Option<&str>, pattern: usize) {
        let Some(rest) = rest else { return self.ends.push(pattern) };
        let (segment, after) = first_segment(rest);
        if segment.contains('*') {
            self.globs.push((WildMatch::new(rest), pattern));
        } else if segment.contains('{') {
            let glob = replace_placeholders(segment, |_| "?*");
            let new = |glob: &String| (WildMatch::new(glob), Self::default());
            self.with_placeholders.entry(glob).or_insert_with_key(new).1.add(after, pattern);
        } else {
            self.literal.entry(segment.to_owned()).or_default().add(after, pattern);
        }
    }

    fn find(&self, rest: Option<&str>, found: &mut Vec<usize>) {
        let Some(rest) = rest else { return found.extend(&self.ends) };
        found.extend(self.globs.iter().filter(|(glob, _)| glob.matches(rest)).map(|(_, pattern)| pattern));
        let (segment, after) = first_segment(rest);
        self.literal.get(segment).inspect(|branch| branch.find(after, found));
        // Some servers route by the decoded path, in which `a%2Fb` is two segments.
        if !self.with_placeholders.is_empty() && !segment.contains('*') && !hides_separator(segment) {
            let fitting = self.with_placeholders.values().filter(|(glob, _)| glob.matches(segment));
            fitting.for_each(|(_, branch)| branch.find(after, found));
        }
    }
}

impl Paths {
    /// Each of `patterns` is from [`parse_pattern`].
    pub(super) fn new(patterns: Vec<String>) -> Self {
        let mut root = Branch::default();
        patterns.iter().enumerate().for_each(|(at, pattern)| root.add(Some(pattern), at));
        Self(Arc::new((patterns, root)))
    }

    fn matching(&self, path: &str) -> Vec<usize> {
        let mut found = Vec::new();
        self.0.1.find(Some(path), &mut found);
        found
    }

    pub(super) fn has(&self, path: &str) -> bool {
        let found = self.matching(path);
        if !path.contains(';') {
            return !found.is_empty();
        }
        // Some servers drop what follows a `;` in each segment, so `*.json` must not allow `secret;.json`.
        let bare = path.split('/').filter_map(|part| part.split(';').next()).collect::<Vec<_>>().join("/");
        let found_bare = self.matching(&bare);
        found.iter().any(|at| self[*at].contains(';') || found_bare.contains(at))
    }

    /// Whether it has every path that `pattern` matches.
    pub(super) fn covers(&self, pattern: &str) -> bool {
        self.has(&replace_placeholders(pattern, |_| "{}"))
    }

    /// The patterns, with `*` for each placeholder.
    pub(crate) fn as_globs(&self) -> impl Iterator<Item = String> {
        self.iter().map(|pattern| replace_placeholders(pattern, |_| "*"))
    }
}

impl std::ops::Deref for Paths {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0.0
    }
}

impl PartialEq for Paths {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Paths {}

impl std::fmt::Debug for Paths {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (**self).fmt(f)
    }
}

/// Gives `text` one spelling. Braces stay only around a placeholder's name.
pub(super) fn parse_pattern(text: &str) -> Result<String, String> {
    let mut placeholders = Vec::new();
    let marked = replace_placeholders(text, |placeholder| {
        placeholders.push(placeholder);
        MARKER.0
    });
    let (marked, mut placeholders) = (normalise_path(&marked), placeholders.into_iter());
    let mut pieces = marked.split(MARKER.1);
    let first = pieces.next().unwrap_or_default().to_owned();
    let normal = pieces.fold(first, |start, piece| start + placeholders.next().unwrap_or(MARKER.1) + piece);
    if !text.starts_with('/') || text.contains(['?', '#']) || normal.len() > MAX_PATTERN_BYTES {
        return Err("expected a path such as \"/v1/*\", of at most 256 bytes and with no query".into());
    }
    let first_glob = normal.find('*').and_then(|star| normal[..star].rfind('/'));
    if first_glob.is_some_and(|start| normal[start..].contains('{')) {
        return Err("a `{name}` must be in a segment before the first `*`; write `%7B` for a brace".into());
    }
    Ok(normal)
}

fn first_segment(path: &str) -> (&str, Option<&str>) {
    path.split_once('/').map_or((path, None), |(segment, rest)| (segment, Some(rest)))
}

fn replace_placeholders<'a>(text: &'a str, mut by: impl FnMut(&'a str) -> &'static str) -> String {
    let (mut replaced, mut rest) = (String::new(), text);
    while let Some(open) = rest.find('{') {
        let is_of_name = |byte: &u8| byte.is_ascii_graphic() && !b"/{}*;".contains(byte);
        let close = open + 1 + rest.bytes().skip(open + 1).take_while(is_of_name).count();
        let taken = if close > open + 1 && rest[close..].starts_with('}') {
            replaced.extend([&rest[..open], by(&rest[open..=close])]);
            close + 1
        } else {
            replaced.push_str(&rest[..close]);
            close
        };
        rest = &rest[taken..];
    }
    replaced + rest
}
