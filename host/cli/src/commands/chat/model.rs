//! Which model to chat with, when the command does not say.

use anyhow::{Context, bail};
use serde_json::Value;
use toolcell_gateway::{Body, Gateway};
use toolcell_policy::{Config, Upstream};
use toolcell_wire::{Format, parse_json};

use crate::Result;

pub(super) fn choose_upstream<'a>(
    config: &'a Config,
    model: Option<&str>,
    format: Option<Format>,
) -> Result<(&'a Upstream, Format)> {
    let fits = |upstream: &&Upstream| model.is_none_or(|model| upstream.serves(model));
    // With both vendors' keys set, each upstream takes any name.
    let is_likely = |upstream: &&Upstream| {
        model.is_none_or(|model| model.contains("claude") == upstream.apis.contains(&Format::Anthropic))
            && format.is_none_or(|format| upstream.apis.contains(&format))
    };
    let mut fitting = config.upstreams.iter().filter(fits);
    match fitting.clone().find(is_likely).or_else(|| fitting.next()) {
        Some(upstream) => Ok((upstream, format.or(upstream.apis.first().copied()).unwrap_or_default())),
        None if config.upstreams.is_empty() => {
            bail!(
                "there is no model to chat with; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or add an [upstreams.NAME] \
                 table to the config"
            )
        }
        None => bail!("no upstream serves that model; see `models` and `aliases` in the config"),
    }
}

/// Chooses the newest general model that the upstream lists, since a fixed default would go out of date.
pub(super) async fn choose_listed(gateway: &Gateway, upstream: &Upstream, format: Format) -> Result<String> {
    let reply = gateway.models(super::request(format, Value::Null), None).await;
    let Body::Whole(body) = reply.body else { bail!("the list of models is not JSON") };
    if !reply.status.is_success() {
        bail!("cannot list the models: {} Name one with --model.", error_message(&body));
    }
    let list = parse_json(&body)?;
    let models = list["data"].as_array().into_iter().flatten();
    let mut models: Vec<_> =
        models.filter_map(|model| Some((model["id"].as_str()?, model["created"].as_u64()))).collect();
    models.retain(|(name, _)| upstream.serves(name));
    // Anthropic lists the newest first. OpenAI lists in no order, among models for speech and images.
    let is_plain_gpt =
        |name: &str| name.strip_prefix("gpt-").is_some_and(|version| version.parse::<f32>().is_ok());
    let sonnet = models.iter().find(|(name, _)| name.contains("sonnet"));
    let gpt = || models.iter().filter(|(name, _)| is_plain_gpt(name)).max_by_key(|(_, created)| *created);
    let chosen = sonnet.or_else(gpt).or(models.first()).map(|(name, _)| (*name).to_owned());
    chosen.context("the upstream lists no model; name one with --model")
}

pub(super) fn error_message(body: &[u8]) -> String {
    let message = parse_json(body).ok().and_then(|body| body["error"]["message"].as_str().map(str::to_owned));
    message.unwrap_or_else(|| format!("{:.500}", String::from_utf8_lossy(body)))
}
