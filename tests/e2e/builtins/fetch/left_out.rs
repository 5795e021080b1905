//! What a result leaves out of a page is said, and can be reached.

use serde_json::json;

use super::{HTML, table};
use crate::gateway::assert_has;
use crate::harness::Site;
use crate::network::origin::Origin;

const STORY: &str = "The harbour reopens on Monday, after a winter of repairs to the outer wall. ";

/// The first result for `page`, and the one with `argument` set.
fn fetch(page: String, argument: &str) -> [String; 2] {
    let origin = Origin::plain(move |request, peer| match request.target() {
        "/" => peer.reply(200, HTML, &page),
        _ => peer.reply(200, HTML, "Turn on JavaScript."),
    });
    let site = Site::new(&table(&[&origin]));
    let server = site.serve();
    [json!({"url": origin.url}), json!({"url": origin.url, argument: true})]
        .map(|input| server.call("web_fetch", input).expect("ok").text())
}

#[test]
fn an_article_is_not_lost_to_a_longer_feed() {
    let feed = "<article><h2>Elsewhere</h2><p>Other news of the day.</article>".repeat(50);
    let page = format!("<div role=main><h1>Harbour</h1>{STORY}{STORY}</div><div role=main>{feed}</div>");
    let [first, whole] = fetch(page, "whole_page");
    assert_has(&first, &["# Harbour", STORY, "call again with whole_page true"]);
    assert!(!first.contains("Elsewhere") && whole.contains("Elsewhere"), "{first}");
}

#[test]
fn content_that_waits_for_scripts_is_noted_and_can_be_read() {
    let page = format!("<div>Loading</div><div style='visibility:hidden'><main>{STORY}{STORY}</main></div>");
    let [first, all] = fetch(page, "include_hidden");
    assert_has(&first, &["Loading", "call again with include_hidden true"]);
    assert!(!first.contains(STORY) && all.contains(STORY), "{all}");
}

#[test]
fn a_refresh_for_readers_without_scripts_is_named_and_not_followed() {
    let page = format!("<noscript><meta http-equiv=refresh content='0;url=/plain'></noscript><p>{STORY}");
    assert_has(
        &fetch(page, "whole_page")[0],
        &[STORY.trim(), "readers without JavaScript to http", "/plain]"],
    );
}

#[test]
fn a_page_of_hidden_characters_keeps_its_paging_note() {
    let [first, _] = fetch("\u{E0041}".repeat(50_000), "whole_page");
    assert!(first.contains("call again with offset") && !first.contains("bytes are missing"));
}

#[test]
fn localhost_with_a_port_needs_no_scheme() {
    let origin = Origin::plain(|_, peer| peer.reply(200, HTML, STORY));
    let named = origin.url.replace("127.0.0.1", "localhost");
    let site = Site::new(&table(&[&origin]).replace(&origin.url, &named));
    let url = format!("{}/news", named.trim_start_matches("http://"));
    assert_has(&site.serve().call("web_fetch", json!({"url": url})).expect("ok").text(), &[STORY.trim()]);
}
