//! What a plugin may reach: what the operator granted, narrowed to what a native plugin declared.

use std::net::IpAddr;

use crate::address::is_public;
use crate::dirs::{DirGrant, Quota, parse_guest_path};
use crate::http_grant::{HttpGrant, HttpRule};
use crate::limits::{Limit, Limits};
use crate::origin::OriginPattern;
use crate::plugin::{Grants, MAX_KV_QUOTA, Setting};
use crate::reader::{array, quote_verbatim};
use crate::secret::Secret;
use crate::target::Target;
use crate::units::format_size;

pub(crate) const UNDECLARED: &str = "the plugin does not declare this need, so no grant can allow it";

/// Access that a plugin asks for.
#[derive(Clone, Debug)]
pub struct Need {
    /// What it asks for.
    pub capability: Capability,
    /// The plugin's own words: untrusted text.
    pub reason: String,
    /// Whether the plugin is of use without it.
    pub optional: bool,
}

/// A kind of access, as in the plugin contract.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "wit/plugin.wit documents each")]
pub enum Capability {
    Directory {
        path: Option<String>,
        write: bool,
    },
    Env(String),
    Config(String),
    Http(HttpRule),
    Secret(HttpRule),
    KeyValue,
    Transcript,
    Models,
    /// One that this host has no grant for.
    Unknown(String),
}

/// The addresses that one request may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    /// The public internet only.
    Public,
    /// This machine only: what `localhost` must mean.
    Loopback,
    /// The operator made an exception.
    Any,
}

impl Reach {
    /// Whether a connection to `address` is allowed.
    pub fn allows(self, address: IpAddr) -> bool {
        match self {
            Self::Public => is_public(address),
            Self::Loopback => address.is_loopback(),
            Self::Any => true,
        }
    }
}

/// What was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each is named for its grant")]
pub enum AccessKind {
    Dirs,
    Http,
    Kv,
    Config,
    Models,
    Sockets,
}

/// One access that a guest tried and did not get.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Refusal {
    /// The kind of access.
    pub access: AccessKind,
    /// What the guest asked for: untrusted text.
    pub target: String,
    /// Why not.
    pub reason: String,
    /// The line of the plugin's table that would allow it, in place of any line with that key.
    pub fix: Option<String>,
}

impl Refusal {
    /// A refusal that no config line can lift.
    pub fn new(access: AccessKind, target: impl ToString, reason: impl ToString) -> Self {
        let mut target = target.to_string();
        target.truncate(target.floor_char_boundary(300));
        Self { access, target, reason: reason.to_string(), fix: None }
    }

    pub(crate) fn fixed_by(self, line: impl Into<Option<String>>) -> Self {
        Self { fix: line.into(), ..self }
    }
}

/// Decides each access of one plugin.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub(crate) grants: Grants,
    pub(crate) needs: Vec<Need>,
    /// The plugin has no way to declare needs.
    pub(crate) is_plain: bool,
    dirs: Vec<DirGrant>,
}

impl Access {
    /// The intersection of `grants` and `needs`.
    pub fn new(grants: Grants, needs: Vec<Need>) -> Self {
        let mut access = Self { grants, needs, is_plain: false, dirs: Vec::new() };
        let usable = access.grants.dirs.iter().filter(|dir| access.declares_dir(dir, false)).map(|dir| {
            let mut dir = dir.clone();
            dir.write &= access.declares_dir(&dir, true);
            dir
        });
        access.dirs = usable.collect();
        access
    }

    /// All of `grants`, for a plain component.
    pub fn as_granted(grants: Grants) -> Self {
        Self { dirs: grants.dirs.clone(), grants, needs: Vec::new(), is_plain: true }
    }

    /// Its settings, and nothing that reaches outside the guest.
    pub fn config_only(&self) -> Self {
        let grants = Grants { config: self.grants.config.clone(), ..Grants::default() };
        Self { is_plain: self.is_plain, ..Self::new(grants, self.needs.clone()) }
    }

    /// A plain component counts as declaring all but the transcript, which it has no way to receive.
    pub(crate) fn declares(&self, is_it: impl Fn(&Capability) -> bool) -> bool {
        if self.is_plain {
            return !is_it(&Capability::Transcript);
        }
        self.needs.iter().any(|need| is_it(&need.capability))
    }

