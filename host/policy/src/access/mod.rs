//! What a plugin may reach: what the operator granted, narrowed to what a native plugin declared.

mod calls;
mod consent;
mod need;
mod refusal;
mod review;
mod route;

use toolcell_wire::Format;

pub use self::consent::{Supplied, SuppliedSecret};
pub use self::need::{Capability, Need};
use self::refusal::UNDECLARED;
pub use self::refusal::{AccessKind, Refusal};
pub(crate) use self::refusal::{DIR_IS_FULL, MAX_TARGET_BYTES, NOT_PUBLIC, STORE_IS_FULL};
pub use self::review::{NeedReview, Review, Standing};
pub use self::route::Route;
use crate::grants::dirs::parse_guest_path;
use crate::grants::{
    DirGrant, Grants, HttpGrant, HttpRule, MAX_KV_QUOTA, ModelGrant, Quota, Secret, Setting, StorageGrant,
};
use crate::limits::{Limit, Limits};
use crate::origins::{Reach, Target};
use crate::reader::{array, quote, quote_verbatim};
use crate::upstream::Upstream;
use crate::user::User;

/// Decides each access of one plugin.
#[derive(Clone, Debug, Default)]
pub struct Access {
    grants: Grants,
    needs: Vec<Need>,
    /// Whether the plugin is a plain component, which has no way to declare needs.
    is_plain: bool,
    dirs: Vec<DirGrant>,
    /// These are kept apart, so that no guest can be given the directory that holds every user's folder.
    user_dirs: Vec<DirGrant>,
}

impl Access {
    /// The intersection of `grants` and `needs`.
    pub fn new(grants: Grants, needs: Vec<Need>) -> Self {
        Self { grants, needs, ..Self::default() }.with_usable_dirs()
    }

    fn with_usable_dirs(mut self) -> Self {
        let usable = self.grants.dirs.iter().filter(|dir| self.declares_dir(dir, false));
        let narrowed =
            usable.map(|dir| DirGrant { write: dir.write && self.declares_dir(dir, true), ..dir.clone() });
        (self.user_dirs, self.dirs) = narrowed.partition(|dir| dir.is_per_user);
        self
    }

    /// The same plugin in a call for one of `caller`'s users, whose folders come after its other directories.
    pub fn for_user(&self, caller: &str, user: &User) -> Self {
        let mut access = Self { user_dirs: Vec::new(), ..self.clone() };
        access.dirs.extend(self.user_dirs.iter().map(|dir| dir.for_user(caller, user)));
        access
    }

    /// The grants that give each user a folder. A guest sees none of them without [`Access::for_user`].
    pub fn user_dirs(&self) -> &[DirGrant] {
        &self.user_dirs
    }

    /// Allows all of `grants`, as a plain component needs.
    pub fn as_granted(grants: Grants) -> Self {
        Self { grants, is_plain: true, ..Self::default() }.with_usable_dirs()
    }

    /// The same plugin with only its settings, and nothing that reaches outside the guest.
    pub fn config_only(&self) -> Self {
        let grants = Grants { config: self.grants.config.clone(), ..Grants::default() };
        Self { is_plain: self.is_plain, ..Self::new(grants, self.needs.clone()) }
    }

    /// The same plugin while it finds its tools. No caller is there, so it can store nothing and use nobody's rights.
    pub fn for_discovery(&self) -> Self {
        let Grants { env, config, http, secrets, .. } = self.grants.clone();
        let dirs = self.dirs.iter().map(|dir| DirGrant { write: false, ..dir.clone() }).collect();
        Self::new(Grants { dirs, env, config, http, secrets, ..Grants::default() }, self.needs.clone())
    }

