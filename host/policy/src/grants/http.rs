//! Which requests an entry of `http`, or a plugin's declaration, allows.

use std::fmt;

use super::Labels;
use super::paths::{MAX_PATTERN_BYTES, Paths, parse_pattern};
use crate::origins::{OriginPattern, Reach, Target, parse_method};
use crate::reader::{Node, Result, array, quote, quote_verbatim};

/// A line for the operator to paste leaves out a longer list, since each refusal carries such a line.
const MAX_PATHS_IN_A_FIX: usize = 64;
const MAX_PATHS_ON_A_LINE: usize = 4;

/// A set of requests. An empty list of methods or paths means any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpRule {
    pub(crate) origin: OriginPattern,
    pub(crate) methods: Vec<String>,
    pub(crate) paths: Paths,
}

impl HttpRule {
    /// Reads a plugin's declaration. The error says what is expected.
    pub fn new(origin: &str, methods: &[String], paths: &[String]) -> Result<Self, String> {
        Ok(Self {
            origin: OriginPattern::parse(origin)?,
            methods: methods.iter().map(|method| method_rule(method)).collect::<Result<_, _>>()?,
            paths: Paths::new(paths.iter().map(|path| parse_pattern(path)).collect::<Result<_, _>>()?),
        })
    }

    /// The narrowest rule for `target`, or with `whole_origin` the simplest.
    pub fn for_target(target: &Target, whole_origin: bool) -> Self {
        let origin = target.origin.clone().into();
        if whole_origin {
            return Self { origin, methods: Vec::new(), paths: Paths::default() };
        }
        let methods = vec![target.method.clone()];
        // No list of paths allows an ambiguous path, so the rule must have none.
        if target.has_ambiguous_path() {
            return Self { origin, methods, paths: Paths::default() };
        }
        let mut path = matchable(&target.path);
        if path.len() > MAX_PATTERN_BYTES {
            // Cut before any escape that the limit would split.
            let cut = MAX_PATTERN_BYTES - 1;
            path.truncate(path[cut - 2..cut].find('%').map_or(cut, |at| cut - 2 + at));
            path.truncate(path.trim_end_matches('.').len());
            path.push('*');
        }
        Self { origin, methods, paths: Paths::new(vec![path]) }
    }

    /// Whether it covers a request to `target`.
    pub fn allows(&self, target: &Target) -> bool {
        self.origin.matches(&target.origin)
            && (self.methods.is_empty() || self.methods.contains(&target.method))
            && (self.paths.is_empty()
                || (self.paths.has(&matchable(&target.path)) && !target.has_ambiguous_path()))
    }

    /// Writes the rule as an entry of `http`.
    pub(crate) fn to_toml(&self, private: bool) -> String {
        HttpGrant { private, ..HttpGrant::of(self.clone()) }.to_toml()
    }

    /// The same methods at the same origin, on any path.
    #[must_use]
    pub fn on_any_path(&self) -> Self {
        Self { paths: Paths::default(), ..self.clone() }
    }

    /// Whether its one host is `localhost` or an address that is not public.
    pub fn names_private_host(&self) -> bool {
        self.origin.names_private_host()
    }

    /// Its origin, or the pattern of its origins.
    pub fn origin(&self) -> String {
        self.origin.to_string()
    }

    /// The part of it that no entry of `http` covers, if there is any.
    pub(crate) fn beyond(&self, http: &[HttpGrant]) -> Option<Self> {
        let with = |paths: Vec<String>| Self { paths: Paths::new(paths), ..self.clone() };
        let is_lacking = |rule: &Self| !http.iter().any(|grant| grant.covers(rule));
        let lacking = Vec::from_iter(
            self.paths.iter().filter(|path| is_lacking(&with(vec![(*path).clone()]))).cloned(),
        );
        (!lacking.is_empty() || self.paths.is_empty() && is_lacking(self)).then(|| with(lacking))
    }

    /// Whether every request of `other` is in this set.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let all = |narrow: &[String], is_covered: &dyn Fn(&String) -> bool| {
            !narrow.is_empty() && narrow.iter().all(is_covered)
        };
        self.origin.covers(&other.origin)
            && (self.methods.is_empty() || all(&other.methods, &|method| self.methods.contains(method)))
            && (self.paths.is_empty() || all(&other.paths, &|path| self.paths.covers(path)))
    }
}

impl fmt::Display for HttpRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(f, "{} ", self.methods.join(","))?;
        }
        self.origin.fmt(f)?;
        self.paths.iter().try_for_each(|path| write!(f, " {path}"))
    }
}

/// One entry of `http`.
#[derive(Clone)]
pub(crate) struct HttpGrant {
    pub(crate) rule: HttpRule,
    pub(crate) private: bool,
    pub(crate) labels: Labels,
    written: Written,
}

/// A rule's values as TOML, with `${NAME}` left in place, since some APIs take their token in the path.
#[derive(Clone)]
struct Written {
    origin: String,
    methods: Vec<String>,
    paths: Vec<String>,
}

impl fmt::Debug for HttpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_toml())
    }
}

impl fmt::Display for HttpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.to_toml();
        if written.contains("${") { f.write_str(&written) } else { self.rule.fmt(f) }
    }
}

impl HttpGrant {
    /// What its text as a rule leaves out, in brackets after a space. Empty if there is nothing.
    pub(crate) fn qualities(&self) -> String {
        let all = [if self.private { ", private = true" } else { "" }, &self.labels.to_toml()].concat();
        let listed = all.strip_prefix(", ").filter(|_| !self.to_toml().contains("${"));
        listed.map(|listed| format!(" ({listed})")).unwrap_or_default()
    }

