//! The narrowest access with which the picked operations work.

use std::collections::{BTreeMap, BTreeSet};

use toolcell_sdk::Need;
use url::Url;

use super::security::{Credential, Place, Security};
use crate::binding::{Location, Parameter, Style};
use crate::template::{Piece, Template};

const MAX_PATTERN_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Needs {
    /// The paths of the document itself, by origin.
    document: BTreeMap<String, BTreeSet<String>>,
    /// Where the document was, after any redirects.
    document_url: Option<Url>,
    /// Path patterns by origin and method.
    operations: BTreeMap<(String, String), BTreeSet<String>>,
    /// Each credential, and whether it is optional, by origin and place.
    secrets: BTreeMap<(String, Place), (Credential, bool)>,
}

impl Needs {
    pub(super) fn for_document(urls: &[Url]) -> Self {
        let mut needs = Self { document_url: urls.last().cloned(), ..Self::default() };
        for url in urls {
            let mut path = literal(url.path());
            if path.len() > MAX_PATTERN_BYTES {
                // A pattern cannot be longer, so it ends after the last whole segment that fits.
                path.truncate(path[..MAX_PATTERN_BYTES - 1].rfind('/').map_or(1, |slash| slash + 1));
                path.push('*');
            }
            needs.document.entry(origin(url)).or_default().insert(path);
        }
        needs
    }

    pub(super) fn document_url(&self) -> Option<&Url> {
        self.document_url.as_ref()
    }

    pub(super) fn add(&mut self, base: &Url, method: &str, pattern: String, security: Security) {
        let origin = origin(base);
        self.operations.entry((origin.clone(), method.to_owned())).or_default().insert(pattern);
        // Of the ways to sign in, take the one that asks the operator for the fewest further secrets.
        let is_new = |it: &&Credential| !self.secrets.contains_key(&(origin.clone(), it.place.clone()));
        let chosen = security.choices.into_iter().min_by_key(|choice| {
            (choice.iter().filter(is_new).count(), choice.iter().any(|it| it.prefix == "Basic "))
        });
        for credential in chosen.into_iter().flatten() {
            let entry = self.secrets.entry((origin.clone(), credential.place.clone()));
            entry.or_insert((credential, true)).1 &= security.is_optional;
        }
    }

    pub(super) fn into_list(mut self) -> Vec<Need> {
        let mut needs = Vec::new();
        for (origin, paths) in self.document {
            match self.operations.get_mut(&(origin.clone(), "GET".to_owned())) {
                Some(others) => others.extend(paths),
                None => needs.push(Need::http(origin, "The OpenAPI document").methods(["GET"]).paths(paths)),
            }
        }
        for ((origin, method), paths) in self.operations {
            needs.push(Need::http(origin, format!("The {method} operations")).methods([method]).paths(paths));
        }
        for ((origin, place), (credential, is_optional)) in self.secrets {
            let need = Need::secret(origin, credential.reason);
            let need = match place {
                Place::Header(name) => need.in_header(&name, &credential.prefix),
                Place::Query(name) => need.in_query(&name),
            };
            needs.push(if is_optional { need.optional() } else { need });
        }
        needs
    }
}

/// The pattern that grants one operation's path.
pub(super) fn pattern(base: &Url, template: &Template, parameters: &[Parameter]) -> Result<String, String> {
    let write = |name_bytes: usize| {
        let piece = |piece: &Piece| match piece {
            Piece::Literal(text) => literal(text),
            Piece::Variable(name) => {
                let parameter =
                    parameters.iter().find(|it| it.location == Location::Path && it.name == *name);
                let plain = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                match parameter {
                    Some(Parameter { keeps_slashes: true, .. }) => "*".to_owned(),
                    Some(Parameter { style: Some(Style::Matrix), .. }) => {
                        format!(";{{{plain:.name_bytes$}}}")
                    }
                    _ => format!("{{{plain:.name_bytes$}}}"),
                }
            }
        };
        let segments = template.segments.iter().map(|segment| segment.iter().map(piece).collect());
        [literal(base.path().trim_end_matches('/'))].into_iter().chain(segments).collect::<Vec<_>>().join("/")
    };
    let fitting = [32, 1].into_iter().map(write).find(|pattern| pattern.len() <= MAX_PATTERN_BYTES);
    fitting.ok_or_else(|| format!("its path is over the {MAX_PATTERN_BYTES} bytes that a grant can hold"))
}

/// A pattern that matches only `path`, which is percent-encoded and so has no braces.
fn literal(path: &str) -> String {
    path.replace('*', "%2A")
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
