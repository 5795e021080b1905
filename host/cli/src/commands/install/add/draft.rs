//! The table that `add` would write, while the operator's answers still change it.

use anyhow::{Context, anyhow};
use toolcell_policy::{Config, Grants, PluginConfig};

use super::super::edit;
use super::super::files::Files;
use crate::Result;

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub(super) files: &'a Files,
    /// The config's text without the table.
    pub(super) before: &'a str,
    pub(super) name: &'a str,
    /// Each is a key and its value.
    pub(super) lines: Vec<String>,
}

impl Draft<'_> {
    /// The config's text with the table.
    pub(super) fn text(&self) -> Result<String> {
        edit::add(self.before, self.name, &self.lines)
    }

    /// The whole config, and the new table in it.
    pub(super) fn parse(&self) -> Result<(Config, PluginConfig)> {
        let config = self.files.parse_draft(&self.text()?)?;
        let table = config.plugins.iter().find(|plugin| plugin.name == self.name).cloned();
        Ok((config, table.context("the table was not added")?))
    }

    /// Puts `line` in place of any line with its key.
    pub(super) fn set(&mut self, line: String) {
        match self.lines.iter_mut().find(|old| old.split(' ').next() == line.split(' ').next()) {
            Some(old) => *old = line,
            None => self.lines.push(line),
        }
    }

    /// Rewrites the lines of the grants that `change` changes.
    pub(super) fn label(
        &mut self,
        change: impl FnOnce(&mut Grants) -> std::result::Result<(), String>,
    ) -> Result<()> {
        let earlier = self.parse()?.1.grants;
        let mut grants = earlier.clone();
        change(&mut grants).map_err(|reason| anyhow!("nothing was changed: {reason}"))?;
        grants.lines_changed_since(&earlier).into_iter().for_each(|line| self.set(line));
        Ok(())
    }
}
