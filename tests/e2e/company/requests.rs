//! `${request:NAME}`.

use serde_json::json;

use super::support::*;
use crate::bridges::servers::{Service, site as bridging_site};
use crate::doors::mcp::{GENERATIONS, Mcp};
use crate::gateway::vendor::KEY;
use crate::gateway::{Client, Stage, assert_has};
use crate::harness::{Finished, wait_until};
use crate::observing::collector::Collector;

const OWN: &str = "header = 'authorization', value = 'Bearer ${request:TICKET_API}'";
const HEADER: &str = "toolcell-secret-ticket-api";
const USER: (&str, &str) = ("toolcell-user", "user-1");
const TOKENS: [&str; 2] = ["zebra-of-the-first-user", "zebra-of-the-second-user"];

fn two_users_act_with_their_own_tokens(is_shared: bool) {
    let (api, collector, mut stage) = (Api::echoing(), Collector::start(), Stage::bare(""));
    let tables = stage.site.read("toolcell.toml") + "[plugins.code]\nsource = 'builtin:code'";
    let site =
        api.site(&format!("audit.input = true\n{tables}"), OWN).env("KEY", KEY).env("TOOLCELL_LOG", "debug");
    stage.site = collector.env().iter().fold(site, |site, (name, value)| site.env(name, value));
    let cluster = is_shared.then(|| crate::replicas::share(&stage.site));
    let mut server = stage.site.serve();
    let mut shown = String::new();
    for (user, token) in ["user-1", "user-2"].into_iter().zip(TOKENS) {
        let (headers, sent_before) = ([("toolcell-user", user), (HEADER, token)], api.tokens().len());
        shown += &api.get(&server, &headers);
        shown += &api.get(&server, &[headers[0], headers[1], ("idempotency-key", "once")]);
        for version in GENERATIONS {
            shown +=
                &Mcp::http_with(&server, version, "", &headers).call("net_fetch", api.input()).to_string();
        }
        let program = json!({"code": format!("print(await net_fetch(url='{}'))", api.origin.url)});
        for client in Client::all(&server) {
            let plan = json!([{"calls": [["net_fetch", api.input()], ["code", program]]}, {"recite": true}]);
            let text = client.with_header("toolcell-user", user).with_header(HEADER, token).say(plan).text();
            assert_eq!(text.matches(&hex(MASKED)).count(), 2, "{text}");
            shown += &text;
        }
        assert_eq!(api.tokens()[sent_before..], [token; 16]);
    }
    wait_until("a span has arrived", || collector.has_seen("net_fetch"));
    server.terminate();
    server.wait_for_exit();
    let sent_upstream = format!("{:?}{:?}", stage.vendor.origin.requests(), stage.vendor.bodies());
    assert_holds_none(&shown, "receipt", &TOKENS);
    assert_holds_none(&sent_upstream, MASKED, &TOKENS);
    assert_holds_none(&all_that_is_stored(&stage.site, cluster.as_ref()), MASKED, &TOKENS);
    assert_holds_none(&server.log(), "call succeeded", &TOKENS);
    assert!(!collector.has_seen("zebra"));
}

#[test]
fn two_users_tokens_reach_the_api_through_every_door_and_are_kept_nowhere() {
    two_users_act_with_their_own_tokens(false);
}

#[test]
fn two_users_tokens_are_not_in_postgresql_either() {
    two_users_act_with_their_own_tokens(true);
}

