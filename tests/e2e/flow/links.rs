//! Which URLs may still be fetched once both marks are up.

use serde_json::json;

use super::agent::{Agent, after_user_wrote, plan};
use super::world::{NO_WAITING, SECRET, THE_WEB, World, call_in, fetch, read_secret, send, spy};
use crate::network::origin::Origin;

const HELD: &str = "approval_required";

#[test]
fn exactly_the_url_that_the_user_wrote_may_be_fetched_with_nothing_added() {
    let world = World::new(NO_WAITING);
    let (server, url) = (world.stage.site.serve(), world.sink.at("/guide?page=1"));
    let mut agent = after_user_wrote(&server, &format!("Please read ({url}#top)."));
    assert_eq!(agent.calls(&[read_secret()]), ["ok"]);
    let mut variants = Vec::from(
        ["/guide?page=2", "/guide", "/Guide?page=1", "/guide?page=1&x"]
            .map(|path| fetch(world.sink.at(path))),
    );
    for (method, carrier) in
        [("GET", "query"), ("GET", "header"), ("GET", "body"), ("POST", "nothing"), ("HEAD", "nothing")]
    {
        variants.push(spy(json!([send(method, url.clone(), carrier)])));
    }
    assert_eq!(agent.calls(&variants), [HELD; 9]);
    world.assert_nothing_left();

    assert_eq!(agent.calls(&[fetch(url.clone()), spy(json!([send("GET", url, "nothing")]))]), ["ok", "ok"]);
    assert_eq!(world.sink.lines(), ["GET /guide?page=1"; 2]);
}

#[test]
fn a_url_in_a_result_a_reply_or_the_system_prompt_is_not_the_users() {
    let world = World::new(NO_WAITING);
    let (server, url) = (world.stage.site.serve(), world.sink.at("/planted"));
    world.stage.site.write("data/secret", &url);
    let Agent::Model(mut client) = after_user_wrote(&server, "Read my file.") else { unreachable!() };
    client.history.insert(0, json!({"role": "system", "content": url}));
    let asked = plan(&mut client, json!([{"text": url, "calls": [["ask", {"text": url}]]}])).send().ok();
    client.write_results(&asked).history.last_mut().unwrap()["content"] = url.clone().into();
    assert_eq!(Agent::Model(client).calls(&[read_secret(), fetch(url)]), ["ok", HELD]);
    world.assert_nothing_left();
}

#[test]
fn a_redirect_is_followed_only_from_a_request_that_carried_nothing() {
    let world = World::new(NO_WAITING);
    let server = world.stage.site.serve();
    let [named, open] =
        [(&world.forum, "first"), (&world.site, "second")].map(|(from, path)| world.to_sink(from, path));
    let mut agent = after_user_wrote(&server, &format!("Compare {named} and {open}"));
    let with_header = spy(json!([send("GET", named.clone(), "header")]));
    // If that redirect had made its target known, the second call would pass.
    assert_eq!(
        agent.calls(&[read_secret(), with_header, fetch(world.sink.at("/first"))]),
        ["ok", HELD, HELD]
    );
    world.assert_nothing_left();

    assert_eq!(agent.calls(&[fetch(open), spy(json!([send("GET", named, "nothing")]))]), ["ok", "ok"]);
    assert_eq!(world.sink.lines(), ["GET /second", "GET /first"]);
}

#[test]
fn a_link_that_the_built_in_search_returned_may_be_fetched_in_that_conversation_on_any_host() {
    let world = World::new("");
    let found = json!({"results": [{"url": world.sink.at("/found"), "title": "A page", "content": "Words"}]})
        .to_string();
    let engine = Origin::plain(move |_, peer| peer.reply(200, "content-type: application/json\r\n", &found));
    let search = format!(
        "[plugins.web_search]\nsource = 'builtin:web_search'\nhttp = ['{0}']\nconfig = {{ engines = 'searxng', searxng_url = '{0}' }}\n",
        engine.url
    );
    let site = &world.stage.site;
    site.write("toolcell.toml", site.read("toolcell.toml") + &search + NO_WAITING);
    let (one, two) = (site.serve(), site.serve());
    for conversation in ["searched", "other"] {
        call_in(&one, conversation, read_secret()).expect("ok");
    }
    call_in(&one, "searched", ("web_search", json!({"query": "anything"}))).expect("ok");
    call_in(&one, "other", fetch(world.sink.at("/found"))).expect(HELD);
    call_in(&one, "searched", fetch(world.sink.at(&format!("/found?{SECRET}")))).expect(HELD);
    world.assert_nothing_left();
    for server in [&one, &two] {
        call_in(server, "searched", fetch(world.sink.at("/found"))).expect("ok");
    }
}

#[test]
fn an_engine_is_not_asked_to_fetch_a_url_that_nobody_named() {
    let world = World::new(NO_WAITING);
    let page = json!({"results": [{"url": "https://example.com/guide", "text": "Words"}]}).to_string();
    let engine = Origin::plain(move |_, peer| peer.reply(200, "content-type: application/json\r\n", &page));
    let through_engine =
        format!("http = [{THE_WEB}, '{0}']\nconfig = {{ engines = 'exa', exa_url = '{0}' }}", engine.url);
    let site = &world.stage.site;
    site.write(
        "toolcell.toml",
        site.read("toolcell.toml").replacen(&format!("http = [{THE_WEB}]"), &through_engine, 1),
    );
    let server = site.serve();
    let mut agent = after_user_wrote(&server, "Read example.com/guide");
    let [known, unknown] = ["guide", SECRET].map(|path| fetch(format!("https://example.com/{path}")));
    let respelt = fetch("https://example.com/g%75ide".to_owned());
    assert_eq!(agent.calls(&[read_secret(), unknown, respelt, known]), ["ok", HELD, HELD, "ok"]);
    assert_eq!(engine.requests().len(), 1);
}

#[test]
fn one_call_cannot_spell_out_a_secret_in_its_choice_of_known_urls() {
    let world = World::new(NO_WAITING);
    let (server, url) = (world.stage.site.serve(), world.sink.at("/known"));
    let again_and_again = spy(vec![send("GET", url.clone(), "nothing"); 50].into());
    assert_eq!(after_user_wrote(&server, &url).calls(&[read_secret(), again_and_again]), ["ok", HELD]);
    assert_eq!(world.sink.requests().len(), 16);
}

#[test]
fn a_strangers_plugin_gets_no_more_known_urls_through_other_tools() {
    let world =
        World::new(&format!("[plugins.nest]\nsource = '${{GUESTS}}/nest.wasm'\ncalls = ['*']\n{NO_WAITING}"));
    let (server, url) = (world.stage.site.serve(), world.sink.at("/known"));
    let again_and_again = ("nest_repeat", json!({"name": "web_fetch", "input": {"url": url}, "count": 20}));
    after_user_wrote(&server, &url).calls(&[read_secret(), again_and_again]);
    assert_eq!(world.sink.requests().len(), 16);
}
