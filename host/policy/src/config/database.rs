//! The URL of the database that replicas share.

/// A PostgreSQL URL. It holds a password, so it has no `Display`, and `Debug` shows none of it.
#[derive(Clone, PartialEq, Eq)]
pub struct DatabaseUrl(String);

impl DatabaseUrl {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        // A secret that was made from a file often ends in a line break.
        let text = text.trim();
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return Ok(Self(text.to_owned()));
        }
        Err("expected a URL such as \"postgres://USER:PASSWORD@HOST/NAME\"; for SQLite, leave this key out"
            .to_owned())
    }

    /// The URL with its password. Use it only to connect.
    pub fn expose_secret(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DatabaseUrl").finish_non_exhaustive()
    }
}
