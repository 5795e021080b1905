//! What a plugin asks for, set against what it was granted.

use serde::Serialize;

use super::{Access, Capability, Need, is_at, settings_line};
use crate::grants::dirs::parse_guest_path;
use crate::grants::{DirGrant, Grants, HttpRule, Secret, Setting};
use crate::reader::{array, is_variable_name, quote};

const CONVERSATION_STATE: &str = "a value for each conversation";

/// A plugin's needs and grants, side by side.
#[derive(Clone, Debug, Serialize)]
pub struct Review {
    /// Each need, in the order that the plugin declared them.
    pub needs: Vec<NeedReview>,
    /// Grants that have no effect, because the plugin does not ask for them.
    pub unused: Vec<String>,
    /// Every grant of a plain component, which cannot declare needs. It is `None` for a native plugin.
    pub granted: Option<Vec<String>>,
    /// The guest's paths at which each user has a folder of their own.
    pub per_user: Vec<String>,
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
    /// The need is met in full.
    Granted,
    /// The operator granted less than was asked for.
    Narrowed,
    /// Nothing of the need is granted.
    Missing,
}

impl Access {
    /// Sets each need against the grants.
    pub fn review(&self) -> Review {
        Review {
            needs: self.needs.iter().map(|need| self.review_need(need)).collect(),
            unused: self.unused(),
            granted: self.is_plain.then(|| self.granted(false)),
            per_user: self.user_dirs.iter().map(|dir| dir.guest.clone()).collect(),
        }
    }

    /// All that is granted, whether it is declared or not.
    pub(crate) fn grants(&self) -> &Grants {
        &self.grants
    }

    /// The requests that the plugin declares.
    pub(crate) fn declared_requests(&self) -> Vec<HttpRule> {
        if self.is_plain {
            return HttpRule::new("*", &[], &[]).into_iter().collect();
        }
        let rules = self.needs.iter().filter_map(|need| match &need.capability {
            Capability::Http(rule) => Some(rule.clone()),
            _ => None,
        });
        rules.collect()
    }

    /// A line for each grant. `in_detail` adds a directory's host path, `private` and the labels.
    pub fn granted(&self, in_detail: bool) -> Vec<String> {
        let grants = &self.grants;
        let dirs = grants.dirs.iter().map(|dir| {
            let verb = if dir.write { "write" } else { "read" };
            let detail = in_detail.then(|| format!(" (host = {}{})", dir.written, dir.labels.to_toml()));
            format!("{verb} {}{}", dir.guest, detail.unwrap_or_default())
        });
        let mut granted: Vec<_> = dirs.collect();
        granted.extend(self.other_grants(in_detail).map(|(wording, _)| wording));
        granted.extend(self.models().iter().map(|model| format!("requests to the model {model}")));
        granted.extend(self.can_call().then(|| format!("calls to {}", grants.calls)));
        granted.extend(self.has_conversation_state().then(|| CONVERSATION_STATE.to_owned()));
        granted
    }

    /// The variables, settings, origins, secrets and storage that are granted, and whether each is declared.
    fn other_grants(&self, in_detail: bool) -> impl Iterator<Item = (String, bool)> {
        let Grants { env, config, http, secrets, kv, .. } = &self.grants;
        let env = env.iter().map(|it| (format!("the variable {}", it.name), self.declares_env(&it.name)));
        let config =
            config.iter().map(|it| (format!("the setting {}", it.name), self.declares_config(&it.name)));
        let http = http.iter().map(move |it| {
            let detail = if in_detail { it.qualities() } else { String::new() };
            (format!("requests to {it}{detail}"), self.declares_origin_of(&it.rule))
        });
        let secrets =
            secrets.iter().map(|it| (format!("the secret for {}", it.origin), self.declares_secret(it)));
        let kv = kv.map(|_| ("key-value storage".to_owned(), self.storage().is_ok()));
        env.chain(config).chain(http).chain(secrets).chain(kv)
    }

    fn declares_origin_of(&self, granted: &HttpRule) -> bool {
        self.declares(|need| matches!(need, Capability::Http(rule) if rule.origin.overlaps(&granted.origin)))
    }

