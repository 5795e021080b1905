//! Has a plugin find its tools before it is added.

use anyhow::{Error, bail};
use toolcell_policy::{Capability, Need, Supplied};
use toolcell_runtime::Runtime;
use toolcell_runtime::discovery::{Discovered, Proposal};

use super::super::candidate::{Candidate, asks};
use super::bridge::Bridge;
use super::draft::Draft;
use super::grants::Answers;
use super::secrets;
use crate::Result;

/// Grants a bridge the origin that the operator typed, and those of `--http`. That is all that it gets without consent.
pub(super) fn grant_typed_origin<'a>(
    bare: &Draft<'a>,
    bridge: &Bridge,
    answers: &Answers,
) -> Result<Draft<'a>> {
    let with = |supplied: &Supplied| {
        let mut draft = bare.clone();
        draft.lines.extend(supplied.grant_lines(&[], &[]).map_err(Error::msg)?);
        Ok::<_, Error>(draft)
    };
    let mut supplied = answers.supplied.clone();
    let origin = bridge.origin(&with(&supplied)?.parse()?.1.grants);
    supplied.origins.extend(origin.clone());
    let mut typed = answers.secrets.clone();
    for secret in typed.iter_mut().filter(|it| it.origin.is_none() && bridge.is_called_at_its_url()) {
        secret.origin.clone_from(&origin);
    }
    let is_reached = |origin: &String| {
        supplied.origins.iter().any(|it| it.trim_end_matches('/') == origin.trim_end_matches('/'))
    };
    typed.retain(|secret| secret.origin.as_ref().is_some_and(is_reached));
    supplied.secrets = secrets::place(&typed, &[])?;
    with(&supplied)
}

/// Asks `candidate` for its tools, with the grants of `draft`. It then asks for what those tools take.
pub(super) async fn discover(
    runtime: &Runtime,
    draft: &Draft<'_>,
    candidate: &mut Candidate,
) -> Result<Discovered> {
    let (config, table) = draft.parse()?;
    let discovered = candidate.discover(runtime, &config, &table).await?;
    // The settings are settled, since other values could give other tools.
    let is_settled = |need: &Need| match need.capability {
        Capability::Http(_) | Capability::Secret(_) => !discovered.proposals.is_empty(),
        Capability::Config(_) | Capability::FileSetting(_) | Capability::Env(_) => true,
        _ => false,
    };
    candidate.asked.retain(|need| !is_settled(need));
    candidate.asked.splice(..0, discovered.proposals.iter().map(|proposal| proposal.need.clone()));
    Ok(discovered)
}

/// All that consent with `--grant` covers and the server decides: the tools, their requests, and where secrets go.
pub(super) fn consented_text(Discovered { found, proposals }: &Discovered) -> String {
    let line = |Proposal { need, placement }: &Proposal| {
        let place = placement.as_ref().map(|it| (it.place(), &it.prefix));
        format!("{}\n", serde_json::json!([asks(need), need.optional, place]))
    };
    found.to_json() + &String::from_iter(proposals.iter().map(line))
}

/// Refuses a private address that only a server has named. With `--grant`, nobody would see it before it is granted.
pub(super) fn check_private_origins(
    draft: &Draft<'_>,
    supplied: &Supplied,
    proposals: &[Proposal],
) -> Result<()> {
    let grants = draft.parse()?.1.grants;
    let settings = supplied.config.iter().filter_map(|(name, _)| grants.setting(name));
    let named =
        settings.chain(supplied.private.iter().map(String::as_str)).filter_map(|it| url::Url::parse(it).ok());
    let named = Vec::from_iter(named.map(|url| url.origin().ascii_serialization()));
    for proposal in proposals.iter().filter(|_| grants.has_http() && supplied.origins.is_empty()) {
        if let Capability::Http(rule) = &proposal.need.capability
            && rule.names_private_host()
            && !named.contains(&rule.origin())
        {
            let origin = rule.origin();
            bail!(
                "nothing was changed, since its tools would reach {origin}, which you did not name; if you mean that, give --private {origin}"
            );
        }
    }
    Ok(())
}