    /// Grants `rule` at public addresses, with no label.
    pub(crate) fn of(rule: HttpRule) -> Self {
        let quoted = |items: &[String]| items.iter().map(|item| quote(item)).collect();
        let origin = quote(&rule.origin.to_string());
        let written = Written { origin, methods: quoted(&rule.methods), paths: quoted(&rule.paths) };
        Self { rule, private: false, labels: Labels::default(), written }
    }

    /// An entry that is only to be written, for an origin that the operator typed. Reading it back checks it.
    pub(crate) fn of_written(written: &str, private: bool) -> Self {
        let rule = HttpRule {
            origin: OriginPattern::parse("*").expect("it is a pattern"),
            methods: Vec::new(),
            paths: Paths::default(),
        };
        let mut grant = Self { private, ..Self::of(rule) };
        grant.written.origin = quote_verbatim(written);
        grant
    }

    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        if !node.is_table() {
            let rule = node.parsed(|origin| HttpRule::new(origin, &[], &[]))?;
            let written = Written { origin: node.requoted()?, methods: Vec::new(), paths: Vec::new() };
            return Ok(Self { written, ..Self::of(rule) });
        }
        let table =
            node.table(&["origin", "methods", "paths", "private", "trusted", "public", "safe_to_send"])?;
        let list = |key, rule: fn(&str) -> Result<String, String>| {
            // An empty list looks as if it allowed nothing, but would allow anything.
            let if_empty = "is empty; list some, or remove it to allow any";
            table.get(key).map_or(Ok(Vec::new()), |node| node.filled_list(|node| node.parsed(rule), if_empty))
        };
        let origin = table.required("origin", "\"https://api.example.com\"")?;
        let rule = HttpRule {
            origin: origin.parsed(OriginPattern::parse)?,
            methods: list("methods", method_rule)?,
            paths: Paths::new(list("paths", parse_pattern)?),
        };
        let private = table.optional("private", Node::bool)?.unwrap_or(false);
        let written = |key| table.list(key, Node::requoted);
        let written =
            Written { origin: origin.requoted()?, methods: written("methods")?, paths: written("paths")? };
        Ok(Self { rule, private, labels: Labels::read(&table)?, written })
    }

    /// The same methods, paths and addresses at `origin`, with no label. `written` is `origin` as TOML.
    pub(crate) fn at(&self, origin: &OriginPattern, written: String) -> Self {
        let mut grant = Self { labels: Labels::default(), ..self.clone() };
        (grant.rule.origin, grant.written.origin) = (origin.clone(), written);
        grant
    }

    /// Writes it as an entry of `http`, for a line to paste. The placeholder is not valid TOML, so it cannot be pasted unnoticed.
    pub(crate) fn to_toml(&self) -> String {
        let paths = &self.written.paths;
        let is_long = paths.len() > MAX_PATHS_IN_A_FIX;
        self.with_paths(if is_long { "AS_THEY_ARE_NOW".to_owned() } else { array(paths.iter().cloned()) })
    }

    /// Writes the whole `http` line, for the config file.
    pub(crate) fn line_of(grants: &[Self]) -> String {
        let is_long = |grant: &Self| grant.written.paths.len() > MAX_PATHS_ON_A_LINE;
        if !grants.iter().any(is_long) {
            return format!("http = {}", array(grants.iter().map(Self::to_toml)));
        }
        let entry = |grant: &Self| match is_long(grant) {
            true => grant.with_paths(format!("[\n    {},\n  ]", grant.written.paths.join(",\n    "))),
            false => grant.to_toml(),
        };
        format!("http = [\n  {},\n]", Vec::from_iter(grants.iter().map(entry)).join(",\n  "))
    }

    pub(super) fn with_all_paths(&self) -> String {
        self.with_paths(array(self.written.paths.iter().cloned()))
    }

    fn with_paths(&self, list: String) -> String {
        let (Written { origin, methods, paths }, mut fields) = (&self.written, String::new());
        if !methods.is_empty() {
            fields += &format!(", methods = {}", array(methods.iter().cloned()));
        }
        if !paths.is_empty() {
            fields += &format!(", paths = {list}");
        }
        if self.private {
            fields += ", private = true";
        }
        fields += &self.labels.to_toml();
        if fields.is_empty() { origin.clone() } else { format!("{{ origin = {origin}{fields} }}") }
    }

    /// Whether its host or port has a wildcard, so that the operator has not named where a request goes.
    pub(crate) fn is_open(&self) -> bool {
        self.rule.origin.exact().is_none()
    }

    /// Whether it allows every request of `rule`, at the address that `rule` names.
    pub(crate) fn covers(&self, rule: &HttpRule) -> bool {
        self.rule.covers(rule)
            && (self.private || self.rule.origin.names_one_host() || !rule.origin.names_private_host())
    }

    /// The addresses that `target` may be reached at, given that the rule allows it.
    pub(crate) fn reach(&self, target: &Target) -> Reach {
        let is_named = self.rule.origin.names_one_host();
        if target.origin.is_localhost() && (is_named || self.private) {
            Reach::Loopback
        } else if self.private || (is_named && target.origin.address().is_some()) {
            Reach::Any
        } else {
            Reach::Public
        }
    }
}

fn method_rule(text: &str) -> Result<String, String> {
    parse_method(text)
        .ok_or_else(|| "expected a method such as \"GET\"; CONNECT and TRACE are never allowed".into())
}

/// A request's `*` is a character, and must not become a wildcard in a suggested rule.
fn matchable(path: &str) -> String {
    path.replace('*', "%2A")
}
