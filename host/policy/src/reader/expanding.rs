//! `${NAME}`, `${file:PATH}` and `${request:NAME}` in a string.

use std::path::PathBuf;

use super::{Node, Result, is_variable_name};

const MAX_REQUEST_NAME_BYTES: usize = 64;
const MIN_KEY_BYTES: usize = 16;

/// What a string may refer to. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum References {
    Variables,
    /// Only for values that no guest, log or page is given.
    Files,
    /// Only for values that the host sends on behalf of a client's request.
    Requests,
}

/// A string after its variables and files have been replaced.
#[derive(Default)]
pub(crate) struct Expanded {
    /// Each `${request:NAME}`: the text before it, and its name.
    pub(crate) requests: Vec<(String, String)>,
    /// The text after the last of those, which is all of it if there is none.
    pub(crate) text: String,
    /// Each variable's or file's name as it was written, and what it held.
    pub(crate) variables: Vec<(String, String)>,
}

impl Node<'_> {
    pub(crate) fn expand(&self, allowed: References) -> Result<Expanded> {
        let (mut expanded, mut rest) = (Expanded::default(), self.written()?);
        let malformed = || {
            self.error("`${` must start a variable such as `${NAME}`, or a secret's `${file:PATH}`; write `$${` for the text itself")
        };
        while let Some((before, after)) = rest.split_once("${") {
            expanded.text.push_str(before);
            if before.ends_with('$') {
                expanded.text.push('{');
                rest = after;
                continue;
            }
            let name;
            (name, rest) = after.split_once('}').ok_or_else(malformed)?;
            let value = match name.split_once(':') {
                Some(("file", path)) => self.read_file(path, allowed)?,
                Some(("request", name)) => {
                    let name = self.request_name(name, allowed)?;
                    expanded.requests.push((std::mem::take(&mut expanded.text), name));
                    continue;
                }
                _ if is_variable_name(name) => (self.document.env)(name).ok_or_else(|| {
                    self.error(format!("the environment variable {name} is not set; set it and start again"))
                })?,
                _ => return Err(malformed()),
            };
            expanded.text.push_str(&value);
            expanded.variables.push((name.to_owned(), value));
        }
        expanded.text.push_str(rest);
        Ok(expanded)
    }

    /// Like [`Node::parsed`], for a secret, which may come from a file.
    pub(crate) fn parsed_secret<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        parse(&self.expand(References::Files)?.text).map_err(|reason| self.error(reason))
    }

    /// Reads a key, or one from each line of a file. With two, one can replace the other without a gap.
    pub(crate) fn parsed_keys<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
        let is_file = self.written()?.starts_with("${file:");
        self.parsed_secret(|text| match is_file {
            true => {
                let keys =
                    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
                // A stray line such as `---` must not become a key.
                if keys.clone().map(str::len).min() < Some(MIN_KEY_BYTES) {
                    return Err(
                        "each line of the file is a key of at least 16 characters, or a comment after `#`"
                            .into(),
                    );
                }
                keys.map(parse).collect()
            }
            false => Ok(vec![parse(text)?]),
        })
    }

    fn read_file(&self, path: &str, allowed: References) -> Result<String> {
        if allowed < References::Files {
            return Err(self.error(
                "`${file:PATH}` is for secrets, and this value is not kept secret; \
                 give a plugin its credential in `secrets`, or use `${NAME}` here",
            ));
        }
        if path.is_empty() || path.starts_with('~') || path.contains("${") {
            return Err(self.error("expected a plain path, as in `${file:/run/secrets/token}`"));
        }
        let path: PathBuf = std::path::absolute(self.document.file.with_file_name(path))
            .map_err(|error| self.error(error))?;
        self.document.secret_files.read(path).map_err(|reason| self.error(reason))
    }

    fn request_name(&self, name: &str, allowed: References) -> Result<String> {
        if allowed < References::Requests {
            return Err(self.error(
                "`${request:NAME}` works only in the `value` of a plugin's secret, \
                 and in an upstream's `api_key` and `headers`",
            ));
        }
        let is_name = name.len() <= MAX_REQUEST_NAME_BYTES && is_variable_name(&name.replace('-', "_"));
        is_name.then(|| name.replace('_', "-")).ok_or_else(|| {
            self.error("the NAME in `${request:NAME}` is 1 to 64 letters, digits, `_` and `-`")
        })
    }
}
