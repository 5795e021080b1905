//! The console's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

/// The Content Security Policy. It allows no Trusted Types policy, so no string can become markup. `data:` is for a tool's images.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($media_type:literal: $($name:literal)+;)+) => {
        [$($((concat!("/ui/", $name), $media_type, include_str!(concat!("assets/", $name))),)+)+]
    };
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let assets = assets! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "styles/base.css" "styles/parts.css" "styles/views.css";
        "text/javascript; charset=utf-8": "address.js" "api.js" "app.js" "dom.js" "format.js" "json.js"
            "parts/approval-card.js" "parts/diff.js" "parts/editor.js" "parts/fields.js" "parts/filters.js"
            "parts/flow.js" "parts/pending.js" "parts/readable.js" "parts/receipt.js" "parts/record.js"
            "parts/schema.js" "parts/timeline.js"
            "views/approvals.js" "views/bridges.js" "views/calls.js" "views/charts.js" "views/conversations.js"
            "views/plugins.js" "views/spending.js" "views/story.js" "views/try-tool.js";
    };
    let page = async || respond("text/html; charset=utf-8", include_str!("assets/index.html"));
    // The page's links are relative, so that it works under a proxy's prefix. They would not resolve from `/ui/`.
    let router =
        Router::new().route("/ui", get(page)).route("/ui/", get(async || Redirect::temporary("../ui")));
    let router = router.route("/", get(async || Redirect::temporary("ui")));
    assets.into_iter().fold(router, |router, (path, media_type, text)| {
        router.route(path, get(move || async move { respond(media_type, text) }))
    })
}

fn respond(media_type: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, [("cross-origin-opener-policy", "same-origin")], text)
}
