//! `/v1/models`.

use std::collections::HashSet;

use bytes::Bytes;
use futures::future::join_all;
use http::{HeaderMap, Method};
use serde_json::Value;
use toolcell_policy::Endpoint;
use toolcell_wire::{Format, ModelInfo};

use crate::failure::{Failure, Result};
use crate::output::Reply;
use crate::request::Request;
use crate::upstream::{Link, Upstreams};

async fn get(mut link: Link<'_>, endpoint: Endpoint<'_>) -> Result<Value> {
    link.query = None;
    Ok(link.within_timeout(link.fetch(Method::GET, endpoint, Bytes::new())).await?.1)
}

/// Lists every upstream's models and aliases on one page. An upstream that fails is left out, unless all is lost.
pub(crate) async fn list(upstreams: &Upstreams<'_>, request: &Request) -> Result<Reply> {
    let (format, all) = (request.body.format(), &upstreams.config.upstreams);
    let lists = all.iter().map(|upstream| async move {
        let is_alike = |api: &&Format| (**api == Format::Anthropic) == (format == Format::Anthropic);
        let api = *upstream.apis.iter().find(is_alike).or(upstream.apis.first()).unwrap_or(&format);
        let list = get(upstreams.link(upstream, api, request)?, Endpoint::Models).await?;
        let models = ModelInfo::read_list(api, format, &list).into_iter();
        Ok(models.filter(|model| upstream.serves(model.id())).collect())
    });
    let mut lists: Vec<Result<Vec<_>>> = join_all(lists).await;
    let aliases = all.iter().flat_map(|upstream| upstream.alias_names());
    let aliases = Vec::from_iter(aliases.map(|name| ModelInfo::named(format, name)));
    if lists.iter().all(Result::is_err) && aliases.is_empty() {
        lists.drain(..).next().transpose()?;
    }
    let (mut models, mut ids) =
        (Vec::from_iter(lists.into_iter().flatten().flatten().chain(aliases)), HashSet::new());
    models.retain(|model| request.caller.may_ask(model.id()) && ids.insert(model.id().to_owned()));
    Ok(Reply::json(HeaderMap::new(), &ModelInfo::write_list(format, &models)))
}

pub(crate) async fn describe(upstreams: &Upstreams<'_>, request: &Request, model: &str) -> Result<Reply> {
    // The key must not reach another route of the upstream, even one that decodes before it resolves.
    if model.contains("..") || model.contains('%') {
        return Err(Failure::invalid("A model's name has no `..` or `%` in it."));
    }
    upstreams.admit(&request.caller, model, false)?;
    let (link, format) = (upstreams.route(request, model)?, request.body.format());
    let info = match link.upstream.alias(model) {
        Some(_) => ModelInfo::named(format, model),
        None => ModelInfo::read(link.format, format, get(link, Endpoint::Model(model)).await?),
    };
    Ok(Reply::json(HeaderMap::new(), info.json()))
}
