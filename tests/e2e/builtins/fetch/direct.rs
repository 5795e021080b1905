use serde_json::json;

use super::{HTML, fetch_with, plan, selector, table};
use crate::gateway::{Api, Client, Stage, assert_has, drive};
use crate::harness::Site;
use crate::network::origin::Origin;

const PAGE: &str =
    "<title>Tides</title><nav>Menu</nav><main><h1>Today</h1><p>See <a href=week>the week</a>.</main>";

fn site() -> Origin {
    Origin::plain(|request, peer| match request.target().split_once("?to=") {
        Some((_, location)) => peer.reply(302, &format!("location: {location}\r\n"), ""),
        None => peer.reply(200, HTML, PAGE),
    })
}

#[test]
fn a_page_is_read_from_where_its_redirect_leads() {
    let origin = site();
    let input = json!({"url": origin.at("/old?to=/tides/today")}).to_string();
    let printed = Site::new(&table(&[&origin])).run(&["call", "web_fetch", &input]).expect(0).stdout;
    let url = &origin.url;
    assert_has(
        &printed,
        &[&format!("Title: Tides\nURL: {url}/tides/today\n\n# Today\n\nSee [the week]({url}/tides/week).")],
    );
    assert!(origin.last().header("user-agent")[0].contains("toolcell/"));
    assert_eq!(origin.last().header("accept-encoding"), ["gzip, deflate, br"]);
}

#[test]
fn the_official_sdks_get_the_page_and_its_counter() {
    let origin = site();
    let stage = Stage::bare(&table(&[&origin]));
    for driven in drive(&stage.site.serve(), selector(json!({"max_chars": 9})), plan(&origin.at("/{n}"))) {
        assert_has(&driven.text, &["# Today", "call again with offset 9."]);
        assert_eq!(driven.counters["web_fetch_requests"], 1);
    }
}

#[test]
fn a_redirect_to_a_blocked_domain_is_never_requested() {
    let (first, second) = (site(), site());
    let named = second.url.replace("127.0.0.1", "localhost");
    let stage = Stage::bare(&table(&[&first, &second]).replace(&second.url, &named));
    let (server, url) = (stage.site.serve(), first.at(&format!("/?to={named}/")));
    assert_has(
        &fetch_with(&server, json!({"blocked_domains": ["LocalHost."]}), &url),
        &["leads to localhost"],
    );
    assert_eq!(second.connections(), 0);
    assert_has(
        &fetch_with(&server, json!({"blocked_domains": ["*.bücher.test", "[::1]"]}), &url),
        &["# Today"],
    );
}

#[test]
fn the_suggested_config_loads_and_does_not_reach_loopback() {
    let origin = site();
    let site = Site::new(include_str!("../../../../plugins/web_fetch/enable.toml"));
    site.run(&["check"]).expect(0);
    site.serve().call("web_fetch", json!({"url": origin.url})).expect("denied");
    assert_eq!(origin.connections(), 0);
}

#[test]
fn bad_parameters_are_refused_before_any_model_is_asked() {
    let stage = Stage::bare(&table(&[]));
    let server = stage.site.serve();
    for (field, value) in [
        ("engine", json!("bing")),
        ("max_chars", json!(0)),
        ("max_content_tokens", json!(-1)),
        ("allowed_domains", json!(["https://a.test/"])),
        ("blocked_domains", json!([""])),
        ("blocked_domains", json!(["a.test,b.test"])),
        ("blocked_domains", json!(["a.1"])),
        ("engine", json!("exa")),
        ("max_char", json!(5)),
    ] {
        let mut client =
            Client::new(&server, Api::Chat, false).with("tools", selector(json!({field: value})));
        client.write(json!([])).send().fails(400, field);
    }
    assert!(stage.vendor.bodies().is_empty());
}
