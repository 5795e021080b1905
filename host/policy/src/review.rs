//! What a plugin asks for, set against what it was granted.

use serde::Serialize;

use crate::access::{Access, Capability, Need, is_at, settings_line};
use crate::dirs::{DirGrant, parse_guest_path};
use crate::origin::OriginPattern;
use crate::plugin::Setting;
use crate::reader::{array, is_variable_name, quote};
use crate::secret::Secret;

/// A plugin's needs and grants, side by side.
#[derive(Clone, Debug, Serialize)]
pub struct Review {
    /// In the plugin's order.
    pub needs: Vec<NeedReview>,
    /// Grants that have no effect, because the plugin does not ask for them.
    pub unused: Vec<String>,
    /// All that a plain component has, since it cannot ask. None for a native plugin.
    pub granted: Option<Vec<String>>,
}

/// One need and how far it is met.
#[derive(Clone, Debug, Serialize)]
pub struct NeedReview {
    /// What the plugin asks for. It may hold the plugin's own text.
    pub asks: String,
    /// The plugin's own words.
    pub reason: String,
    /// Whether the plugin is of use without it.
    pub optional: bool,
    /// How far it is met.
    pub standing: Standing,
    /// The config line that would grant it. Words in capitals are the operator's to fill in.
    pub fix: Option<String>,
}

/// How far a need is met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// In full.
    Granted,
    /// The operator granted less than was asked for.
    Narrowed,
    /// Not at all.
    Missing,
}

impl Access {
    /// Sets each need against the grants.
    pub fn review(&self) -> Review {
        Review {
            needs: self.needs.iter().map(|need| self.review_need(need)).collect(),
            unused: self.unused(),
            granted: self.is_plain.then(|| self.granted()),
        }
    }

    fn granted(&self) -> Vec<String> {
        let grants = &self.grants;
        let dirs = grants
            .dirs
            .iter()
            .map(|dir| format!("{} {}", if dir.write { "write" } else { "read" }, dir.guest));
        let mut granted: Vec<_> = dirs.collect();
        granted.extend(grants.env.iter().map(|setting| format!("the variable {}", setting.name)));
        granted.extend(grants.config.iter().map(|setting| format!("the setting {}", setting.name)));
        granted.extend(grants.http.iter().map(|grant| format!("requests to {grant}")));
        granted.extend(grants.secrets.iter().map(|secret| format!("the secret for {}", secret.origin)));
        granted.extend(grants.has_storage().then(|| "key-value storage".to_owned()));
        granted.extend(self.models().iter().map(|model| format!("requests to the model {model}")));
        granted
    }

