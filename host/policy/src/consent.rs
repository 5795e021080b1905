//! From what an operator consents to, to lines of the config.

use crate::access::{Capability, Need};
use crate::dirs::parse_guest_path;
use crate::reader::{array, quote, quote_verbatim};

/// What only the operator can supply. Values are as in the config: `${NAME}` reads the environment.
#[derive(Clone, Debug, Default)]
pub struct Supplied {
    /// Where the guest sees it, if that was said, and the host's directory.
    pub dirs: Vec<(Option<String>, String)>,
    /// Origins, in place of those that the plugin asks for.
    pub origins: Vec<String>,
    /// An origin, the header if it is not a bearer token, and the variable that holds the secret.
    pub secrets: Vec<(String, Option<String>, String)>,
    /// Names and values.
    pub env: Vec<(String, String)>,
    /// Names and values.
    pub config: Vec<(String, String)>,
    /// Names or patterns.
    pub models: Vec<String>,
}

impl Supplied {
    /// The lines that grant all of this, and those of `accepted` that take no value.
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
        let mut lines = Vec::new();
        let lists =
            [("dirs", dirs), ("http", http), ("secrets", secrets.collect()), ("models", models.collect())];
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

fn is_same_path(one: Option<&str>, other: Option<&str>) -> bool {
    one.map(parse_guest_path) == other.map(parse_guest_path)
}

impl Capability {
    /// Whether declaring `other` lets a plugin use no grant that declaring this does not.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Directory { path, write }, Self::Directory { path: other_path, write: other_write }) => {
                (path.is_none() || is_same_path(path.as_deref(), other_path.as_deref()))
                    && (*write || !other_write)
            }
            (Self::Http(rule), Self::Http(other)) | (Self::Secret(rule), Self::Secret(other)) => {
                rule.covers(other)
            }
            (Self::Env(name), Self::Env(other))
            | (Self::Config(name), Self::Config(other))
            | (Self::Unknown(name), Self::Unknown(other)) => name == other,
            (Self::KeyValue, Self::KeyValue)
            | (Self::Transcript, Self::Transcript)
            | (Self::Models, Self::Models) => true,
            _ => false,
        }
    }
}
