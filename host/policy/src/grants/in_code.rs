//! Grants that a program puts together, as `toolcell test` does. The checks on a config's grants do not apply.

use std::path::PathBuf;

use super::{DirGrant, Grants, HttpGrant, HttpRule, ModelGrant, Setting, StorageGrant, ToolPatterns};
use crate::reader::quote;

impl Grants {
    /// Grants `host` as `guest`, with the default quota.
    pub fn allow_dir(&mut self, host: PathBuf, guest: String, write: bool) {
        self.dirs.push(DirGrant::of(host, guest, write));
    }

    /// Grants requests under `rule`, to public addresses.
    pub fn allow_http(&mut self, rule: HttpRule) {
        self.http.push(HttpGrant::of(rule));
    }

    /// Grants storage, with the default quota.
    pub fn allow_storage(&mut self) {
        self.kv = Some(StorageGrant::default());
    }

    /// Grants every model.
    pub fn allow_models(&mut self) {
        self.models = vec![ModelGrant { upstream: None, model: wildmatch::WildMatch::new("*") }];
    }

    /// Grants the transcript.
    pub fn allow_transcript(&mut self) {
        self.transcript = true;
    }

    /// Grants calls to every tool.
    pub fn allow_calls(&mut self) {
        self.calls = ToolPatterns::all();
    }

    /// Grants a value for each conversation.
    pub fn allow_conversation_state(&mut self) {
        self.conversation_state = true;
    }

    /// Grants these variables and settings, each a name and a value.
    pub fn set_settings(&mut self, env: &[(String, String)], config: &[(String, String)]) {
        let setting = |(name, value): &(String, String)| Setting {
            name: name.clone(),
            value: value.clone(),
            written: quote(value),
        };
        (self.env, self.config) = (env.iter().map(setting).collect(), config.iter().map(setting).collect());
    }
}