    fn review_need(&self, need: &Need) -> NeedReview {
        let grants = &self.grants;
        let has = |settings: &[Setting], name: &str| settings.iter().any(|setting| setting.name == name);
        // Only a directory, an origin or a list of tools can be granted in part.
        let mut in_part = false;
        let (asks, in_full, fix) = match &need.capability {
            Capability::Directory { path, write } => {
                let verb = if *write { "write" } else { "read" };
                let mut there = grants.dirs.iter().filter(|dir| is_at(dir, path.as_deref()));
                in_part = there.clone().next().is_some();
                let fix = match there.clone().next() {
                    Some(_) => there.clone().find_map(|dir| self.line_making_writable(dir)),
                    None => parse_guest_path(path.as_deref().unwrap_or("/data")).ok().map(|guest| {
                        let guest = quote(&guest);
                        let added =
                            format!("{{ host = \"DIRECTORY\", guest = {guest}, access = \"{verb}\" }}");
                        format!("dirs = {}", array(grants.dirs.iter().map(DirGrant::to_toml).chain([added])))
                    }),
                };
                let asks = format!("{verb} {}", path.as_deref().unwrap_or("any granted directory"));
                (asks, there.any(|dir| dir.write || !write), fix)
            }
            Capability::Env(name) => {
                let fix = is_variable_name(name).then(|| settings_line("env", &grants.env, name));
                (format!("the variable {name}"), has(&grants.env, name), fix)
            }
            Capability::Config(name) => {
                let fix = settings_line("config", &grants.config, name);
                (format!("the setting {name}"), has(&grants.config, name), Some(fix))
            }
            Capability::FileSetting(name) => {
                let fix = settings_line("config", &grants.config, name);
                (
                    format!("the setting {name}, and any file that it names"),
                    has(&grants.config, name),
                    Some(fix),
                )
            }
            Capability::Http(rule) if grants.is_for_search => {
                let fix = grants.line_for_search_engines();
                in_part = grants.has_http();
                let in_full = fix.is_none() && grants.http.iter().any(|grant| grant.covers(rule));
                (format!("requests to {rule}"), in_full, fix)
            }
            Capability::Http(rule) => {
                in_part = grants.http.iter().any(|grant| grant.rule.origin.overlaps(&rule.origin));
                // If the operator has narrowed a wildcard, no fix suggests granting all of it.
                let fix =
                    (!in_part || rule.origin.names_one_host()).then(|| self.http_line(rule.clone(), false));
                (format!("requests to {rule}"), grants.http.iter().any(|grant| grant.covers(rule)), fix)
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
                let is_it = |secret: &Secret| rule.origin.matches(&secret.origin);
                (format!("a secret for {rule}"), grants.secrets.iter().any(is_it), fix)
            }
            Capability::KeyValue => {
                ("key-value storage".to_owned(), grants.has_storage(), Some("kv = true".to_owned()))
            }
            Capability::Transcript => {
                ("the conversation".to_owned(), grants.transcript, Some("transcript = true".to_owned()))
            }
            Capability::Models => {
                ("requests to models".to_owned(), !grants.models.is_empty(), Some(self.models_line("MODEL")))
            }
            Capability::Calls(tools) => {
                in_part = grants.calls.texts().any(|text| tools.matches(&text))
                    || tools.texts().any(|text| grants.calls.matches(&text));
                let fix = (!in_part).then(|| grants.calls.line_with(tools.texts()));
                (format!("calls to {tools}"), grants.calls.covers(tools), fix)
            }
            Capability::ConversationState => {
                let fix = Some("conversation_state = true".to_owned());
                (CONVERSATION_STATE.to_owned(), grants.conversation_state, fix)
            }
            Capability::Unknown(name) => (format!("{name}, which this host cannot grant"), false, None),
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
        unused.extend(
            self.other_grants(false).filter_map(|(wording, is_declared)| (!is_declared).then_some(wording)),
        );
        if !grants.models.is_empty() && !self.declares_models() {
            unused.push("requests to models".to_owned());
        }
        if grants.transcript && !self.has_transcript() {
            unused.push("the conversation".to_owned());
        }
        if grants.has_calls() && !self.can_call() {
            unused.push("calls to other tools".to_owned());
        }
        if grants.conversation_state && !self.has_conversation_state() {
            unused.push(CONVERSATION_STATE.to_owned());
        }
        unused
    }
}
