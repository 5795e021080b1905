//! `mcp:URL` and `openapi:DOCUMENT`, which each stand for a built-in and its setting.

use anyhow::{bail, ensure};
use toolcell_policy::{Grants, HttpRule, Supplied};
use url::Url;

use super::super::files::Files;
use crate::Result;

const NO_STDIO: &str = "toolcell starts no stdio server, since it would run outside the sandbox. Run the server \
    yourself, in a container and behind a Streamable HTTP adapter, and add its address as mcp:https://HOST/PATH";

pub(super) struct Bridge {
    /// The `source` to write.
    pub(super) source: &'static str,
    setting: &'static str,
    /// A URL or a path, with `${NAME}` left in place.
    pub(super) value: String,
}

impl Bridge {
    /// None if `typed` is another kind of source.
    pub(super) fn parse(typed: &str, files: &Files) -> Result<Option<Self>> {
        let Some((kind, rest)) = typed.trim().split_once(':') else { return Ok(None) };
        let is_url = ["http://", "https://", "${"].iter().any(|start| rest.to_lowercase().starts_with(start));
        let (source, setting, value) = match kind.to_lowercase().as_str() {
            "mcp" if is_url => ("builtin:mcp", "url", rest.to_owned()),
            "mcp" => bail!("a server's address starts with https:// or http://. {NO_STDIO}"),
            "stdio" => bail!(NO_STDIO),
            "openapi" if is_url => ("builtin:openapi", "document", rest.to_owned()),
            "openapi" => {
                ensure!(!rest.is_empty() && !rest.contains("://"), "give openapi:https://… or openapi:FILE");
                ensure!(!rest.starts_with('~'), "`~` is not expanded here; write ${{HOME}}");
                ("builtin:openapi", "document", files.relative(rest)?)
            }
            _ => return Ok(None),
        };
        let has_user = |url: Url| !url.username().is_empty() || url.password().is_some();
        ensure!(
            !Url::parse(&value).is_ok_and(has_user),
            "a URL here holds no user name or password; give --secret"
        );
        Ok(Some(Self { source, setting, value }))
    }

    pub(super) fn supply(&self, supplied: &mut Supplied) -> Result<()> {
        let setting = self.setting;
        ensure!(
            supplied.config.iter().all(|(name, _)| name != setting),
            "the source sets `{setting}`; leave that --setting out"
        );
        supplied.config.insert(0, (setting.to_owned(), self.value.clone()));
        Ok(())
    }

    /// The origin that the operator has named, once `grants` have read the setting's variables.
    pub(super) fn origin(&self, grants: &Grants) -> Option<String> {
        let url = Url::parse(grants.setting(self.setting)?).ok();
        url.filter(Url::has_host).map(|url| url.origin().ascii_serialization())
    }

    /// The request for an OpenAPI document, which `update` makes again. It has no path if that may hold a token.
    pub(super) fn document_rule(&self, grants: &Grants) -> Option<HttpRule> {
        let origin = self.origin(grants).filter(|_| !self.is_called_at_its_url())?;
        let path = Url::parse(grants.setting(self.setting)?).ok()?.path().replace('*', "%2A");
        let paths = Vec::from_iter((!grants.origins_with_hidden_paths().contains(&origin)).then_some(path));
        HttpRule::new(&origin, &["GET".to_owned()], &paths).ok()
    }

    /// Whether the calls go where the tools are listed. An OpenAPI document may lie anywhere, and must not get the
    /// service's secret.
    pub(super) fn is_called_at_its_url(&self) -> bool {
        self.setting == "url"
    }
}