    pub(crate) fn declares_dir(&self, dir: &DirGrant, to_write: bool) -> bool {
        self.declares(|capability| {
            matches!(capability, Capability::Directory { path, write }
                if is_at(dir, path.as_deref()) && (*write || !to_write))
        })
    }

    /// The directories that the guest sees.
    pub fn dirs(&self) -> &[DirGrant] {
        &self.dirs
    }

    /// The refusal of a change to `target` in the read-only `dir`.
    pub fn refuse_write(&self, dir: &DirGrant, target: &str) -> Refusal {
        if !self.declares_dir(dir, true) {
            return Refusal::new(AccessKind::Dirs, target, UNDECLARED);
        }
        Refusal::new(AccessKind::Dirs, target, "the directory is granted for reading only")
            .fixed_by(self.line_making_writable(dir))
    }

    /// The refusal of a change to `target` that needs `dir` to have the quota `enough`.
    pub fn refuse_growth(&self, dir: &DirGrant, target: &str, enough: Quota) -> Refusal {
        let line = self.dirs_line(&dir.guest, |dir| {
            dir.quota.bytes = enough.bytes.max(dir.quota.bytes);
            dir.quota.files = enough.files.max(dir.quota.files);
        });
        Refusal::new(AccessKind::Dirs, target, "the directory's quota is used up")
            .fixed_by(enough.is_in_range().then_some(line))
    }

    pub(crate) fn line_making_writable(&self, dir: &DirGrant) -> Option<String> {
        dir.may_be_writable.then(|| self.dirs_line(&dir.guest, |dir| dir.write = true))
    }

    fn dirs_line(&self, guest: &str, change: impl Fn(&mut DirGrant)) -> String {
        let mut dirs = self.grants.dirs.clone();
        dirs.iter_mut().filter(|dir| dir.guest == guest).for_each(change);
        format!("dirs = {}", array(dirs.iter().map(DirGrant::to_toml)))
    }

    /// The variables that the guest sees.
    pub fn env(&self) -> impl Iterator<Item = (&str, &str)> {
        let declared = self.grants.env.iter().filter(|setting| self.declares_env(&setting.name));
        declared.map(|setting| (setting.name.as_str(), setting.value.as_str()))
    }

    pub(crate) fn declares_env(&self, name: &str) -> bool {
        self.declares(|capability| matches!(capability, Capability::Env(declared) if declared == name))
    }

    /// The settings that the guest sees.
    pub fn config(&self) -> impl Iterator<Item = (&str, &str)> {
        let declared = self.grants.config.iter().filter(|setting| self.declares_config(&setting.name));
        declared.map(|setting| (setting.name.as_str(), setting.value.as_str()))
    }

    pub(crate) fn declares_config(&self, name: &str) -> bool {
        self.declares(|capability| matches!(capability, Capability::Config(declared) if declared == name))
    }

    /// One setting. A declared one that the operator left out is absent, not refused.
    pub fn config_value(&self, name: &str) -> Result<Option<&str>, Refusal> {
        if !self.declares_config(name) {
            return Err(Refusal::new(AccessKind::Config, name, UNDECLARED));
        }
        let value = self.config().find(|(key, _)| *key == name).map(|(_, value)| value);
        // Only the refusal can tell the operator which settings a plain component reads.
        if self.is_plain && value.is_none() {
            let is_printable = name.len() <= 128 && name.bytes().all(|byte| byte.is_ascii_graphic());
            let fix = is_printable.then(|| settings_line("config", &self.grants.config, name));
            return Err(Refusal::new(AccessKind::Config, name, "the setting is not granted").fixed_by(fix));
        }
        Ok(value)
    }

    /// The bytes of storage that each caller has.
    pub fn kv_quota(&self) -> Result<u64, Refusal> {
        let refusal = |reason| Refusal::new(AccessKind::Kv, "key-value storage", reason);
        if !self.declares(|capability| matches!(capability, Capability::KeyValue)) {
            return Err(refusal(UNDECLARED));
        }
        self.grants.kv_quota.ok_or_else(|| refusal("storage is not granted").fixed_by("kv = true".to_owned()))
    }

