//! The SDK's clients, as a plugin author would use them.

use std::time::Duration;

use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::{Result, config, http, kv, log, tool};

use crate::hex;

/// Makes a request `times` times, and reports the last response with its body in hex.
#[tool]
pub(crate) fn fetch(
    url: String,
    method: Option<String>,
    headers: Option<Vec<Vec<String>>>,
    upload: Option<usize>,
    redirects: Option<u32>,
    timeout_ms: Option<u64>,
    times: Option<u32>,
) -> Result<String> {
    let mut report = Value::Null;
    for _ in 0..times.unwrap_or(1) {
        let mut request = http::request(method.as_deref().unwrap_or("GET"), &url)
            .body(vec![b'x'; upload.unwrap_or(0)])
            .redirects(redirects.unwrap_or(10));
        for header in headers.iter().flatten() {
            request = request.header(&header[0], &header[1]);
        }
        if let Some(ms) = timeout_ms {
            request = request.timeout(Duration::from_millis(ms));
        }
        let response = request.send()?.error_for_status()?;
        let head: String = response.headers().map(|(name, value)| format!("{name}: {value}\n")).collect();
        let status = response.status();
        report = json!({"status": status, "head": hex(head.as_bytes()), "body": hex(&response.bytes()?)});
    }
    Ok(report.to_string())
}

/// Posts a value as JSON, and gives the JSON that comes back.
#[tool]
pub(crate) fn post_json(url: String, query: String, text: String) -> Result<String> {
    let reply: Value = http::post(url).query("q", query).json(&json!({"text": text})).send()?.json()?;
    Ok(reply.to_string())
}

/// Posts a body, and gives the status and what comes back.
#[tool]
pub(crate) fn post(url: String, body: String) -> Result<String> {
    let response = http::post(url).body(body).send()?;
    Ok(format!("{} {}", response.status(), response.text()?))
}

/// Stores `value`, `times` over. Without a value, deletes the key.
#[tool]
pub(crate) fn set(key: String, value: Option<String>, times: Option<usize>) -> Result<()> {
    match value {
        Some(value) => kv::set(&key, value.repeat(times.unwrap_or(1))),
        None => kv::delete(&key),
    }
}

/// Reads a key.
#[tool(read_only)]
pub(crate) fn get(key: String) -> Result<String> {
    Ok(kv::get(&key)?.map_or("absent".into(), |value| String::from_utf8_lossy(&value).into_owned()))
}

/// Lists every key.
#[tool(read_only)]
pub(crate) fn keys() -> Result<String> {
    Ok(json!(kv::keys()?).to_string())
}

/// Adds one to a counter.
#[tool]
pub(crate) fn count(key: String) -> Result<u64> {
    kv::increment(&key, 1)
}

/// Reads a setting.
#[tool(read_only)]
pub(crate) fn setting(name: String, then_fail: Option<bool>) -> Result<String> {
    let value = config::get(&name).unwrap_or("absent".into());
    if then_fail == Some(true) {
        Err(toolcell_sdk::Error::new("Something else went wrong."))
    } else {
        Ok(value)
    }
}

/// Logs a text at each level, `times` times.
#[tool(read_only)]
pub(crate) fn say(text: String, times: Option<u32>) {
    for _ in 0..times.unwrap_or(1) {
        log::debug(format_args!("debug {text}"));
        log::info(format_args!("info {text}"));
        log::warn(format_args!("warn {text}"));
        log::error(format_args!("error {text}"));
    }
}
