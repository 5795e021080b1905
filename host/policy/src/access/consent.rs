//! Turns what an operator consents to into lines of the config.

use super::need::{Capability, Need, is_same_path};
use crate::grants::dirs::parse_guest_path;
use crate::reader::{array, quote, quote_verbatim};

/// What only the operator can supply. Values are as in the config: `${NAME}` reads the environment.
#[derive(Clone, Debug, Default)]
pub struct Supplied {
    /// Each directory's path for the guest, if the operator gave one, and its path on the host.
    pub dirs: Vec<(Option<String>, String)>,
    /// Origins, in place of those that the plugin asks for.
    pub origins: Vec<String>,
    /// An origin, the header if it is not a bearer token, and the variable that holds the secret.
    pub secrets: Vec<(String, Option<String>, String)>,
    /// The names and values of variables.
    pub env: Vec<(String, String)>,
    /// The names and values of settings.
    pub config: Vec<(String, String)>,
    /// The names or patterns of models.
    pub models: Vec<String>,
    /// The names or patterns of tools, in place of those that the plugin asks to call.
    pub calls: Vec<String>,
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
        let mut http: Vec<_> = self.origins.iter().map(|origin| quote_verbatim(origin)).collect();
        http.extend(accepted().filter_map(|capability| match capability {
            Capability::Http(rule) if self.origins.is_empty() => Some(rule.to_toml(false)),
            _ => None,
        }));
        let secrets = self.secrets.iter().map(|(origin, header, variable)| {
            let scheme = if header.is_none() { "Bearer " } else { "" };
            let (origin, header) = (quote(origin), quote(header.as_deref().unwrap_or("authorization")));
            let value = quote_verbatim(&format!("{scheme}${{{variable}}}"));
            format!("{{ origin = {origin}, header = {header}, value = {value} }}")
        });
        let models = self.models.iter().map(|model| quote_verbatim(model));
        let mut calls: Vec<_> = self.calls.iter().map(|tool| quote_verbatim(tool)).collect();
        for capability in accepted().filter(|_| self.calls.is_empty()) {
            if let Capability::Calls(tools) = capability {
                calls.extend(tools.texts().map(|tool| quote(&tool)));
            }
        }
        let mut lines = Vec::new();
        let (secrets, models) = (secrets.collect(), models.collect());
        let lists =
            [("dirs", dirs), ("http", http), ("secrets", secrets), ("models", models), ("calls", calls)];
        for (key, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            lines.push(format!("{key} = {}", array(items)));
        }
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
