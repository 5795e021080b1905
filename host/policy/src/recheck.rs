//! Decides a past refusal again under today's config.
//!
//! A refusal's line repeats the grants of its time. Pasted later, it would drop newer grants and restore revoked ones.

use toml::Value;
use url::{Position, Url};

use crate::access::{Access, DIR_IS_FULL, MAX_TARGET_BYTES, NOT_PUBLIC, Refusal, STORE_IS_FULL};
use crate::config::PluginConfig;
use crate::flow::{FlowSettings, Rule, Sending};
use crate::grants::{Quota, StorageGrant};
use crate::limits::{Limit, Limits};
use crate::marks::Marks;
use crate::origins::{Reach, Target};

/// A refusal or a hold that had a fix, as its receipt has it.
#[derive(Clone, Copy, Debug)]
pub struct PastRefusal<'a> {
    /// As in [`Refusal`].
    pub target: &'a str,
    /// As in [`Refusal`].
    pub reason: &'a str,
    /// The line of that time.
    pub fix: &'a str,
}

/// What today's config says of a [`PastRefusal`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recheck {
    /// It would pass now.
    Allowed,
    /// It would pass with this line.
    Fix {
        /// The table that it goes in, such as `plugins.net`.
        table: String,
        /// The line.
        line: String,
        /// Its key, if the table has a line with that key already.
        replaces: Option<String>,
    },
    /// No line is known to let it pass.
    NoFix,
}

