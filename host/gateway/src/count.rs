//! Counts the tokens of a request as the loop would first send it. No tool runs.

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use toolcell_engine::ConversationId;
use toolcell_policy::Endpoint;
use toolcell_wire::{Format, Usage, estimate_tokens};

use crate::failure::{Failure, Result};
use crate::output::Reply;
use crate::request::Request;
use crate::rounds::{Prompt, Services};
use crate::tools::choice::RoundKind;
use crate::upstream::Upstreams;

/// Sets `conversation` as soon as it is known.
pub(crate) async fn count(
    services: &Services,
    request: Request,
    conversation: &mut Option<ConversationId>,
) -> Result<Reply> {
    let (format, mut headers) = (request.body.format(), HeaderMap::new());
    let upstreams = Upstreams::new(&services.runtime);
    let (mut prompt, restored) = Prompt::prepare(&upstreams, services, request, conversation).await?;
    prompt.describe(&mut headers);
    if let Some((deferred, rest)) = restored.waiting {
        if let Ok(stand_in) = deferred.interrupted(prompt.history.room) {
            prompt.history.push_results(stand_in);
        }
        prompt.history.push_theirs(rest);
    }
    prompt.instruct();
    let is_across = prompt.translation.is_across();
    if is_across {
        prompt.sent.keep_prompt_only();
    }
    let (body, link) = (prompt.write(RoundKind::First)?, &prompt.link);
    if link.format != Format::OpenAiChat {
        match link.within_timeout(link.fetch(Method::POST, Endpoint::CountTokens, body.clone())).await {
            Ok((theirs, answer)) => {
                headers.extend(theirs);
                let tokens = Usage::read_count(&answer)
                    .ok_or_else(|| Failure::malformed("it has no `input_tokens`"))?;
                return Ok(Reply::json(
                    headers,
                    &if is_across { Usage::write_count(format, tokens) } else { answer },
                ));
            }
            Err(failure) if !lacks_route(&failure) => return Err(failure),
            Err(_) => {}
        }
    }
    headers.insert("toolcell-count", HeaderValue::from_static("estimate"));
    Ok(Reply::json(headers, &Usage::write_count(format, estimate_tokens(&body))))
}

fn lacks_route(failure: &Failure) -> bool {
    matches!(
        failure.status,
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED
    )
}