#[test]
fn without_its_secret_a_request_is_refused_and_not_sent() {
    let api = Api::echoing();
    let site = api.site("", OWN).env("TOOLCELL_SECRET_TICKET_API", "of-the-hosts-own-environment");
    let server = site.serve();
    for headers in [&[][..], &[(HEADER, "")], &[USER, ("toolcell-secret-other", TOKENS[0])]] {
        let outcome = api.fetch(&server, headers).expect("denied");
        assert_has(&outcome.receipt()["refusals"][0].to_string(), &["no Toolcell-Secret-TICKET-API header"]);
        assert_eq!(outcome.receipt()["requests"], json!([]));
    }
    let mut session = Mcp::http_with(&server, "2025-11-25", "", &[USER, (HEADER, TOKENS[0])]);
    session.remove_header(HEADER);
    assert_eq!(session.call("net_fetch", api.input())["isError"], true);
    assert_eq!(api.origin.connections(), 0);

    site.run(&["call", "net_fetch", &api.input().to_string()]).expect(0);
    Mcp::stdio(site.command().arg("mcp"), "2025-11-25").call("net_fetch", api.input());
    assert_eq!(api.tokens(), ["of-the-hosts-own-environment"; 2]);
}

#[test]
fn a_secret_that_cannot_be_used_is_refused_without_being_quoted() {
    let api = Api::echoing();
    let site = api.site("", OWN);
    let (server, long) = (site.serve(), "zebra".repeat(1700));
    let names = Vec::from_iter((0..17).map(|n| format!("toolcell-secret-{n}")));
    for (headers, words) in [
        (vec![(HEADER, "abc")], "4 to 8,192"),
        (vec![(HEADER, &*long)], "4 to 8,192"),
        (vec![(HEADER, TOKENS[0]), ("toolcell-secret-ticket_api", TOKENS[1])], "given twice"),
        (vec![(HEADER, TOKENS[0])], "needs a Toolcell-User header"),
        (names.iter().map(|name| (&**name, TOKENS[0])).collect(), "at most 16"),
    ] {
        let reply = server.request("POST", "/v1/tools/net_fetch", &headers, b"{}");
        assert_eq!(reply.status, 400);
        assert_holds_none(&reply.body.to_string(), words, &["zebra"]);
    }
    assert_holds_none(&api.get(&server, &[USER, (HEADER, &long[..8192])]), MASKED, &["zebra"]);
}

#[test]
fn each_user_can_bring_their_own_key_for_an_upstream() {
    let stage = Stage::bare("[plugins.advisor]\nsource = 'builtin:advisor'\nmodels = ['model']");
    edit(&stage.site, "${KEY}", "${request:model}");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        client.write(json!([{"text": "Hello."}])).send().fails(401, "no Toolcell-Secret-model header");
        assert_eq!(stage.vendor.origin.connections(), 0);
    }
    let advice =
        |headers| crate::bridges::servers::call_with(&server, headers, "advisor", json!({"prompt": "Well?"}));
    advice(&[]).expect("denied");
    assert_eq!(stage.vendor.origin.connections(), 0);
    advice(&[USER, ("toolcell-secret-model", KEY)]).expect("ok");
    for client in Client::all(&server) {
        let client = client.with_header(USER.0, USER.1);
        let mut wrong = client.clone().with_header("toolcell-secret-model", TOKENS[0]);
        wrong.write(json!([])).send().fails(401, "[upstream key]");
        assert_eq!(
            client.with_header("toolcell-secret-model", KEY).say(json!([{"text": "Hello."}])).text(),
            "Hello."
        );
    }
}

#[test]
fn a_bridge_is_added_with_the_operators_token_and_then_takes_each_users() {
    let (service, site) = (Service::python_mcp(&["--token", TOKENS[0]]), bridging_site(""));
    let add = ["add", &service.source, "--name", "notes", "--grant", "all", "--secret", "request:NOTES"];
    assert_has(&site.run(&add).expect(1).stderr, &["TOOLCELL_SECRET_NOTES"]);
    Finished::of(site.command().args(add).env("TOOLCELL_SECRET_NOTES", TOKENS[0])).expect(0);
    assert_holds_none(&site.read("toolcell.toml"), "Bearer ${request:NOTES}", &TOKENS);
    let server = site.serve();
    let echo =
        |headers| crate::bridges::servers::call_with(&server, headers, "notes_echo", json!({"text": "hi"}));
    echo(&[("toolcell-user", "user-1"), ("toolcell-secret-notes", TOKENS[0])]).expect("ok");
    echo(&[("toolcell-user", "user-2")]).expect("denied");
}