    fn review_need(&self, need: &Need) -> NeedReview {
        let grants = &self.grants;
        let has = |settings: &[Setting], name: &str| settings.iter().any(|setting| setting.name == name);
        let (asks, in_full, in_part, fix) = match &need.capability {
            Capability::Directory { path, write } => {
                let verb = if *write { "write" } else { "read" };
                let mut there = grants.dirs.iter().filter(|dir| is_at(dir, path.as_deref()));
                let first = there.clone().next();
                let fix = match first {
                    Some(_) => there.clone().find_map(|dir| self.line_making_writable(dir)),
                    None => parse_guest_path(path.as_deref().unwrap_or("/data")).ok().map(|guest| {
                        let guest = quote(&guest);
                        let added =
                            format!("{{ host = \"DIRECTORY\", guest = {guest}, access = \"{verb}\" }}");
                        format!("dirs = {}", array(grants.dirs.iter().map(DirGrant::to_toml).chain([added])))
                    }),
                };
                let asks = format!("{verb} {}", path.as_deref().unwrap_or("any granted directory"));
                (asks, there.any(|dir| dir.write || !write), first.is_some(), fix)
            }
            Capability::Env(name) => {
                let fix = is_variable_name(name).then(|| settings_line("env", &grants.env, name));
                (format!("the variable {name}"), has(&grants.env, name), false, fix)
            }
            Capability::Config(name) => {
                let fix = settings_line("config", &grants.config, name);
                (format!("the setting {name}"), has(&grants.config, name), false, Some(fix))
            }
            Capability::Http(rule) => {
                let in_part = grants.http.iter().any(|grant| grant.rule.origin.overlaps(&rule.origin));
                // An operator who has narrowed a wildcard is not to be talked out of it.
                let fix =
                    (!in_part || rule.origin.names_one_host()).then(|| self.http_line(rule.clone(), false));
                (
                    format!("requests to {rule}"),
                    grants.http.iter().any(|grant| grant.covers(rule)),
                    in_part,
                    fix,
                )
            }
            Capability::Secret(rule) => {
                let origin =
                    rule.origin.exact().map_or("https://HOST".to_owned(), |origin| origin.to_string());
                let added = format!(
                    "{{ origin = \"{origin}\", header = \"authorization\", value = \"Bearer ${{TOKEN}}\" }}"
                );
                let fix =
                    format!("secrets = {}", array(grants.secrets.iter().map(Secret::to_toml).chain([added])));
                let fix = rule.origin.exact().is_none_or(|origin| origin.may_carry_secrets()).then_some(fix);
                let is_it = |secret: &Secret| rule.origin.covers(&OriginPattern::from(secret.origin.clone()));
                (format!("a secret for {rule}"), grants.secrets.iter().any(is_it), false, fix)
            }
            Capability::KeyValue => {
                ("key-value storage".to_owned(), grants.has_storage(), false, Some("kv = true".to_owned()))
            }
            Capability::Transcript => (
                "the conversation".to_owned(),
                grants.transcript,
                false,
                Some("transcript = true".to_owned()),
            ),
            Capability::Models => (
                "requests to models".to_owned(),
                !grants.models.is_empty(),
                false,
                Some(self.models_line("MODEL")),
            ),
            Capability::Unknown(name) => {
                (format!("{name}, which this host cannot grant"), false, false, None)
            }
        };
        let standing = match (in_full, in_part) {
            (true, _) => Standing::Granted,
            (false, true) => Standing::Narrowed,
            (false, false) => Standing::Missing,
        };
        let fix = fix.filter(|_| !in_full);
        NeedReview { asks, reason: need.reason.clone(), optional: need.optional, standing, fix }
    }

    fn unused(&self) -> Vec<String> {
        let grants = &self.grants;
        let mut unused = Vec::new();
        for dir in grants.dirs.iter().filter(|dir| !self.declares_dir(dir, dir.write)) {
            let what = if self.declares_dir(dir, false) { "write access to" } else { "the directory" };
            unused.push(format!("{what} {}", dir.guest));
        }
        let env = grants.env.iter().filter(|setting| !self.declares_env(&setting.name));
        unused.extend(env.map(|setting| format!("the variable {}", setting.name)));
        let config = grants.config.iter().filter(|setting| !self.declares_config(&setting.name));
        unused.extend(config.map(|setting| format!("the setting {}", setting.name)));
        let http = grants.http.iter().filter(|grant| {
            !self.declares(
                |need| matches!(need, Capability::Http(rule) if rule.origin.overlaps(&grant.rule.origin)),
            )
        });
        unused.extend(http.map(|grant| format!("requests to {grant}")));
        let secrets = grants.secrets.iter().filter(|secret| !self.declares_secret(secret));
        unused.extend(secrets.map(|secret| format!("the secret for {}", secret.origin)));
        if grants.has_storage() && !self.declares(|need| matches!(need, Capability::KeyValue)) {
            unused.push("key-value storage".to_owned());
        }
        if !grants.models.is_empty() && !self.declares_models() {
            unused.push("requests to models".to_owned());
        }
        if grants.transcript && !self.has_transcript() {
            unused.push("the conversation".to_owned());
        }
        unused
    }
}
