//! The secrets that a client sends with one request, and the values that the config builds from them.

use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderMap;

use crate::reader::{Expanded, Node, References, Result};

const HEADER_PREFIX: &str = "toolcell-secret-";
const VARIABLE_PREFIX: &str = "TOOLCELL_SECRET_";
const MAX_SECRETS: usize = 16;
const BYTES: std::ops::RangeInclusive<usize> = 4..=8 << 10;

/// One request's `Toolcell-Secret-NAME` headers. It can be neither printed nor serialised.
#[derive(Clone, Default)]
pub struct RequestSecrets(Option<Arc<[(String, String)]>>);

impl RequestSecrets {
    /// The error is for the client, and quotes no value.
    pub fn from_headers(headers: &HeaderMap) -> Result<Self, String> {
        Self::new(
            headers.iter().filter_map(|(name, value)| {
                Some((name.as_str().strip_prefix(HEADER_PREFIX)?, value.as_bytes()))
            }),
        )
    }

    /// A command has no headers, so it takes this process's `TOOLCELL_SECRET_NAME` variables.
    pub fn from_environment() -> Result<Self, String> {
        let variables = Vec::from_iter(std::env::vars_os());
        let secrets = variables.iter().filter_map(|(name, value)| {
            Some((name.to_str()?.strip_prefix(VARIABLE_PREFIX)?, value.as_encoded_bytes()))
        });
        Self::new(secrets)
            .map_err(|reason| format!("a {VARIABLE_PREFIX}NAME variable cannot be used: {reason}"))
    }

    fn new<'a>(given: impl Iterator<Item = (&'a str, &'a [u8])>) -> Result<Self, String> {
        let mut secrets: Vec<(String, String)> = Vec::new();
        for (name, value) in given.filter(|(_, value)| !value.trim_ascii().is_empty()) {
            let name = name.replace('_', "-").to_ascii_lowercase();
            let is_valid = |value: &&str| {
                BYTES.contains(&value.len())
                    && value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
            };
            let value = str::from_utf8(value.trim_ascii()).ok().filter(is_valid);
            let value = value.ok_or("a secret is one line of 4 to 8,192 ASCII characters")?;
            match secrets.iter().find(|(known, _)| *known == name) {
                Some((_, first)) if first == value => {}
                Some(_) => return Err("it is given twice, with different values".into()),
                None if secrets.len() == MAX_SECRETS => {
                    return Err(format!("a request has at most {MAX_SECRETS} secrets"));
                }
                None => secrets.push((name, value.to_owned())),
            }
        }
        Ok(Self((!secrets.is_empty()).then(|| secrets.into())))
    }

    /// Every secret that was given.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|secrets| secrets.iter()).map(|(_, value)| value.as_str())
    }

    fn get(&self, name: &str) -> Option<&str> {
        let secrets = self.0.as_deref()?;
        secrets.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

/// A request lacks a secret that the config takes from it.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "it takes the end user's own credential, and the request has no Toolcell-Secret-{0} header \
     (for a command, the variable {VARIABLE_PREFIX}{variable})",
    variable = .0.replace('-', "_").to_ascii_uppercase()
)]
pub struct MissingSecret(String);

/// A secret's value, with a gap for each `${request:NAME}`.
#[derive(Clone, PartialEq, Eq)]
pub struct Template {
    /// The text before each gap, and the name of the secret that fills it.
    gaps: Vec<(String, String)>,
    end: String,
    /// What each of its variables and files held.
    held: Vec<String>,
}

impl Template {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let Expanded { requests: mut gaps, text, variables } = node.expand(References::Requests)?;
        let end = match gaps.first_mut() {
            Some((start, _)) => {
                *start = start.trim_start().to_owned();
                text.trim_end()
            }
            None => text.trim(),
        };
        let held = variables.iter().map(|(_, held)| held.trim().to_owned()).collect();
        Ok(Self { gaps, end: end.to_owned(), held })
    }

    pub(crate) fn of_text(text: String) -> Self {
        Self { gaps: Vec::new(), end: text, held: Vec::new() }
    }

    /// The value, if it is the same for every request.
    pub fn fixed(&self) -> Option<&str> {
        self.gaps.is_empty().then_some(&self.end)
    }

    /// The value for one request.
    pub fn fill(&self, secrets: &RequestSecrets) -> Result<Cow<'_, str>, MissingSecret> {
        if let Some(text) = self.fixed() {
            return Ok(text.into());
        }
        let mut text = String::new();
        for (before, name) in &self.gaps {
            text.extend([before, secrets.get(name).ok_or_else(|| MissingSecret(name.clone()))?]);
        }
        Ok((text + &self.end).into())
    }

    /// The texts to mask because of one request. An origin may echo a token without the word before it.
    pub fn parts_from(&self, secrets: &RequestSecrets) -> Vec<String> {
        let given = self.gaps.iter().filter_map(|(_, name)| secrets.get(name));
        let parts = given.flat_map(|secret| [secret, secret.rsplit(' ').next().unwrap_or(secret)]);
        let whole = self.fill(secrets).ok().filter(|_| self.fixed().is_none()).map(Cow::into_owned);
        let mut parts = Vec::from_iter(whole.into_iter().chain(parts.map(str::to_owned)));
        parts.retain(|part| part.len() >= *BYTES.start());
        parts.dedup();
        parts
    }

    /// What each of its variables and files held.
    pub(crate) fn held(&self) -> impl Iterator<Item = &str> {
        self.held.iter().map(String::as_str)
    }

    /// The value with a valid secret in each gap, for checking the rest.
    pub(crate) fn sample(&self) -> String {
        self.gaps.iter().flat_map(|(before, _)| [before, "secret"]).chain([self.end.as_str()]).collect()
    }
}
