//! The grants of one test case. The plugin is granted what it declares, and the case supplies the data.

use std::collections::BTreeMap;
use std::path::Path;

use toolcell_policy::{Capability, Grants, HttpRule, Need, ToolPatterns, parse_guest_path};

use super::Case;

/// The directory of a plugin that asks for any directory, if the case names none.
const DEFAULT_DIR: &str = "/data";
const MODELS_ORIGIN: &str = "http://models.toolcell.invalid";

impl Case {
    /// `root` stands for the guest's `/`. `needs` is None for a plain component, which is granted what the case sets up.
    pub(crate) fn grants(&self, needs: Option<&[Need]>, root: &Path) -> Grants {
        let declared = needs.map(|needs| needs.iter().map(|need| need.capability.clone()).collect());
        let (mut grants, mut dirs) = (Grants::default(), BTreeMap::<String, bool>::new());
        for capability in declared.unwrap_or_else(|| self.capabilities()) {
            match capability {
                Capability::Directory { path, write } if self.has("dirs") => {
                    for guest in self.mounts(path.as_deref()) {
                        *dirs.entry(guest).or_default() |= write;
                    }
                }
                Capability::Http(rule) if self.has("http") => {
                    // No wildcard reaches a private address, so an operator would grant it by its name.
                    let named = self.flow.places().filter_map(|place| HttpRule::new(place, &[], &[]).ok());
                    let private = named.filter(|it| it.names_private_host() && rule.origin() == "*");
                    private.chain([rule.clone()]).for_each(|rule| grants.allow_http(rule));
                }
                Capability::KeyValue if self.has("kv") => grants.allow_storage(),
                Capability::Models if self.has("models") => grants.allow_models(),
                Capability::Transcript if self.has("transcript") => grants.allow_transcript(),
                Capability::Calls(_) if self.has("calls") => grants.allow_calls(),
                Capability::ConversationState if self.has("conversation_state") => {
                    grants.allow_conversation_state()
                }
                _ => {}
            }
        }
        for (guest, write) in
            self.mounts.clone().filter(|_| self.has("dirs")).unwrap_or_else(|| Vec::from_iter(dirs))
        {
            grants.allow_dir(root.join(guest.trim_start_matches('/')), guest, write);
        }
        let [env, config] = [("env", &self.env), ("config", &self.config)]
            .map(|(kind, settings)| if self.has(kind) { &settings[..] } else { &[] });
        grants.set_settings(env, config);
        grants
    }

    /// Names what the case sets up and the plugin would never see. `needs` is None for a plain component.
    pub(crate) fn undeclared(&self, needs: Option<&[Need]>) -> Vec<String> {
        let capabilities = || needs.unwrap_or_default().iter().map(|need| &need.capability);
        let lacks = |wanted: Capability| !capabilities().any(|declared| declared.covers(&wanted));
        let is_mounted = |dir: &str| {
            let holds = |path| self.mounts(path).iter().any(|mount| Path::new(dir).starts_with(mount));
            capabilities()
                .any(|it| matches!(it, Capability::Directory { path, .. } if holds(path.as_deref())))
        };
        let mut found = Vec::new();
        if needs.is_some() {
            let env = self.env.iter().filter(|(name, _)| lacks(Capability::Env(name.clone())));
            let config = self.config.iter().filter(|(name, _)| lacks(Capability::Config(name.clone())));
            let dirs = self.all_dirs.iter().filter(|dir| !is_mounted(dir));
            found.extend(env.map(|(name, _)| format!("the variable {name}")));
            found.extend(config.map(|(name, _)| format!("the setting {name}")));
            found.extend(dirs.map(|dir| format!("the directory {dir}")));
            found
                .extend((self.has_kv && lacks(Capability::KeyValue)).then(|| "key-value storage".to_owned()));
            let declares_calls = capabilities().any(|it| matches!(it, Capability::Calls(_)));
            found.extend(
                (!self.calls.is_empty() && !declares_calls).then(|| "calls to other tools".to_owned()),
            );
        }
        if self.transcript.is_some() && lacks(Capability::Transcript) {
            found.push("a transcript".to_owned());
        }
        found
    }

    fn has(&self, kind: &str) -> bool {
        !self.without.contains(&kind)
    }

    /// The capabilities that the case's mocks, files, storage and labels imply.
    fn capabilities(&self) -> Vec<Capability> {
        let mocked = self.mocks.iter().map(|mock| match mock.target.origin() == MODELS_ORIGIN {
            true => Capability::Models,
            false => Capability::Http(HttpRule::for_target(&mock.target, true)),
        });
        let dirs = (!self.all_dirs.is_empty()).then_some(Capability::Directory { path: None, write: true });
        let mut found: Vec<_> =
            mocked.chain(dirs).chain(self.has_kv.then_some(Capability::KeyValue)).collect();
        found.extend((!self.calls.is_empty()).then(|| Capability::Calls(ToolPatterns::all())));
        // A request that is held uses no mock, so only these keys can grant its origin.
        found.extend(
            self.flow.places().filter_map(|it| HttpRule::new(it, &[], &[]).ok()).map(Capability::Http),
        );
        found
    }

    /// The guest paths at which a need for `path` is mounted. A need without a path gets each top-level directory of the case.
    fn mounts(&self, path: Option<&str>) -> Vec<String> {
        let top = |dir: &String| format!("/{}", dir.split('/').nth(1).unwrap_or_default());
        match path {
            Some(path) => parse_guest_path(path).into_iter().collect(),
            None if self.all_dirs.is_empty() => vec![DEFAULT_DIR.to_owned()],
            None => self.all_dirs.iter().map(top).collect(),
        }
    }
}
