//! The grants of one test case: what the plugin declared, with the case's data behind it.
//!
//! Nothing in `toolcell.toml` leads here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::access::{Capability, Need, Refusal, UNDECLARED};
use crate::grants::dirs::{SymlinkWalk as Route, parse_guest_path};
use crate::grants::{DEFAULT_KV_QUOTA, DirGrant, Grants, HttpGrant, HttpRule, ModelGrant, Quota, Setting};
use crate::origins::Target;
use crate::reader::quote;
pub use crate::reader::{Document, Node, Table};

/// The grants that a case can do without.
pub const KINDS: [&str; 7] = ["dirs", "env", "config", "http", "kv", "models", "transcript"];

/// Where a plugin that takes any directory finds one, if the case names none.
const DEFAULT_DIR: &str = "/data";

/// What a case sets up.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Stands for the guest's `/`.
    pub root: PathBuf,
    /// The guest's directories that hold the case's files.
    pub dirs: Vec<String>,
    pub env: Vec<(String, String)>,
    pub config: Vec<(String, String)>,
    /// The requests that have a mock, but for those to models.
    pub mocked: Vec<Target>,
    pub has_models: bool,
    pub has_kv: bool,
    /// Some of [`KINDS`].
    pub without: Vec<&'static str>,
}

/// Access that a guest was allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Use {
    Dir {
        guest: String,
        write: bool,
    },
    /// None is all the settings at once.
    Config(Option<String>),
    Http(Target),
    Kv,
    Models,
}

/// How far a need was seen in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Used,
    /// It asks to write.
    OnlyRead,
    Unused,
    /// The guest is handed it whole, so the host cannot tell.
    Unknowable,
}

impl Setup {
    /// `needs` is None for a plain component, which is granted what the case sets up.
    pub fn grants(&self, needs: Option<&[Need]>) -> Grants {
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
                    grants.http.push(HttpGrant { written: rule.to_toml(false), rule, private: false });
                }
                Capability::KeyValue if self.has("kv") => grants.kv_quota = Some(DEFAULT_KV_QUOTA),
                Capability::Models if self.has("models") => grants.models = vec![ModelGrant::any()],
                Capability::Transcript => grants.transcript = self.has("transcript"),
                _ => {}
            }
        }
        grants.dirs = dirs.into_iter().map(|(guest, write)| self.dir(guest, write)).collect();
        (grants.env, grants.config) =
            (self.settings("env", &self.env), self.settings("config", &self.config));
        grants
    }

    /// What the case sets up and the plugin would never see.
    pub fn undeclared(&self, needs: &[Need]) -> Vec<String> {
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

    fn dir(&self, guest: String, write: bool) -> DirGrant {
        let host = self.root.join(guest.trim_start_matches('/'));
        let (route, written) = (Route::to(&host), quote("DIRECTORY"));
        DirGrant { host, guest, write, quota: Quota::default(), may_be_writable: write, route, written }
    }

    fn settings(&self, kind: &str, given: &[(String, String)]) -> Vec<Setting> {
        let setting = |(name, value): &(String, String)| Setting {
            name: name.clone(),
            value: value.clone(),
            written: quote(value),
        };
        given.iter().filter(|_| self.has(kind)).map(setting).collect()
    }
}

/// `text` as an absolute path of the guest's, with no `.`, `..` or trailing slash.
pub fn guest_path(text: &str) -> Result<String, String> {
    parse_guest_path(text)
}

/// Whether no grant could have allowed it, because the plugin does not ask for it.
pub fn is_undeclared(refusal: &Refusal) -> bool {
    refusal.reason == UNDECLARED
}

pub fn seen(need: &Need, uses: &[Use]) -> Seen {
    let is_use = |used: &Use, must_write: bool| match (&need.capability, used) {
        (Capability::Directory { path, .. }, Use::Dir { guest, write }) => {
            (*write || !must_write)
                && path.as_deref().is_none_or(|path| parse_guest_path(path).as_ref() == Ok(guest))
        }
        (Capability::Config(name), Use::Config(read)) => read.as_ref().is_none_or(|read| read == name),
        (Capability::Http(rule) | Capability::Secret(rule), Use::Http(target)) => rule.allows(target),
        (Capability::KeyValue, Use::Kv) | (Capability::Models, Use::Models) => true,
        _ => false,
    };
    let any = |must_write| uses.iter().any(|used| is_use(used, must_write));
    match need.capability {
        Capability::Env(_) | Capability::Transcript | Capability::Unknown(_) => Seen::Unknowable,
        _ if !any(false) => Seen::Unused,
        Capability::Directory { write: true, .. } if !any(true) => Seen::OnlyRead,
        _ => Seen::Used,
    }
}
