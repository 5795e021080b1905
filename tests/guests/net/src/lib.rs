//! A plugin that uses the network, storage, settings and the log on request.

mod polite;
mod raw_http;
mod raw_store;

use toolcell_sdk::Need;

toolcell_sdk::plugin! {
    name: "net",
    tools: [
        polite::fetch, polite::post, polite::post_json, polite::set, polite::get, polite::keys, polite::count,
        polite::setting, polite::say, raw_http::raw, raw_store::many, raw_store::settings,
    ],
    // Tests grant more than this, to show that the rest has no effect.
    needs: [
        Need::http("http://127.0.0.1:*", "To reach plain mocks").optional(),
        Need::http("https://127.0.0.1:*", "To reach TLS mocks").methods(["GET", "POST"]).optional(),
        Need::http("https://localhost:*", "To reach a mock by name").optional(),
        Need::secret("https://127.0.0.1:*", "To sign in").optional(),
        Need::key_value("To remember").optional(),
        Need::config("region", "To show which settings arrive").optional(),
    ],
}

/// Hex passes any filter on results, so a test sees exactly what was in this guest's memory.
fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