    /// The name and value of each setting that names a file for the plugin to find its tools in.
    pub fn file_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.config().filter(|(name, value)| {
            !value.contains("://")
                && self.declares(|it| matches!(it, Capability::FileSetting(it) if it == name))
        })
    }

    /// A plain component counts as declaring all but the transcript, which it has no way to receive.
    fn declares(&self, is_it: impl Fn(&Capability) -> bool) -> bool {
        if self.is_plain {
            return !is_it(&Capability::Transcript);
        }
        self.needs.iter().any(|need| is_it(&need.capability))
    }

    fn declares_dir(&self, dir: &DirGrant, to_write: bool) -> bool {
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
        Refusal::new(AccessKind::Dirs, target, DIR_IS_FULL).fixed_by(enough.is_in_range().then_some(line))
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

    fn declares_env(&self, name: &str) -> bool {
        self.declares(|capability| matches!(capability, Capability::Env(declared) if declared == name))
    }

    /// The settings that the guest sees.
    pub fn config(&self) -> impl Iterator<Item = (&str, &str)> {
        let declared = self.grants.config.iter().filter(|setting| self.declares_config(&setting.name));
        declared.map(|setting| (setting.name.as_str(), setting.value.as_str()))
    }

    fn declares_config(&self, name: &str) -> bool {
        self.declares(|capability| matches!(capability, Capability::Config(it) | Capability::FileSetting(it) if it == name))
    }

    /// The value of one setting. If it is declared and the operator left it out, it is absent and not refused.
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

    /// The plugin's key-value storage.
    pub fn storage(&self) -> Result<StorageGrant, Refusal> {
        let refusal = |reason| Refusal::new(AccessKind::Kv, "key-value storage", reason);
        if !self.declares(|capability| matches!(capability, Capability::KeyValue)) {
            return Err(refusal(UNDECLARED));
        }
        self.grants.kv.ok_or_else(|| refusal("storage is not granted").fixed_by("kv = true".to_owned()))
    }

    /// The refusal of a write that would bring a store to `needed` bytes.
    pub fn refuse_kv_growth(&self, needed: u64) -> Refusal {
        let quota = (needed.min(MAX_KV_QUOTA / 2) * 2).next_power_of_two();
        let larger = StorageGrant { quota, ..self.grants.kv.unwrap_or_default() };
        Refusal::new(AccessKind::Kv, "key-value storage", STORE_IS_FULL)
            .fixed_by((needed <= MAX_KV_QUOTA).then(|| format!("kv = {}", larger.to_toml())))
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
        Refusal::new(AccessKind::Http, target, NOT_PUBLIC)
            .fixed_by(self.http_line(HttpRule::for_target(target, is_unrestricted), !is_literal))
    }

    /// The refusal of a granted request that is over one of the call's `limits`.
    pub fn refuse_over_limit(target: &Target, limits: &Limits, limit: Limit) -> Refusal {
        Refusal::new(AccessKind::Http, target, limit.reason()).fixed_by(limits.line_raising(limit))
    }

    fn http_line(&self, rule: HttpRule, private: bool) -> String {
        let granted = self.grants.http.iter().map(HttpGrant::to_toml);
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

    fn declares_secret(&self, secret: &Secret) -> bool {
        self.declares(|need| matches!(need, Capability::Secret(rule) if rule.origin.matches(&secret.origin)))
    }

    /// Whether a call could change anything beyond its own memory.
    pub fn can_change_things(&self) -> bool {
        self.has_network() || self.can_write()
    }

    /// Whether a call could write to files or storage.
    pub fn can_write(&self) -> bool {
        self.grants.kv.is_some() || self.dirs.iter().chain(&self.user_dirs).any(|dir| dir.write)
    }

    /// Whether any grant leads off this host: to an origin, or to a model.
    pub fn has_network(&self) -> bool {
        !self.grants.http.is_empty() || !self.grants.models.is_empty()
    }

    /// The names and patterns of the models that the guest may ask.
    pub fn models(&self) -> Vec<String> {
        let granted = self.grants.models.iter().filter(|_| self.declares_models());
        granted.map(|grant| grant.model.to_string()).collect()
    }

    fn declares_models(&self) -> bool {
        self.declares(|capability| matches!(capability, Capability::Models))
    }

    /// The first upstream on which `model` is granted and served, with its first API among `apis`.
    pub fn check_model<'a>(
        &self,
        upstreams: &'a [Upstream],
        model: &str,
        apis: &[Format],
    ) -> Result<(&'a Upstream, Format), Refusal> {
        let refusal = |reason| Refusal::new(AccessKind::Models, model, reason);
        if !self.declares_models() {
            return Err(refusal(UNDECLARED));
        }
        let grants = || self.grants.models.iter().filter(|grant| grant.model.matches(model));
        if grants().next().is_none() {
            // No fix is offered for a name with wildcards, since it would grant more than was asked for.
            let fix = (model.len() <= 256 && !model.contains(['*', '?'])).then(|| self.models_line(model));
            return Err(refusal("the model is not granted").fixed_by(fix));
        }
        let is_granted = |upstream: &&Upstream| {
            upstream.serves(model)
                && grants().any(|grant| grant.upstream.as_ref().is_none_or(|name| *name == upstream.name))
        };
        let with_api =
            |upstream: &'a Upstream| Some((upstream, *upstream.apis.iter().find(|api| apis.contains(api))?));
        let found = upstreams.iter().filter(is_granted).find_map(with_api);
        found.ok_or_else(|| refusal("no granted upstream serves the model in an API that can do this"))
    }

    pub(crate) fn models_line(&self, model: &str) -> String {
        format!(
            "models = {}",
            array(self.grants.models.iter().map(ModelGrant::to_toml).chain([quote(model)]))
        )
    }

    /// Whether the guest is given the conversation.
    pub fn has_transcript(&self) -> bool {
        self.grants.transcript && self.declares(|capability| matches!(capability, Capability::Transcript))
    }
}

/// Whether `dir` is what a plugin means by `path`.
fn is_at(dir: &DirGrant, path: Option<&str>) -> bool {
    path.is_none_or(|path| parse_guest_path(path).is_ok_and(|path| path == dir.guest))
}

/// The `env` or `config` line with `name` added. Its value is the operator's to fill in.
fn settings_line(key: &str, settings: &[Setting], name: &str) -> String {
    let existing =
        settings.iter().map(|setting| format!("{} = {}, ", quote_verbatim(&setting.name), setting.written));
    format!("{key} = {{ {}{} = \"VALUE\" }}", existing.collect::<String>(), quote_verbatim(name))
}
