//! Typed reads from a TOML document, where every error knows its line.

mod expanding;
mod secret_files;
pub(crate) mod units;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use wildmatch::WildMatch;

pub(crate) use self::expanding::{Expanded, References};
use self::secret_files::SecretFiles;
pub use self::secret_files::{SecretFile, Stamp, stamp};

const MAX_FILE_SIZE: u64 = 4 * units::MIB;

/// Why a configuration cannot be used.
///
/// It never quotes the file's line, which may hold a key.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {message}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ConfigError {
    pub(crate) file: PathBuf,
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
}

pub(crate) type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// The text of `file`, which must be UTF-8 and of a sensible size.
pub(crate) fn read_text(file: &Path) -> Result<String> {
    read_text_within(file, MAX_FILE_SIZE)
}

pub(crate) fn read_text_within(file: &Path, max_bytes: u64) -> Result<String> {
    let fail = |message| ConfigError { file: file.to_owned(), line: None, message };
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|opened| opened.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| fail(format!("cannot read the config file: {error}")))?;
    if bytes.len() as u64 > max_bytes {
        let most = max_bytes / units::MIB;
        return Err(fail(format!("a config file is at most {most} MiB; check that this is the right file")));
    }
    String::from_utf8(bytes)
        .map_err(|_| fail("the file is not UTF-8 text; save it with the UTF-8 encoding".into()))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    closest(word, candidates).filter(|(_, similarity)| *similarity >= 0.8).map(|(candidate, _)| candidate)
}

fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, f64)> {
    let word: String = word.chars().take(128).flat_map(char::to_lowercase).collect();
    candidates
        .into_iter()
        .map(|candidate| (candidate, strsim::jaro_winkler(&word, &candidate.to_lowercase())))
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

/// A TOML string for a line that the operator can paste.
pub(crate) fn quote(text: &str) -> String {
    quote_verbatim(&text.replace("${", "$${"))
}

/// A TOML string in which `${` is left as it is.
pub(crate) fn quote_verbatim(text: &str) -> String {
    // JSON's escapes are a subset of TOML's and keep the string on one line, but leave DEL and hidden characters bare.
    let shown = |c: char| match u32::from(c) {
        code if code < 0x7f || c.escape_debug().len() == 1 => c.to_string(),
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    serde_json::Value::from(text).to_string().chars().map(shown).collect()
}

/// A TOML array of values that are already written out.
pub(crate) fn array(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(", "))
}

#[doc(hidden)]
pub struct Document<'a> {
    file: &'a Path,
    text: &'a str,
    env: &'a dyn Fn(&str) -> Option<String>,
    pub(crate) secret_files: SecretFiles<'a>,
}

impl<'a> Document<'a> {
    pub fn new(file: &'a Path, text: &'a str, env: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { file, text, env, secret_files: SecretFiles::default() }
    }

    pub fn parse(&self) -> Result<Spanned<DeValue<'_>>> {
        match DeTable::parse(self.text) {
            Ok(table) => Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner()))),
            Err(error) => {
                let hint = error.span().and_then(|span| self.look_alike(span)).unwrap_or_default();
                Err(self.error(error.span(), format!("not valid TOML: {}{hint}", error.message())))
            }
        }
    }

    /// Parses the text, and gives its top-level table to `read`.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Node<'_>) -> Result<T>) -> Result<T> {
        read(&Node::root(self, &self.parse()?))
    }

    /// Text from a web page or a word processor can hold characters that only look like TOML's.
    fn look_alike(&self, span: Range<usize>) -> Option<&'static str> {
        self.text.lines().nth(self.line(span) - 1)?.chars().find_map(|c| match c {
            '‘' | '’' | '“' | '”' => Some("; the line has curly quotes, so type straight ones"),
            _ if c.is_whitespace() && !c.is_ascii() => {
                Some("; the line has a non-breaking or other unusual space, so type it again")
            }
            _ => None,
        })
    }

    fn error(&self, span: Option<Range<usize>>, message: String) -> ConfigError {
        ConfigError { file: self.file.to_owned(), line: span.map(|span| self.line(span)), message }
    }

    fn line(&self, span: Range<usize>) -> usize {
        self.text.bytes().take(span.start).filter(|b| *b == b'\n').count() + 1
    }
}

