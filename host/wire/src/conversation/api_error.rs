//! An upstream's error, in terms that a client of any API can recover by.

use serde_json::{Value, json};

use crate::json::Loose;
use crate::{Format, parse_json};

/// How servers say that the prompt does not fit, in a code or in prose.
const OVERFLOW: [&str; 11] = [
    "context_length_exceeded",
    "exceed_context_size",
    "prompt is too long",
    "input is too long",
    "maximum context length",
    "maximum prompt length",
    "exceeds the context window",
    "exceeds the available context size",
    "exceeds the maximum number of tokens",
    "longer than the maximum model length",
    "reduce the length of the messages",
];
/// Claude Code knows an overflow by these words.
const TOO_LONG: &str = "prompt is too long";
const TOO_LONG_CODE: &str = "context_length_exceeded";

/// What kind of failure an upstream reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The prompt does not fit in the model's context.
    Overflow,
    /// The key is over its rate.
    RateLimited,
    /// The server has failed or is busy, and may do better soon.
    Passing,
    /// The request or the key is at fault, or the cause is unknown.
    Other,
}

/// An upstream's error.
#[derive(Clone, Debug)]
pub struct ApiError {
    /// What kind of failure it is.
    pub kind: ErrorKind,
    /// The response's status. For an error inside a stream, it is the status that such an error has outside one.
    pub status: u16,
    message: String,
    code: Option<String>,
    /// The size of the prompt and the most that fits, if the upstream says.
    sizes: Option<(u64, u64)>,
}

impl ApiError {
    /// Reads the body of a response with `status`, or with None an event of a stream. Any text will do.
    pub fn read(status: Option<u16>, body: &[u8]) -> Self {
        let parsed = parse_json(body).unwrap_or_default();
        // Gemini sends a list of one, and vLLM no `error` around the fields.
        let parsed = parsed.get(0).unwrap_or(&parsed);
        let error = parsed.get("error").filter(|error| !error.is_null()).unwrap_or(parsed);
        let said = [&error["message"], error, &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message =
            said.map_or_else(|| format!("{:.2000}", String::from_utf8_lossy(body)), str::to_owned);
        let number = |value: &Value| value.as_u64().or(value.as_str().and_then(|it| it.parse().ok()));
        let coded = [&error["code"], &error["status"]]
            .into_iter()
            .filter_map(number)
            .find(|it| (400..600).contains(it));
        let labels =
            [&error["type"], &error["code"]].map(|label| label.text().to_ascii_lowercase()).join(" ");
        let has = |words: &[&str]| words.iter().any(|word| labels.contains(word));
        let words = format!("{labels} {}", message.to_ascii_lowercase());
        let mut is_overflow = OVERFLOW.iter().any(|phrase| words.contains(phrase));
        let mut sizes =
            number(&error["n_prompt_tokens"]).zip(number(&error["n_ctx"])).or_else(|| sizes_in(&message));
        // vLLM refuses an output limit that does not fit beside the prompt.
        if is_overflow
            && words.contains("is too large")
            && let [limit, most, ref prompt @ ..] = counts_in(&message)[..]
        {
            // If the limit takes most of the context, a shorter prompt is no cure.
            is_overflow = limit <= most / 2;
            sizes = prompt.first().map(|prompt| (prompt.saturating_add(limit), most));
            message.push_str(" Ask for less output, or set `max_tokens` on the upstream.");
        }
        let status = status.or(coded.map(|code| code as u16));
        let (kind, usual) = match status {
            None | Some(400 | 413 | 422 | 500) if is_overflow => (ErrorKind::Overflow, 400),
            _ if has(&["insufficient_quota"]) => (ErrorKind::Other, 429),
            Some(429) => (ErrorKind::RateLimited, 429),
            Some(408 | 409 | 500..) => (ErrorKind::Passing, 502),
            None if has(&["rate_limit"]) => (ErrorKind::RateLimited, 429),
            None if has(&["overloaded"]) => (ErrorKind::Passing, 529),
            None if has(&["api_error", "server_error", "timeout"]) => (ErrorKind::Passing, 502),
            None if has(&["invalid_"]) => (ErrorKind::Other, 400),
            _ => (ErrorKind::Other, 502),
        };
        let code = error["code"].as_str().filter(|code| !code.is_empty()).map(str::to_owned);
        Self {
            kind,
            status: status.filter(|_| kind != ErrorKind::Overflow).unwrap_or(usual),
            message,
            code,
            sizes,
        }
    }

    /// Whether a reply or an event may report an error.
    pub fn is_in(json: &Value) -> bool {
        !json["error"].is_null() || !json["response"]["error"].is_null() || json["type"] == "error"
    }

    /// Whether SDKs can read `body` as an error.
    pub fn is_shaped(body: &Value) -> bool {
        body["error"].is_object()
    }

    /// Whether a client of `format` would know what kind it is from the upstream's own words.
    pub fn is_plain_to(&self, format: Format) -> bool {
        match format {
            _ if self.kind != ErrorKind::Overflow => true,
            Format::Anthropic => self.message.to_ascii_lowercase().contains(TOO_LONG),
            _ => self.code.as_deref() == Some(TOO_LONG_CODE),
        }
    }

    /// The status and the body for a client of `format`.
    pub fn write(&self, format: Format) -> (u16, Value) {
        let (code, message) = match (self.kind, self.sizes) {
            (ErrorKind::Overflow, _) if format != Format::Anthropic => (TOO_LONG_CODE, self.message.clone()),
            (ErrorKind::Overflow, Some((size, most))) => {
                (TOO_LONG_CODE, format!("{TOO_LONG}: {size} tokens > {most} maximum"))
            }
            (ErrorKind::Overflow, None) => (TOO_LONG_CODE, format!("{TOO_LONG}: {}", self.message)),
            (ErrorKind::RateLimited, _) => ("rate_limit_exceeded", self.message.clone()),
            _ => (self.code.as_deref().unwrap_or("upstream_error"), self.message.clone()),
        };
        (self.status, error_body(format, self.status, code, &message))
    }
}

/// The first three numbers in a message that could be counts of tokens.
fn counts_in(message: &str) -> Vec<u64> {
    let words = message.split(|it: char| it.is_whitespace() || "()[]>:".contains(it));
    let counts = words.filter_map(|word| word.trim_end_matches('.').replace(',', "").parse::<u64>().ok());
    counts.filter(|count| *count >= 256).take(3).collect()
}

/// The size and the limit in a message about an overflow. They come before any breakdown of the size.
fn sizes_in(message: &str) -> Option<(u64, u64)> {
    let [first, second, ..] = counts_in(message)[..] else { return None };
    Some((first.max(second), first.min(second)))
}

/// An error as the SDKs of `format` read it.
pub fn error_body(format: Format, status: u16, code: &str, message: &str) -> Value {
    if format != Format::Anthropic {
        let kind = match status {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        return json!({"error": {"message": message, "type": kind, "param": null, "code": code}});
    }
    let kind = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        504 => "timeout_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message, "details": {"error_code": code}}})
}