    /// The refusal of a write that would bring a caller's storage to `needed` bytes.
    pub fn refuse_kv_growth(&self, needed: u64) -> Refusal {
        let quota = format_size((needed.min(MAX_KV_QUOTA / 2) * 2).next_power_of_two());
        Refusal::new(AccessKind::Kv, "key-value storage", "the storage quota is used up")
            .fixed_by((needed <= MAX_KV_QUOTA).then(|| format!("kv = {{ quota = \"{quota}\" }}")))
    }

    /// Decides one request. A name's addresses must then be checked against the [`Reach`].
    pub fn check_http(&self, target: &Target) -> Result<Reach, Refusal> {
        let refusal = |reason| Refusal::new(AccessKind::Http, target, reason);
        if !self.declares(|capability| matches!(capability, Capability::Http(rule) if rule.allows(target))) {
            return Err(refusal(UNDECLARED));
        }
        let allowing = self.grants.http.iter().filter(|grant| grant.rule.allows(target));
        match allowing.map(|grant| grant.reach(target)).max() {
            Some(reach) if target.origin.address().is_none_or(|address| reach.allows(address)) => Ok(reach),
            Some(_) => Err(self.refuse_address(target)),
            None if !self.grants.http.iter().any(|grant| grant.rule.origin.matches(&target.origin)) => {
                let rule = HttpRule::for_target(target, true);
                Err(refusal("the origin is not granted").fixed_by(self.http_line(rule, false)))
            }
            None if target.has_ambiguous_path() => {
                Err(refusal("a server could read the path as another one"))
            }
            None => {
                let on_origin =
                    |grant: &HttpGrant| grant.private && grant.rule.origin.matches(&target.origin);
                let line = self
                    .http_line(HttpRule::for_target(target, false), self.grants.http.iter().any(on_origin));
                Err(refusal("the method or path is not granted on this origin").fixed_by(line))
            }
        }
    }

    /// The refusal of a granted request whose host has an address outside its [`Reach`].
    pub fn refuse_address(&self, target: &Target) -> Refusal {
        let is_literal = target.origin.address().is_some() || target.origin.is_localhost();
        let whole_origin = HttpRule::for_target(target, true);
        let is_unrestricted = self.grants.http.iter().any(|grant| grant.rule.covers(&whole_origin));
        Refusal::new(AccessKind::Http, target, "the address is not public")
            .fixed_by(self.http_line(HttpRule::for_target(target, is_unrestricted), !is_literal))
    }

    /// The refusal of a granted request that is over one of the call's `limits`.
    pub fn refuse_over_limit(target: &Target, limits: &Limits, limit: Limit) -> Refusal {
        let reason = match limit {
            Limit::HttpRequests => "the call has made all the requests that it may",
            Limit::HttpBytes => "the call has moved all the bytes that it may",
        };
        Refusal::new(AccessKind::Http, target, reason).fixed_by(limits.line_raising(limit))
    }

    pub(crate) fn http_line(&self, rule: HttpRule, private: bool) -> String {
        let granted = self.grants.http.iter().map(|grant| grant.written.clone());
        format!("http = {}", array(granted.chain([rule.to_toml(private)])))
    }

    /// Every secret that the operator gave the plugin, none of which its guest may read.
    pub fn secrets(&self) -> &[Secret] {
        &self.grants.secrets
    }

    /// The secrets to add to an allowed request.
    pub fn secrets_for<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Secret> {
        self.secrets().iter().filter(|secret| secret.origin == target.origin && self.declares_secret(secret))
    }

    pub(crate) fn declares_secret(&self, secret: &Secret) -> bool {
        let origin = OriginPattern::from(secret.origin.clone());
        self.declares(
            |capability| matches!(capability, Capability::Secret(rule) if rule.origin.covers(&origin)),
        )
    }
}

/// Whether `dir` is what a plugin means by `path`.
pub(crate) fn is_at(dir: &DirGrant, path: Option<&str>) -> bool {
    path.is_none_or(|path| parse_guest_path(path).is_ok_and(|path| path == dir.guest))
}

/// The `env` or `config` line with `name` added. Its value is the operator's to fill in.
pub(crate) fn settings_line(key: &str, settings: &[Setting], name: &str) -> String {
    let existing =
        settings.iter().map(|setting| format!("{} = {}, ", quote_verbatim(&setting.name), setting.written));
    format!("{key} = {{ {}{} = \"VALUE\" }}", existing.collect::<String>(), quote_verbatim(name))
}
