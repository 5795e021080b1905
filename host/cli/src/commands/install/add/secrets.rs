//! Decides where each secret that the operator gives goes.

use std::collections::BTreeSet;

use anyhow::{anyhow, bail, ensure};
use toolcell_policy::{Capability, SuppliedSecret};
use toolcell_runtime::discovery::Proposal;

use super::super::files::Files;
use crate::Result;

pub(super) const FORM: &str = "[ORIGIN[,HEADER]=]VARIABLE";

/// A secret as the operator typed it.
#[derive(Clone)]
pub(super) struct TypedSecret {
    pub(super) origin: Option<String>,
    header: Option<String>,
    variable: String,
}

impl TypedSecret {
    pub(super) fn parse(text: &str, files: &Files) -> Result<Self> {
        // No error quotes the text, in case the secret itself was typed.
        let (place, variable) =
            text.split_once('=').map_or((None, text), |(place, rest)| (Some(place), rest));
        let variable = reference(variable, files).map_err(|error| anyhow!("{error}. The form is {FORM}"))?;
        let (origin, header) = place
            .map(|it| it.split_once(',').map_or((it, None), |(origin, header)| (origin, Some(header))))
            .unzip();
        Ok(Self { origin: origin.map(str::to_owned), header: header.flatten().map(str::to_owned), variable })
    }
}

/// What goes between `${` and `}` for a secret that was typed as a variable's name, `file:PATH` or `request:NAME`.
pub(super) fn reference(typed: &str, files: &Files) -> Result<String> {
    let is_set =
        || typed.starts_with("file:") || typed.starts_with("request:") || std::env::var_os(typed).is_some();
    ensure!(
        !typed.is_empty() && !typed.contains(['=', '\0', '}']) && is_set(),
        "the secret's variable is not set; export it first, and give it as its name, never as its value"
    );
    typed
        .strip_prefix("file:")
        .map_or_else(|| Ok(typed.to_owned()), |path| Ok(format!("file:{}", files.relative(path)?)))
}

/// Places each of `typed`. What it leaves open comes from the next secret that the plugin proposes, or else makes it a
/// bearer token.
pub(super) fn place(typed: &[TypedSecret], proposals: &[Proposal]) -> Result<Vec<SuppliedSecret>> {
    let mut unused = Vec::from_iter(proposals.iter().filter_map(|it| match &it.need.capability {
        Capability::Secret(rule) => Some((rule.origin(), it.placement.as_ref())),
        _ => None,
    }));
    let place = |TypedSecret { origin, header, variable }: &TypedSecret| {
        let origin = origin.clone().map_or_else(|| only_origin(proposals), Ok)?;
        let fits = |(proposed, _): &(String, _)| origin.trim_end_matches('/') == proposed;
        let proposed = unused.iter().position(fits).filter(|_| header.is_none()).map(|at| unused.remove(at));
        let proposed = proposed
            .and_then(|(_, placement)| placement)
            .and_then(|it| it.place().map(|(is_in_query, name)| (is_in_query, name, it.prefix.as_str())));
        let given = header.as_deref().map(|header| (false, header, ""));
        let (is_in_query, name, prefix) = given.or(proposed).unwrap_or((false, "authorization", "Bearer "));
        Ok(SuppliedSecret {
            origin,
            is_in_query,
            name: name.into(),
            prefix: prefix.into(),
            variable: variable.clone(),
        })
    };
    typed.iter().map(place).collect()
}

/// The origin for a secret that was given without one. Among several, a guess could hand it to a stranger.
fn only_origin(proposals: &[Proposal]) -> Result<String> {
    let (mut with_secrets, mut requested) = (BTreeSet::new(), BTreeSet::new());
    for proposal in proposals {
        match &proposal.need.capability {
            Capability::Secret(rule) => _ = with_secrets.insert(rule.origin()),
            Capability::Http(rule) => _ = requested.insert(rule.origin()),
            _ => {}
        }
    }
    let ask = "say which origin gets the secret, as in --secret ORIGIN[,HEADER]=VARIABLE";
    match &Vec::from_iter(if with_secrets.is_empty() { requested } else { with_secrets })[..] {
        [only] => Ok(only.clone()),
        [] => bail!(ask),
        several => bail!("{ask}; its tools use {}", several.join(", ")),
    }
}
