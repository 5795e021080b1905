//! The grants of one test case: what the plugin declared, with the case's data behind it.

use std::collections::BTreeMap;
use std::path::Path;

use toolcell_policy::{Capability, Grants, HttpRule, Need, Target, parse_guest_path};

/// The grants that a case can do without.
pub(crate) const KINDS: [&str; 7] = ["dirs", "env", "config", "http", "kv", "models", "transcript"];

/// Where a plugin that takes any directory finds one, if the case names none.
const DEFAULT_DIR: &str = "/data";

/// What a case sets up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Setup {
    /// The guest's directories that hold the case's files.
    pub(crate) dirs: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) config: Vec<(String, String)>,
    /// The requests that have a mock, except those to models.
    pub(crate) mocked: Vec<Target>,
    pub(crate) has_models: bool,
    pub(crate) has_kv: bool,
    /// The grants to leave out, from [`KINDS`].
    pub(crate) without: Vec<&'static str>,
}

impl Setup {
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
                Capability::Http(rule) if self.has("http") => grants.allow_http(rule),
                Capability::KeyValue if self.has("kv") => grants.allow_storage(),
                Capability::Models if self.has("models") => grants.allow_models(),
                Capability::Transcript if self.has("transcript") => grants.allow_transcript(),
                _ => {}
            }
        }
        for (guest, write) in dirs {
            grants.allow_dir(root.join(guest.trim_start_matches('/')), guest, write);
        }
        grants.set_settings(
            if self.has("env") { &self.env } else { &[] },
            if self.has("config") { &self.config } else { &[] },
        );
        grants
    }

    /// What the case sets up and the plugin would never see.
    pub(crate) fn undeclared(&self, needs: &[Need]) -> Vec<String> {
        let lacks = |is_it: &dyn Fn(&Capability) -> bool| !needs.iter().any(|need| is_it(&need.capability));
        let env =
            self.env.iter().filter(|(name, _)| lacks(&|it| matches!(it, Capability::Env(it) if it == name)));
        let config = self
            .config
            .iter()
            .filter(|(name, _)| lacks(&|it| matches!(it, Capability::Config(it) if it == name)));
        let holds =
            |path: Option<&str>, dir: &str| self.mounts(path).iter().any(|at| Path::new(dir).starts_with(at));
        let dirs = self.dirs.iter().filter(|dir| {
            lacks(&|it| matches!(it, Capability::Directory { path, .. } if holds(path.as_deref(), dir)))
        });
        let kv = self.has_kv && lacks(&|it| matches!(it, Capability::KeyValue));
        let mut found: Vec<_> = env.map(|(name, _)| format!("the variable {name}")).collect();
        found.extend(config.map(|(name, _)| format!("the setting {name}")));
        found.extend(dirs.map(|dir| format!("the directory {dir}")));
        found.extend(kv.then(|| "key-value storage".to_owned()));
        found
    }

    fn has(&self, kind: &str) -> bool {
        !self.without.contains(&kind)
    }

    fn capabilities(&self) -> Vec<Capability> {
        let http = self.mocked.iter().map(|target| Capability::Http(HttpRule::for_target(target, true)));
        let dirs = (!self.dirs.is_empty()).then_some(Capability::Directory { path: None, write: true });
        let others = [
            dirs,
            self.has_kv.then_some(Capability::KeyValue),
            self.has_models.then_some(Capability::Models),
        ];
        http.chain(others.into_iter().flatten()).collect()
    }

    /// Where a need for `path` is met. Without a path, that is the top of each of the case's directories.
    fn mounts(&self, path: Option<&str>) -> Vec<String> {
        let top = |dir: &String| format!("/{}", dir.split('/').nth(1).unwrap_or_default());
        match path {
            Some(path) => parse_guest_path(path).into_iter().collect(),
            None if self.dirs.is_empty() => vec![DEFAULT_DIR.to_owned()],
            None => self.dirs.iter().map(top).collect(),
        }
    }
}