/// One value, with the dotted path that leads to it.
#[derive(Clone)]
#[doc(hidden)]
pub struct Node<'a> {
    document: &'a Document<'a>,
    value: &'a Spanned<DeValue<'a>>,
    path: String,
}

impl<'a> Node<'a> {
    pub fn root(document: &'a Document<'a>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { document, value, path: String::new() }
    }

    pub fn error(&self, message: impl std::fmt::Display) -> ConfigError {
        self.document.error(Some(self.value.span()), format!("{}: {message}", self.path))
    }

    /// The secrets' files that the document has named so far.
    pub(crate) fn secret_files(&self) -> Vec<SecretFile> {
        self.document.secret_files.read.borrow().clone()
    }

    /// The file and line, as in an error.
    pub fn place(&self) -> String {
        format!("{}:{}", self.document.file.display(), self.document.line(self.value.span()))
    }

    pub fn expected(&self, what: &str) -> ConfigError {
        let found = self.value().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.error(format!("expected {what}, found {article} {found}"))
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    /// A hash of the value, which comments and spacing do not change.
    pub(crate) fn fingerprint(&self) -> u64 {
        fn feed(value: &DeValue<'_>, hasher: &mut DefaultHasher) {
            match value {
                DeValue::Table(table) => table.iter().for_each(|(key, value)| {
                    (table.len(), key.get_ref()).hash(hasher);
                    feed(value.get_ref(), hasher);
                }),
                DeValue::Array(items) => items.iter().for_each(|item| feed(item.get_ref(), hasher)),
                scalar => format!("{scalar:?}").hash(hasher),
            }
        }
        let mut hasher = DefaultHasher::new();
        feed(self.value(), &mut hasher);
        hasher.finish()
    }

    pub(crate) fn is_table(&self) -> bool {
        self.value().is_table()
    }

    /// Reads `true` or `false`.
    pub fn bool(&self) -> Result<bool> {
        self.value().as_bool().ok_or_else(|| self.expected("true or false, without quotes"))
    }

    pub fn integer(&self, least: u64, most: u64) -> Result<u64> {
        let number = self.value().as_integer().ok_or_else(|| self.expected("a whole number"))?;
        u64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .filter(|number| (least..=most).contains(number))
            .ok_or_else(|| self.error(format!("must be from {least} to {most}")))
    }

    /// The string as written, with `${NAME}` left in place.
    pub fn written(&self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("a string in quotes"))
    }

    /// The string as written, as TOML. It is safe to show even if a variable in it is secret.
    pub(crate) fn requoted(&self) -> Result<String> {
        self.written().map(quote_verbatim)
    }

    pub(crate) fn string(&self) -> Result<String> {
        Ok(self.expand(References::Variables)?.text)
    }

