//! The languages that have an SDK, and how a folder shows which it is in.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde_json::Value;

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "typescript")]
    Ts,
}

impl Language {
    pub(super) fn of(folder: &Path) -> Result<Self> {
        let all = [Self::Rust, Self::Python, Self::Ts];
        let has = |file| folder.join(file).is_file();
        let is_whole = |language: &Self| has(language.manifest()) && has(language.code());
        if let Some(language) = all.into_iter().find(is_whole) {
            return Ok(language);
        }
        match all.into_iter().find(|language| has(language.manifest()) || has(language.code())) {
            Some(half) => bail!("a plugin's folder needs both {} and {}", half.manifest(), half.code()),
            None => bail!(
                "this folder holds no plugin; go to one, or make one with `toolcell new NAME --lang rust|python|ts`"
            ),
        }
    }

    pub(super) fn sdk(self) -> &'static str {
        match self {
            Self::Rust => "sdk/rust/",
            Self::Python => "sdk/python/",
            Self::Ts => "sdk/js/",
        }
    }

    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::Ts => "plugin.ts",
        }
    }

    /// The path of the SDK's README, relative to the plugin's folder.
    pub(crate) fn reference(self) -> String {
        format!("{}/{}README.md", super::sdk::FOLDER, self.sdk())
    }

    fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Ts => "package.json",
        }
    }

    /// The package's name, which also names the component's file.
    pub(super) fn package_name(self, folder: &Path) -> Result<String> {
        let file = self.manifest();
        let unreadable = |error: &dyn std::error::Error| anyhow!("cannot read {file}: {error}");
        let text = std::fs::read_to_string(folder.join(file)).map_err(|error| unreadable(&error))?;
        let manifest: Value = match self {
            Self::Ts => toolcell_wire::parse_json(text.as_bytes()).map_err(|error| unreadable(&error))?,
            Self::Rust | Self::Python => toml::from_str(&text).map_err(|error| unreadable(&error))?,
        };
        let name = match self {
            Self::Rust => &manifest["package"]["name"],
            Self::Python => &manifest["project"]["name"],
            Self::Ts => &manifest["name"],
        };
        // An npm package may have a scope.
        let name = name.as_str().and_then(|name| name.rsplit('/').next()).filter(|name| !name.is_empty());
        Ok(name.with_context(|| format!("{file} needs a `name` for the package"))?.to_owned())
    }
}