impl PastRefusal<'_> {
    /// `plugin` is None if the config no longer has it.
    pub fn recheck(self, plugin: Option<&PluginConfig>, flow: FlowSettings) -> Recheck {
        let key = self.fix.split_once(" = ").map_or("", |(key, _)| key);
        let fix = |table, line, is_set: bool| Recheck::Fix {
            table,
            line,
            replaces: is_set.then(|| key.to_owned()),
        };
        if key == "strict" {
            let is_held = flow.strict && flow.is_enforced();
            return if is_held { fix("flow".into(), self.fix.into(), true) } else { Recheck::Allowed };
        }
        let Some(plugin) = plugin else { return Recheck::NoFix };
        // It had a fix, so the plugin declares the need.
        let (access, grants) = (Access::as_granted(plugin.grants.clone()), &plugin.grants);
        let (decided, is_set) = match key {
            "http" => (self.request(&access, flow), grants.has_http()),
            "dirs" => (self.write(&access), true),
            "kv" => (self.storage(&access), grants.has_storage()),
            "config" => (access.config_value(self.target).map(drop).map_err(line), !grants.config.is_empty()),
            "models" => (self.model(&access), grants.has_models()),
            "calls" if access.may_call(self.target) => (Ok(()), true),
            "calls" => (Err(self.call(&access)), grants.has_calls()),
            "limits" => (self.limit(&plugin.limits), plugin.limits != Limits::default()),
            _ => (Err(None), false),
        };
        match decided {
            Ok(()) => Recheck::Allowed,
            Err(Some(line)) => fix(format!("plugins.{}", plugin.name), line, is_set),
            Err(None) => Recheck::NoFix,
        }
    }

    fn request(self, access: &Access, flow: FlowSettings) -> Decided {
        let target = self.target.split_once(' ').and_then(|(method, url)| {
            let url = Url::parse(url).ok()?;
            Target::new(method, url.scheme(), url.authority(), &url[Position::BeforePath..]).ok()
        });
        let decided = self.request_to(&target.ok_or(None)?, access, flow);
        // A line that names part of a path would not let the whole pass.
        let is_cut = self.target.len() > MAX_TARGET_BYTES - char::MAX_LEN_UTF8;
        decided.map_err(|line| line.filter(|line| !(is_cut && line.ends_with("\"] }]"))))
    }

    fn request_to(self, target: &Target, access: &Access, flow: FlowSettings) -> Decided {
        let reach = access.check_http(target).map_err(line)?;
        if self.reason == NOT_PUBLIC && reach == Reach::Public && target.origin.address().is_none() {
            return Err(access.refuse_address(target).fix);
        }
        let rules = [Rule::OpenGrant, Rule::Relayed, Rule::Effect];
        let Some(rule) = rules.into_iter().find(|rule| rule.reason() == self.reason) else { return Ok(()) };
        let sending = Sending {
            target,
            route: access.route(target, reach),
            is_relayed: rule == Rule::Relayed,
            is_read_only_builtin: rule == Rule::Relayed,
            is_call_approved: false,
            is_known_link: false,
            has_known_recipients: false,
        };
        let (marks, lenient) = (
            Marks { untrusted: true, private: rule != Rule::Effect },
            FlowSettings { strict: false, ..flow },
        );
        match lenient.hold_request(marks, &sending).filter(|_| flow.is_enforced()) {
            Some(_) => Err(Some(access.line_naming(target))),
            None => Ok(()),
        }
    }

    fn write(self, access: &Access) -> Decided {
        let holding = access
            .grants()
            .dirs
            .iter()
            .filter(|dir| std::path::Path::new(self.target).starts_with(&dir.guest));
        let dir = holding.max_by_key(|dir| dir.guest.len()).ok_or(None)?;
        if !dir.write {
            return Err(access.line_making_writable(dir));
        }
        if self.reason != DIR_IS_FULL {
            return Ok(());
        }
        let entries = self.value().ok_or(None)?;
        let is_it = |entry: &&Value| entry.get("guest").and_then(Value::as_str) == Some(&dir.guest);
        let entry = entries.as_array().and_then(|entries| entries.iter().find(is_it)).ok_or(None)?;
        let enough = Quota { bytes: amount(entry, "quota"), files: amount(entry, "max_files") };
        let is_enough = dir.quota.bytes >= enough.bytes && dir.quota.files >= enough.files;
        if is_enough { Ok(()) } else { Err(access.refuse_growth(dir, self.target, enough).fix) }
    }

    fn storage(self, access: &Access) -> Decided {
        let granted = access.storage().map_err(line)?;
        let needed =
            self.value().and_then(|value| amount(&value, "quota")).filter(|_| self.reason == STORE_IS_FULL);
        match needed.filter(|quota| *quota > granted.quota) {
            Some(quota) => Err(Some(format!("kv = {}", StorageGrant { quota, ..granted }.to_toml()))),
            None => Ok(()),
        }
    }

    fn model(self, access: &Access) -> Decided {
        let is_granted = access.grants().models.iter().any(|grant| grant.model.matches(self.target));
        if is_granted { Ok(()) } else { Err(Some(access.models_line(self.target))) }
    }

    fn call(self, access: &Access) -> Option<String> {
        Some(access.grants().calls.line_with([self.target.to_owned()].into_iter()))
    }

    fn limit(self, limits: &Limits) -> Decided {
        let all = [
            (Limit::HttpRequests, "http_requests", limits.http_requests),
            (Limit::HttpBytes, "http_bytes", limits.http_bytes),
            (Limit::Calls, "calls", limits.calls),
        ];
        let (limit, key, now) =
            all.into_iter().find(|(limit, ..)| limit.reason() == self.reason).ok_or(None)?;
        let advised = self.value().and_then(|value| amount(&value, key)).ok_or(None)?;
        if now >= advised { Ok(()) } else { Err(limits.line_raising(limit)) }
    }

    /// What the old line set its key to.
    fn value(self) -> Option<Value> {
        self.fix.parse::<toml::Table>().ok()?.into_iter().next().map(|(_, value)| value)
    }
}

/// The error is the line that would let it pass.
type Decided = Result<(), Option<String>>;

fn line(refusal: Refusal) -> Option<String> {
    refusal.fix
}

/// A count or a size in an inline table.
fn amount(table: &Value, key: &str) -> Option<u64> {
    match table.get(key)? {
        Value::String(size) => size.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()),
        count => count.as_integer()?.try_into().ok(),
    }
}