    /// Reads the string with `parse`, whose error must say what is expected.
    pub(crate) fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        parse(&self.string()?).map_err(|reason| self.error(reason))
    }

    /// Reads a name in which `*` and `?` are wildcards.
    pub(crate) fn pattern(&self) -> Result<WildMatch> {
        Ok(WildMatch::new(&self.string()?))
    }

    /// Reads a path, and makes it absolute from the directory of the config file.
    pub(crate) fn path(&self) -> Result<PathBuf> {
        let path = self.string()?;
        if path.is_empty() || path.starts_with('~') {
            return Err(self.error("expected a path; for your home directory write `${HOME}`"));
        }
        let path = self.document.file.with_file_name(path);
        std::path::absolute(path).map_err(|error| self.error(error))
    }

    pub fn items(&self) -> Result<Vec<Node<'a>>> {
        let items = self.value().as_array().ok_or_else(|| self.expected("a list in [brackets]"))?;
        Ok(items
            .iter()
            .enumerate()
            .map(|(i, value)| self.child(value, format!("{}[{i}]", self.path)))
            .collect())
    }

    pub fn list<T>(&self, read: impl FnMut(&Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.items()?.iter().map(read).collect()
    }

    /// Reads a list, and fails with `if_empty` if it has no items.
    pub(crate) fn filled_list<T>(&self, read: impl Fn(&Self) -> Result<T>, if_empty: &str) -> Result<Vec<T>> {
        Some(self.list(read)?).filter(|list| !list.is_empty()).ok_or_else(|| self.error(if_empty))
    }

    /// The entries of a table whose keys are the operator's own, in file order.
    pub fn entries(&self) -> Result<Vec<(&'a str, Node<'a>)>> {
        let table = self.value().as_table().ok_or_else(|| self.expected("a table"))?;
        let dot = if self.path.is_empty() { "" } else { "." };
        let entries = table.iter().map(|(key, value)| {
            let key: &str = key.get_ref();
            (key, self.child(value, format!("{}{dot}{}", self.path, key.escape_debug())))
        });
        Ok(entries.collect())
    }

    /// Reads a table that may hold only `known` keys.
    pub fn table(&self, known: &[&str]) -> Result<Table<'a>> {
        let entries = self.entries()?;
        if let Some((key, node)) = entries.iter().find(|(key, _)| !known.contains(key)) {
            let guess = closest(key, known.iter().copied()).map_or("", |(guess, _)| guess);
            let valid = known.join(", ");
            return Err(node.error(format!("unknown key; the nearest is `{guess}` (valid here: {valid})")));
        }
        Ok(Table { node: self.clone(), entries })
    }

    fn child(&self, value: &'a Spanned<DeValue<'a>>, path: String) -> Node<'a> {
        Node { document: self.document, value, path }
    }
}

#[doc(hidden)]
pub struct Table<'a> {
    pub(crate) node: Node<'a>,
    entries: Vec<(&'a str, Node<'a>)>,
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    /// Drops all of the table's keys but `keys`.
    pub(crate) fn only(mut self, keys: &[&str]) -> Self {
        self.entries.retain(|(key, _)| keys.contains(key));
        self
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(crate) fn parsed<T>(&self, key: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.optional(key, |node| node.parsed(parse))
    }

    /// Whether `key` has the word `other` in place of `default`. No third word is allowed.
    pub(crate) fn switch(&self, key: &str, default: &str, other: &str) -> Result<bool> {
        let Some(node) = self.get(key) else { return Ok(false) };
        match node.string()?.to_lowercase() {
            word if word == default || word == other => Ok(word == other),
            _ => Err(node.error(format!("expected \"{default}\" or \"{other}\""))),
        }
    }

    pub(crate) fn count(&self, key: &str, least: u64, most: u64) -> Result<Option<usize>> {
        self.optional(key, |node| Ok(node.integer(least, most)? as usize))
    }

    pub fn required(&self, key: &str, example: &str) -> Result<&Node<'a>> {
        self.get(key).ok_or_else(|| self.node.error(format!("needs `{key}`, such as {key} = {example}")))
    }

    /// Reads the table at `key`, which may hold only `known` keys. If the key is absent, the table is empty.
    pub(crate) fn section(&self, key: &str, known: &[&str]) -> Result<Self> {
        self.get(key).map_or_else(
            || Ok(Self { node: self.node.clone(), entries: Vec::new() }),
            |node| node.table(known),
        )
    }

    /// Reads the list at `key`. If the key is absent, the list is empty.
    pub fn list<T>(&self, key: &str, read: impl FnMut(&Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.optional(key, |node| node.list(read))?.unwrap_or_default())
    }
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// Checks the key that names a plugin or a caller.
pub(crate) fn check_name(name: &str, node: &Node<'_>) -> Result<()> {
    let fits = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
    if fits && (1..=64).contains(&name.len()) {
        return Ok(());
    }
    Err(node.error("a name is 1 to 64 letters, digits, `_` and `-`; rename it"))
}
