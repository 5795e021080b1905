//! What a model reads when the status is not a success.

use toolcell_bridging::shorten;
use toolcell_sdk::http::Response;
use toolcell_sdk::{Error, Output, Result};

use crate::transport::{is_read, read_body};

const MAX_READ_BYTES: usize = 16 << 10;
const MAX_EXCERPT_BYTES: usize = 2 << 10;

pub(super) fn explain(mut response: Response, method: &str) -> Result<Output> {
    let status = response.status();
    let wait = response.header("retry-after").map(|when| match when.trim().parse::<u32>() {
        Ok(seconds) => format!("Try again in {seconds} s."),
        Err(_) => format!("Try again after {}.", shorten(when, 40)),
    });
    let is_rate_limited = response.header("x-ratelimit-remaining") == Some("0");
    let advice = match (status, &wait) {
        (304, _) => return Ok(Output::text("The service answered with status 304: it has not changed.")),
        (303, _) if !is_read(method) => {
            return Ok(Output::text(
                "The service took the request and answered with status 303, which points to another page. That page \
                 was not read. Check the outcome with another operation before you repeat this one.",
            ));
        }
        (300..400, _) if is_read(method) => "It is a redirect that is not safe to follow. Tell the operator.",
        (300..400, _) => {
            "It is a redirect, which was not followed, so the change may not have been made. Check before you repeat \
             it, and tell the operator if the service has moved."
        }
        (403 | 408 | 429 | 503, Some(wait)) => wait,
        (429, _) => "There were too many requests. Try again later.",
        (403, _) if is_rate_limited => "There were too many requests. Try again later.",
        (401 | 407, _) => {
            "The credentials are missing or wrong. They are the operator's to set, not part of the input."
        }
        (403, _) => "The operator's credentials do not allow this. Do without it, or ask the operator.",
        (404 | 410, _) => {
            "It was not found, or the credentials may not see it. Check the names and ids in the input."
        }
        (409 | 412, _) => "It conflicts with the current state. Read that state, and then decide again.",
        (405 | 501, _) => "The service does not support this operation. Use another.",
        (408 | 500.., _) if is_read(method) => "The service failed. Try again later.",
        (408 | 500.., _) => "The service failed, and may have made the change. Check before you repeat it.",
        (400 | 413..=415 | 422, _) => "Correct the input and call again.",
        _ => "Change the request before you try again.",
    };
    let (body, _) = read_body(&mut response, MAX_READ_BYTES).unwrap_or_default();
    let text = String::from_utf8_lossy(&body).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut message = format!("The service answered with status {status}. {advice}");
    if !text.is_empty() && !text.contains('\0') {
        message += &format!("\nIts answer: {}", shorten(&text, MAX_EXCERPT_BYTES));
    }
    Err(if matches!(status, 400 | 413..=415 | 422) {
        Error::invalid_input(message)
    } else {
        Error::new(message)
    })
}
