//! Turns what an operator consents to into lines of the config.

use super::need::{Capability, Need, is_same_path};
use crate::grants::dirs::parse_guest_path;
use crate::grants::{HttpGrant, HttpRule};
use crate::origins::OriginPattern;
use crate::reader::{array, quote, quote_verbatim};

/// What only the operator can supply. Values are as in the config: `${NAME}` reads the environment.
#[derive(Clone, Debug, Default)]
pub struct Supplied {
    /// Each directory's path for the guest, if the operator gave one, and its path on the host.
    pub dirs: Vec<(Option<String>, String)>,
    /// Origins, in place of those that the plugin asks for.
    pub origins: Vec<String>,
    /// A request that the operator has named, and that `origins` do not replace.
    pub kept_rule: Option<HttpRule>,
    /// The origins that may have private addresses.
    pub private: Vec<String>,
    /// The secrets.
    pub secrets: Vec<SuppliedSecret>,
    /// The names and values of variables.
    pub env: Vec<(String, String)>,
    /// The names and values of settings.
    pub config: Vec<(String, String)>,
    /// The names or patterns of models.
    pub models: Vec<String>,
    /// The names or patterns of tools, in place of those that the plugin asks to call.
    pub calls: Vec<String>,
}

/// A secret that a variable holds, and where it goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SuppliedSecret {
    /// The origin that gets it.
    pub origin: String,
    /// Whether `name` is a query parameter's, and not a header's.
    pub is_in_query: bool,
    /// The name of the header or the parameter.
    pub name: String,
    /// What goes before the value, such as `Bearer `.
    pub prefix: String,
    /// The variable's name, `file:PATH` or `request:NAME`.
    pub variable: String,
}

impl Supplied {
    /// The config lines that grant all that was supplied, and each need in `accepted` that takes no value.
    pub fn grant_lines(&self, declared: &[Need], accepted: &[&Need]) -> Result<Vec<String>, String> {
        let accepted = || accepted.iter().map(|need| &need.capability);
        let mut dirs = Vec::new();
        for (guest, host) in &self.dirs {
            let guest = parse_guest_path(guest.as_deref().map_or_else(|| only_path(declared), Ok)?)?;
            let is_writable = accepted().any(|capability| {
                matches!(capability, Capability::Directory { path, write: true }
                    if path.is_none() || is_same_path(path.as_deref(), Some(&guest)))
            });
            let (host, guest) = (quote_verbatim(host), quote(&guest));
            let access = if is_writable { "write" } else { "read" };
            dirs.push(format!("{{ host = {host}, guest = {guest}, access = \"{access}\" }}"));
        }
        let is_private = |origin: &OriginPattern| is_listed(&self.private, origin);
        let typed = |origin: &String| {
            HttpGrant::of_written(origin, OriginPattern::parse(origin).is_ok_and(|it| is_private(&it)))
        };
        let mut http: Vec<_> = self.origins.iter().map(typed).collect();
        let asked =
            accepted().filter(|_| self.origins.is_empty()).filter_map(|capability| match capability {
                Capability::Http(rule) => Some(rule),
                _ => None,
            });
        let kept = self
            .kept_rule
            .iter()
            .filter(|rule| !self.origins.is_empty() && !is_listed(&self.origins, &rule.origin));
        for rule in asked.chain(kept) {
            let mut grant = HttpGrant::of(rule.clone());
            grant.private = is_private(&rule.origin);
            http.push(grant);
        }
        let secrets =
            self.secrets.iter().map(|SuppliedSecret { origin, is_in_query, name, prefix, variable }| {
                // The prefix may be a plugin's text, which must not name a variable.
                let value = quote_verbatim(&format!("{}${{{variable}}}", prefix.replace('$', "")));
                let place = if *is_in_query { "query" } else { "header" };
                format!("{{ origin = {}, {place} = {}, value = {value} }}", quote(origin), quote(name))
            });
        let models = self.models.iter().map(|model| quote_verbatim(model));
        let mut calls: Vec<_> = self.calls.iter().map(|tool| quote_verbatim(tool)).collect();
        for capability in accepted().filter(|_| self.calls.is_empty()) {
            if let Capability::Calls(tools) = capability {
                calls.extend(tools.texts().map(|tool| quote(&tool)));
            }
        }
        let list =
            |key: &str, items: Vec<String>| (!items.is_empty()).then(|| format!("{key} = {}", array(items)));
        let lists = [
            list("dirs", dirs),
            (!http.is_empty()).then(|| HttpGrant::line_of(&http)),
            list("secrets", secrets.collect()),
            list("models", models.collect()),
            list("calls", calls),
        ];
        let mut lines = Vec::from_iter(lists.into_iter().flatten());
        for (key, settings) in [("env", &self.env), ("config", &self.config)] {
            let pair =
                |(name, value): &(String, String)| [name, value].map(|it| quote_verbatim(it)).join(" = ");
            let pairs: Vec<_> = settings.iter().map(pair).collect();
            lines.extend((!pairs.is_empty()).then(|| format!("{key} = {{ {} }}", pairs.join(", "))));
        }
        if accepted().any(|capability| matches!(capability, Capability::KeyValue)) {
            lines.push("kv = true".to_owned());
        }
        if accepted().any(|capability| matches!(capability, Capability::Transcript)) {
            lines.push("transcript = true".to_owned());
        }
        if accepted().any(|capability| matches!(capability, Capability::ConversationState)) {
            lines.push("conversation_state = true".to_owned());
        }
        Ok(lines)
    }
}

fn is_listed(written: &[String], origin: &OriginPattern) -> bool {
    written.iter().any(|it| OriginPattern::parse(it).as_ref() == Ok(origin))
}

fn only_path(declared: &[Need]) -> Result<&str, String> {
    let mut paths = declared.iter().filter_map(|need| match &need.capability {
        Capability::Directory { path, .. } => path.as_deref(),
        _ => None,
    });
    let first = paths.next().unwrap_or("/data");
    if paths.all(|path| is_same_path(Some(path), Some(first))) {
        return Ok(first);
    }
    Err("the plugin asks for several directories; say which this is, as in /GUEST=DIRECTORY".into())
}
