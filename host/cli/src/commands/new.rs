//! `toolcell new`.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use toolcell_engine::escape_line;

use crate::build::{Language, sdk};
use crate::{Result, print_and_succeed};

/// A plugin's name and its tool's may have 64 characters together, so this leaves room for the tool's.
const MAX_NAME_LENGTH: usize = 40;

#[derive(clap::Args)]
pub(crate) struct New {
    /// The folder to make. Its last part names the plugin
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, ignore_case = true)]
    lang: Language,
}

impl New {
    pub(crate) fn run(self) -> Result {
        let Self { folder, lang } = &self;
        let (name, shown) = (self.name()?, escape_line(&folder.display().to_string()));
        let is_empty = folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let is_free = is_empty || folder.symlink_metadata().is_err();
        ensure!(is_free, "{shown} exists already; choose another name, or remove it");
        // A tool that is named like its plugin is exposed without a prefix.
        let tool = if name == "count" { name.to_owned() } else { format!("{name}_count") };
        let written = sdk::template(*lang).try_for_each(|(path, text)| {
            let text = text.replace("PLUGIN_NAME", name).replace("TOOL_NAME", &tool);
            let text = text.replace("CODE_FILE", lang.code()).replace("SDK_REFERENCE", &lang.reference());
            sdk::write(&folder.join(path), &text)
        });
        written
            .and_then(|()| sdk::install(folder, *lang))
            .map_err(|error| anyhow!("cannot write {shown}: {error}"))?;
        print_and_succeed(format_args!(
            "Made {shown}, with its tool in {}. Next:\n\n  cd {shown}\n  toolcell test",
            lang.code()
        ))
    }

    /// The plugin's name, which must be one that cargo, pip, npm and the host all accept.
    fn name(&self) -> Result<&str> {
        let name = self.folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_valid = name.len() <= MAX_NAME_LENGTH
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.ends_with(is_plain)
            && name.chars().all(|c| is_plain(c) || c == '_' || c == '-');
        ensure!(
            is_valid,
            "a plugin's name is up to {MAX_NAME_LENGTH} lower-case letters and digits, with `_` or `-` between them, and \
             starts with a letter, such as `word_count`"
        );
        Ok(name)
    }
}
