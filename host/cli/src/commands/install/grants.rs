//! What the operator grants, by flags or by answers.

use anyhow::{Context, bail};
use toolcell_policy::{Capability, Need, Supplied};

use super::candidate::asks;
use super::files::Files;
use super::terminal::{ask, confirm};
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
    /// Send what a variable holds to an origin: as a bearer token, or as it is in HEADER
    #[arg(long, value_name = "ORIGIN[,HEADER]=VARIABLE")]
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

impl GrantFlags {
    pub(super) fn supplied(&self, files: &Files) -> Result<Supplied> {
        let dir = |text: &String| match text.split_once('=').filter(|(guest, _)| guest.starts_with('/')) {
            Some((guest, host)) => Ok((Some(guest.to_owned()), files.relative(host)?)),
            None => Ok((None, files.relative(text)?)),
        };
        let setting = |text: &String| match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.to_owned()),
            None => (text.clone(), format!("${{{text}}}")),
        };
        Ok(Supplied {
            dirs: self.dir.iter().map(dir).collect::<Result<_>>()?,
            origins: self.http.clone(),
            secrets: self.secret.iter().map(|text| secret(text)).collect::<Result<_>>()?,
            env: self.env.iter().map(setting).collect(),
            config: self.setting.iter().map(setting).collect(),
            models: self.model.clone(),
            calls: self.calls.clone(),
        })
    }
}

fn secret(text: &str) -> Result<(String, Option<String>, String)> {
    // No error quotes the text, in case the secret itself was typed.
    let (place, variable) = text.split_once('=').context("a secret is given as ORIGIN[,HEADER]=VARIABLE")?;
    if variable.is_empty() || variable.contains(['=', '\0']) || std::env::var_os(variable).is_none() {
        bail!(
            "the secret's variable is not set; export it first, and give it as its name, never as its value"
        );
    }
    let (origin, header) =
        place.split_once(',').map_or((place, None), |(origin, header)| (origin, Some(header)));
    Ok((origin.to_owned(), header.map(str::to_owned), variable.to_owned()))
}

/// The flag that supplies what `need` lacks.
pub(super) fn flag_for(need: &Need) -> Option<String> {
    Some(match &need.capability {
        Capability::Directory { path: Some(path), .. } => format!("--dir {path:.100}=DIRECTORY"),
        Capability::Directory { path: None, .. } => "--dir DIRECTORY".to_owned(),
        Capability::Env(name) => format!("--env {name:.100}[=VALUE]"),
        Capability::Config(name) => format!("--setting {name:.100}=VALUE"),
        Capability::Secret(_) => "--secret ORIGIN[,HEADER]=VARIABLE".to_owned(),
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
    supplied: &mut Supplied,
    files: &Files,
) -> Result<Vec<&'a Need>> {
    let has = |settings: &[(String, String)], name: &str| settings.iter().any(|(given, _)| given == name);
    let (has_secrets, mut accepted) = (!supplied.secrets.is_empty(), Vec::new());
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
            Capability::Config(name) if !has(&supplied.config, name) => {
                supplied.config.extend(value("a value or ${VARIABLE}")?.map(|value| (name.clone(), value)));
            }
            Capability::Secret(_) if !has_secrets => {
                let answer = value("ORIGIN[,HEADER]=VARIABLE")?;
                supplied.secrets.extend(answer.as_deref().map(secret).transpose()?);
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
