//! What the operator grants, by flags or by answers.

use toolcell_policy::{Capability, Need, Supplied};

use super::super::candidate::asks;
use super::super::files::Files;
use super::super::terminal::{ask, confirm};
use super::secrets::{self, TypedSecret};
use crate::Result;

#[derive(clap::Args)]
pub(super) struct GrantFlags {
    /// Consent without being asked, and grant this much of what the plugin asks for
    #[arg(long, value_name = "HOW MUCH")]
    pub(super) grant: Option<Extent>,
    /// Grant a directory. It is writable only if that is asked for and granted. End it in {user} for a folder for each user
    #[arg(long, value_name = "[/GUEST=]DIRECTORY")]
    dir: Vec<String>,
    /// Grant this origin, in place of those that are asked for
    #[arg(long, value_name = "ORIGIN")]
    http: Vec<String>,
    /// Let this granted origin have a private address, as a name on your own network does
    #[arg(long, value_name = "ORIGIN")]
    private: Vec<String>,
    /// Send a secret to an origin: as it is in HEADER, or else as a bridge proposes, or as a bearer token. VARIABLE may also be file:PATH or request:NAME
    #[arg(long, value_name = secrets::FORM)]
    secret: Vec<String>,
    /// Grant a variable: the host's own, or a value that is written in the config
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Grant a setting, in the same way
    #[arg(long, value_name = "NAME[=VALUE]")]
    setting: Vec<String>,
    /// Grant a model, by name or pattern
    #[arg(long, value_name = "MODEL")]
    model: Vec<String>,
    /// Grant calls to this tool, by name or pattern, in place of those that are asked for
    #[arg(long, value_name = "TOOL")]
    calls: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Extent {
    /// All that it asks for
    All,
    /// What it cannot do without
    Required,
    /// Nothing but what other flags name
    None,
}

impl Extent {
    pub(super) fn includes(self, need: &Need) -> bool {
        self == Self::All || (self == Self::Required && !need.optional)
    }
}

/// What the operator has given so far. The secrets go into `supplied` once it is known where they go.
pub(super) struct Answers {
    pub(super) supplied: Supplied,
    pub(super) secrets: Vec<TypedSecret>,
    /// Whether the operator has signed in, which takes the place of a secret.
    pub(super) has_sign_in: bool,
}

impl GrantFlags {
    pub(super) fn answers(&self, files: &Files) -> Result<Answers> {
        let dir = |text: &String| match text.split_once('=').filter(|(guest, _)| guest.starts_with('/')) {
            Some((guest, host)) => Ok((Some(guest.to_owned()), files.relative(host)?)),
            None => Ok((None, files.relative(text)?)),
        };
        let setting = |text: &String| match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.to_owned()),
            None => (text.clone(), format!("${{{text}}}")),
        };
        let supplied = Supplied {
            dirs: self.dir.iter().map(dir).collect::<Result<_>>()?,
            origins: self.http.clone(),
            kept_rule: None,
            private: self.private.clone(),
            secrets: Vec::new(),
            env: self.env.iter().map(setting).collect(),
            config: self.setting.iter().map(setting).collect(),
            models: self.model.clone(),
            calls: self.calls.clone(),
        };
        let secrets =
            self.secret.iter().map(|text| TypedSecret::parse(text, files)).collect::<Result<_>>()?;
        Ok(Answers { supplied, secrets, has_sign_in: false })
    }
}

/// The flag that supplies what `need` lacks.
pub(super) fn flag_for(need: &Need) -> Option<String> {
    Some(match &need.capability {
        Capability::Directory { path: Some(path), .. } => format!("--dir {path:.100}=DIRECTORY"),
        Capability::Directory { path: None, .. } => "--dir DIRECTORY".to_owned(),
        Capability::Env(name) => format!("--env {name:.100}[=VALUE]"),
        Capability::Config(name) | Capability::FileSetting(name) => format!("--setting {name:.100}=VALUE"),
        Capability::Secret(_) => format!("--secret {}", secrets::FORM),
        Capability::Http(_) => "--http ORIGIN".to_owned(),
        Capability::Models => "--model MODEL".to_owned(),
        Capability::Calls(_) => "--calls TOOL".to_owned(),
        Capability::KeyValue
        | Capability::Transcript
        | Capability::ConversationState
        | Capability::Unknown(_) => return None,
    })
}

/// Asks about each need that no flag has settled, and gives those that were accepted. A blank answer grants nothing.
pub(super) fn interview<'a>(
    needs: &'a [Need],
    Answers { supplied, secrets, has_sign_in }: &mut Answers,
    files: &Files,
) -> Result<Vec<&'a Need>> {
    let has = |settings: &[(String, String)], name: &str| settings.iter().any(|(given, _)| given == name);
    let (has_secrets, mut accepted) = (*has_sign_in || !secrets.is_empty(), Vec::new());
    for need in needs {
        let value = |what: &str| ask(&format!("For {}, give {what} (blank refuses):", asks(need)));
        let mut is_a_yes_or_no = false;
        match &need.capability {
            Capability::Directory { path, write } => {
                if supplied.dirs.iter().any(|(guest, _)| guest.is_none() || path.is_none() || guest == path) {
                    is_a_yes_or_no = *write;
                } else if let Some(host) = value("a directory")? {
                    supplied.dirs.push((path.clone(), files.relative(&host)?));
                    accepted.push(need);
                }
            }
            Capability::Env(name) if !has(&supplied.env, name) => {
                supplied.env.extend(value("a value or ${VARIABLE}")?.map(|value| (name.clone(), value)));
            }
            Capability::Config(name) | Capability::FileSetting(name) if !has(&supplied.config, name) => {
                supplied.config.extend(value("a value or ${VARIABLE}")?.map(|value| (name.clone(), value)));
            }
            Capability::Secret(_) if !has_secrets => {
                let answer = value(secrets::FORM)?;
                secrets.extend(answer.as_deref().map(|text| TypedSecret::parse(text, files)).transpose()?);
            }
            Capability::Models if supplied.models.is_empty() => supplied.models.extend(value("a model")?),
            Capability::Http(_) => is_a_yes_or_no = supplied.origins.is_empty(),
            Capability::Calls(_) => is_a_yes_or_no = supplied.calls.is_empty(),
            Capability::KeyValue | Capability::Transcript | Capability::ConversationState => {
                is_a_yes_or_no = true
            }
            _ => {}
        }
        if is_a_yes_or_no && confirm(&format!("Grant {}?", asks(need)))? {
            accepted.push(need);
        }
    }
    Ok(accepted)
}
