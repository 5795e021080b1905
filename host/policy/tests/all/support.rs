//! Short ways to write a config, a need and a request.

use std::path::PathBuf;

use tempfile::TempDir;
use toolcell_policy::{Access, Capability, Config, HttpRule, Need, PluginConfig, Target};

/// What `${TOKEN}` holds.
pub(crate) const TOKEN: &str = "hunter2-9f8e7d";

pub(crate) fn env(name: &str) -> Option<String> {
    let value = match name {
        "TOKEN" | "NOTES_TOKEN" => TOKEN,
        "SUPPORT_KEY" => "support-key",
        "PORT" => "9000",
        "EMPTY" => "",
        "NESTED" => "${TOKEN}",
        _ => return None,
    };
    Some(value.to_owned())
}

pub(crate) fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, "toolcell.toml".as_ref(), &env).map_err(|error| error.to_string())
}

/// A config whose one plugin has `lines`, starting on line 3.
pub(crate) fn with_plugin(lines: &str) -> String {
    format!("[plugins.p]\nsource = \"builtin:files\"\n{lines}\n")
}

#[track_caller]
pub(crate) fn plugin(lines: &str) -> PluginConfig {
    parse(&with_plugin(lines)).unwrap_or_else(|error| panic!("{error}\n{lines}")).plugins.remove(0)
}

#[track_caller]
pub(crate) fn assert_refused(result: Result<Config, String>, words: &str) {
    let error = result.expect_err(words);
    assert!(error.contains(words), "expected {words:?} in {error:?}");
}

pub(crate) fn needs(capabilities: impl IntoIterator<Item = Capability>) -> Vec<Need> {
    let need = |capability| Need { capability, reason: "to work".into(), optional: false };
    capabilities.into_iter().map(need).collect()
}

#[track_caller]
pub(crate) fn access(lines: &str, declared: impl IntoIterator<Item = Capability>) -> Access {
    Access::new(plugin(lines).grants, needs(declared))
}

pub(crate) fn rule(origin: &str) -> HttpRule {
    HttpRule::new(origin, &[], &[]).unwrap()
}

pub(crate) fn http(origin: &str) -> Capability {
    Capability::Http(rule(origin))
}

pub(crate) fn directory(path: Option<&str>, write: bool) -> Capability {
    Capability::Directory { path: path.map(str::to_owned), write }
}

pub(crate) fn request(method: &str, url: &str) -> Target {
    let (scheme, rest) = url.split_once("://").unwrap();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Target::new(method, scheme, authority, path).unwrap()
}

pub(crate) fn get(url: &str) -> Target {
    request("GET", url)
}

/// A temporary directory around a config file.
pub(crate) struct Site {
    pub(crate) root: PathBuf,
    _dir: TempDir,
}

impl Site {
    pub(crate) fn with_dirs(dirs: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let root = dir.path().canonicalize().unwrap();
        dirs.iter().for_each(|name| std::fs::create_dir_all(root.join(name)).unwrap());
        Self { root, _dir: dir }
    }

    pub(crate) fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
    }

    pub(crate) fn parse(&self, text: &str) -> Result<Config, String> {
        Config::parse(text, &self.root.join("toolcell.toml"), &env).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub(crate) fn access(&self, lines: &str, declared: impl IntoIterator<Item = Capability>) -> Access {
        Access::new(self.parse(&with_plugin(lines)).unwrap().plugins.remove(0).grants, needs(declared))
    }
}

/// The `dirs` line for pairs of a host path and an access, seen as `/0`, `/1` and so on.
pub(crate) fn dirs_line(grants: &[(&str, &str)]) -> String {
    let entries = grants.iter().enumerate();
    let entries = entries
        .map(|(i, (host, access))| format!("{{ host = '{host}', guest = '/{i}', access = '{access}' }}"));
    format!("dirs = [{}]", entries.collect::<Vec<_>>().join(", "))
}
