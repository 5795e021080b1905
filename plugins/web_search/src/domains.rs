//! Which sites results may come from.

use toolcell_sdk::{Error, Result};
use url::{Host, Url};

use crate::parameters::Parameters;

/// Lower-case ASCII names. Each stands for its subdomains too.
pub(crate) struct Domains {
    /// The allowed domains. An empty list allows any.
    pub(crate) allowed: Vec<String>,
    pub(crate) excluded: Vec<String>,
}

impl Domains {
    pub(crate) fn of_caller(parameters: &Parameters) -> Result<Self> {
        let read = |name: &str, list: &Option<Vec<String>>| {
            normalise_all(list.as_deref().unwrap_or_default()).map_err(|entry| {
                Error::new(format!(
                    "The application's `{name}` holds {entry:?}, which is not a domain. Tell the user, and \
                     do without search."
                ))
            })
        };
        Ok(Self {
            allowed: read("allowed_domains", &parameters.allowed_domains)?,
            excluded: read("excluded_domains", &parameters.excluded_domains)?,
        })
    }

    /// Keeps what the model asked for as far as the caller allows it.
    pub(crate) fn narrowed_to(self, asked: &[String]) -> Result<Self> {
        // Models fill a list that they mean to leave out with "" or "null".
        let asked: Vec<_> = asked.iter().filter(|entry| !entry.trim().is_empty()).cloned().collect();
        let is_placeholder =
            |entry: &&String| ["null", "none"].iter().any(|word| entry.eq_ignore_ascii_case(word));
        let asked = asked.iter().find(is_placeholder).map_or_else(|| normalise_all(&asked), Err).map_err(
            |entry| {
                Error::invalid_input(format!(
                    "{entry:?} is not a domain. Give a name such as example.com, with no scheme or path, or \
                 leave out `domains`."
                ))
            },
        )?;
        if asked.is_empty() {
            return Ok(self);
        }
        let within_allowed = asked.iter().filter(|name| self.allows(name));
        let within_asked = self.allowed.iter().filter(|name| covers(&asked, name) && self.allows(name));
        let mut allowed: Vec<_> = within_allowed.chain(within_asked).cloned().collect();
        allowed.sort();
        allowed.dedup();
        if allowed.is_empty() {
            return Err(Error::invalid_input(format!(
                "The application allows no results from {}. Leave out `domains`, or name others.{}",
                asked.join(", "),
                self.describe()
            )));
        }
        Ok(Self { allowed, ..self })
    }

    pub(crate) fn admits(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| self.allows(host.trim_end_matches('.')))
    }

    /// A sentence with a space before it, or nothing if any site is allowed.
    pub(crate) fn describe(&self) -> String {
        if self.allowed.is_empty() {
            return String::new();
        }
        format!(" The search is limited to {}.", self.allowed.join(", "))
    }

    fn allows(&self, name: &str) -> bool {
        (self.allowed.is_empty() || covers(&self.allowed, name)) && !covers(&self.excluded, name)
    }
}

fn covers(domains: &[String], name: &str) -> bool {
    let mut subdomains = domains.iter().filter_map(|domain| name.strip_suffix(domain.as_str()));
    subdomains.any(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// Fails with the first entry that is not a domain.
fn normalise_all(entries: &[String]) -> Result<Vec<String>, &String> {
    entries.iter().map(|entry| normalise(entry).ok_or(entry)).collect()
}

fn normalise(entry: &str) -> Option<String> {
    let entry = entry.trim();
    let name = Host::parse(entry.strip_prefix("*.").unwrap_or(entry).trim_matches('.')).ok()?.to_string();
    // URLs allow more, such as the commas and brackets that would break out of an engine's list.
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.split('.').all(is_label).then_some(name)
}
