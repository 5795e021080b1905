//! `/v1/models`.

use std::collections::HashSet;

use bytes::Bytes;
use futures::future::join_all;
use http::{HeaderMap, Method};
use serde_json::{Value, json};
use toolcell_policy::{Endpoint, Upstream};
use toolcell_wire::Format;

use crate::failure::{Failure, Result};
use crate::json::Loose;
use crate::output::Reply;
use crate::request::Request;
use crate::upstream::Upstreams;

/// OpenAI's two APIs share one list.
fn family(format: Format) -> &'static [Format] {
    if format == Format::Anthropic {
        &[Format::Anthropic]
    } else {
        &[Format::OpenAiChat, Format::OpenAiResponses]
    }
}

async fn get(
    upstreams: &Upstreams<'_>,
    upstream: &Upstream,
    request: &Request,
    path: Endpoint<'_>,
) -> Result<Value> {
    let mut link = upstreams.link(upstream, request)?;
    link.query = None;
    Ok(link.within_timeout(link.fetch(Method::GET, path, Bytes::new())).await?.1)
}

/// Lists every upstream's models on one page. An upstream that fails is left out, unless every one does.
pub(crate) async fn list(upstreams: &Upstreams<'_>, request: &Request) -> Result<Reply> {
    let is_anthropic = request.format == Format::Anthropic;
    let speaks = |upstream: &&Upstream| family(request.format).iter().any(|api| upstream.apis.contains(api));
    let lists = upstreams.config.upstreams.iter().filter(speaks).map(|upstream| async move {
        let list = get(upstreams, upstream, request, Endpoint::Models).await?;
        Ok(list["data"].items().iter().filter(|model| upstream.serves(model["id"].text())).cloned().collect())
    });
    let mut lists: Vec<Result<Vec<Value>>> = join_all(lists).await;
    if lists.iter().all(Result::is_err) {
        lists.drain(..).next().transpose()?;
    }
    let mut ids = HashSet::new();
    let models =
        lists.into_iter().flatten().flatten().filter(|model| request.caller.may_ask(model["id"].text()));
    let models: Vec<_> = models.filter(|model| ids.insert(model["id"].text().to_owned())).collect();
    let id = |model: Option<&Value>| model.map(|model| model["id"].clone());
    let list = if is_anthropic {
        json!({"data": models, "has_more": false, "first_id": id(models.first()), "last_id": id(models.last())})
    } else {
        json!({"object": "list", "data": models})
    };
    Ok(Reply::json(HeaderMap::new(), &list))
}

pub(crate) async fn describe(upstreams: &Upstreams<'_>, request: &Request, model: &str) -> Result<Reply> {
    // The key must not reach another route of the upstream, even one that decodes before it resolves.
    if model.contains("..") || model.contains('%') {
        return Err(Failure::invalid("A model's name has no `..` or `%` in it."));
    }
    upstreams.admit(&request.caller, model, false)?;
    let upstream = upstreams.route(family(request.format), model)?;
    Ok(Reply::json(HeaderMap::new(), &get(upstreams, upstream, request, Endpoint::Model(model)).await?))
}
