//! Has a plugin find its tools before it is added.

use anyhow::Error;
use toolcell_policy::{Capability, Need, Supplied};
use toolcell_runtime::Runtime;
use toolcell_runtime::discovery::Discovered;

use super::super::candidate::Candidate;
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
