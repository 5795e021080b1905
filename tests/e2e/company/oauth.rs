//! The host gets its own tokens: client credentials, and refresh tokens.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::provider::{CLIENT_SECRET, Provider};
use super::support::*;
use crate::gateway::{self, Client, assert_has};
use crate::harness::{Finished, Site, wait_until};
use crate::network::origin::Origin;

const OK: &str = r#""status":200"#;
const TOKEN_KEY: &str = "token_key = '0123456789abcdef0123456789abcdef'";

type Revoked = Arc<Mutex<Vec<String>>>;

fn is_good(token: &str, revoked: &Revoked) -> bool {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    let expiry = serde_json::from_slice::<Value>(&claims).unwrap()["exp"].as_u64().unwrap();
    // The claim is rounded down to a second.
    let is_live = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() <= expiry;
    is_live && !revoked.lock().unwrap().iter().any(|it| it == token || it == "*")
}

/// It echoes a request whose token is good, and otherwise answers 401.
fn protected_api() -> (Api, Revoked) {
    let revoked = Revoked::default();
    let list = Arc::clone(&revoked);
    let api = Api::new(move |request, peer| {
        peer.reply(if is_good(&bearer(request), &revoked) { 200 } else { 401 }, "", &request.head)
    });
    (api, list)
}

fn refreshing(provider: &Provider) -> String {
    format!(
        "oauth = {{ token_url = '{}/token', client_id = 'registered', client_auth = 'body', \
         client_secret = 'secret-of-the-registered-client', refresh_token = '{}' }}",
        provider.issuer,
        provider.refresh_token()
    )
}

fn call(site: &Site, api: &Api) -> Finished {
    site.run(&["call", "net_fetch", &api.input().to_string()])
}

#[test]
fn one_token_serves_all_calls_and_processes_and_no_guest_or_file_shows_it() {
    let (provider, (api, _)) = (Provider::start(), protected_api());
    let site = api.site("", &format!("oauth = {}", provider.client_credentials(CLIENT_SECRET)));
    provider.control(json!({"delay": 300}));
    let server = site.serve();
    let shown: String = std::thread::scope(|scope| {
        let calls = [(); 8].map(|()| scope.spawn(|| api.get(&server, &[])));
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert_has(&call(&site, &api).expect(0).stdout, &[OK]);
    let issued = provider.seen("issued");
    assert_eq!(api.tokens(), [issued[0].as_str(); 9]);
    assert_eq!(provider.seen("grants"), ["client_credentials"]);
    assert_holds_none(&shown, MASKED, &issued);
    assert_holds_none(&all_that_is_stored(&site, None), "oauth_tokens", &issued);
}

#[test]
fn a_token_that_is_refused_is_replaced_and_its_request_sent_again_but_not_over_and_over() {
    let (provider, (api, revoked)) = (Provider::start(), protected_api());
    let site = api.site("", &format!("oauth = {}", provider.client_credentials(CLIENT_SECRET)));
    let server = site.serve();
    api.get(&server, &[]);
    *revoked.lock().unwrap() = api.tokens();
    let request =
        json!({"tls": true, "authority": api.origin.authority(), "method": "POST", "upload": "whole"});
    let outcome = server.call("net_raw", json!({"request": request})).expect("ok");
    assert_eq!(outcome.receipt()["requests"][0]["status"], 200);
    let [_, refused, again] = &api.origin.requests()[..] else { panic!("{:?}", api.origin.lines()) };
    let text = |body| String::from_utf8_lossy(body).into_owned();
    assert!(!again.body.is_empty() && text(&refused.body).contains(&text(&again.body)));
    assert_ne!(bearer(refused), bearer(again));

    revoked.lock().unwrap().push("*".into());
    for _ in 0..5 {
        assert_eq!(api.fetch(&server, &[]).receipt()["requests"][0]["status"], 401);
    }
    assert!(provider.seen("grants").len() < 5, "each refusal must not cost a token");
}

#[test]
fn an_edit_of_the_scopes_gets_a_new_token_from_the_latest_refresh_token() {
    let (provider, (api, _)) = (Provider::start(), protected_api());
    let site = api.site("", &refreshing(&provider));
    assert_has(&call(&site, &api).expect(0).stdout, &[OK]);
    edit(&site, "client_auth", "scopes = ['tools'], client_auth");
    (0..2).for_each(|_| assert_has(&call(&site, &api).expect(0).stdout, &[OK]));
    let [before, after, again] = &api.tokens()[..] else { panic!("{:?}", api.tokens()) };
    assert!(before != after && after == again);
}

#[test]
fn two_replicas_refresh_one_at_a_time_and_no_call_fails() {
    let (provider, (api, _)) = (Provider::start(), protected_api());
    let site = api.site(TOKEN_KEY, &refreshing(&provider));
    let cluster = crate::replicas::share(&site);
    // Each refresh takes long enough for the other replica to want one too.
    provider.control(json!({"ttl": 6, "delay": 400}));
    let replicas = [site.serve(), site.serve()];
    std::thread::scope(|scope| {
        for server in replicas.iter().chain(&replicas) {
            scope.spawn(|| {
                wait_until("three tokens have been used", || {
                    api.get(server, &[]);
                    BTreeSet::from_iter(api.tokens()).len() >= 3
                })
            });
        }
    });
    assert_eq!(provider.seen("errors"), [""; 0], "a refresh token was used twice");
    assert!(provider.seen("grants")[1..].iter().all(|grant| grant == "refresh_token"));
    assert_holds_none(&all_that_is_stored(&site, Some(&cluster)), "\\\\x01", &provider.seen("issued"));
}

#[test]
fn the_newest_refresh_token_outlasts_a_restart_a_new_key_and_a_move_to_postgresql() {
    let (provider, (api, revoked)) = (Provider::start(), protected_api());
    let site = api.site("", &refreshing(&provider));
    let refresh = || {
        *revoked.lock().unwrap() = api.tokens();
        call(&site, &api)
    };
    assert_has(&refresh().stdout, &[OK]);
    assert_has(&refresh().stdout, &[OK]);
    assert_holds_none(&all_that_is_stored(&site, None), "oauth_tokens", &provider.seen("issued"));

    site.write("keys", "another-key-0123456789abcdef0123456789");
    edit(&site, "flow.mode", "token_key = '${file:keys}'\nflow.mode");
    assert_has(&refresh().expect(1).stderr, &["encrypted with another key"]);
    site.write("keys", site.read("keys") + "\n" + &site.read(".toolcell/token-key"));
    assert_has(&refresh().stdout, &[OK]);
    site.write("keys", "another-key-0123456789abcdef0123456789");
    let _cluster = crate::replicas::share(&site);
    site.run(&["import"]).expect(0);
    assert_has(&refresh().stdout, &[OK]);
    assert_eq!((provider.seen("grants").len(), provider.seen("errors").len()), (5, 0));
}

#[test]
fn without_a_token_nothing_is_sent_and_the_cause_is_named() {
    let (provider, (api, _)) = (Provider::start(), protected_api());
    let site = api.site("", &format!("oauth = {}", provider.client_credentials("${file:secret}")));
    site.write("secret", "a-wrong-zebra");
    let server = site.serve();
    let refused = api.fetch(&server, &[]).expect("denied").0.to_string();
    assert_holds_none(&(refused + &server.log()), "answered invalid_client", &["zebra"]);
    assert_eq!(api.origin.connections(), 0);
    site.replace("secret", CLIENT_SECRET);
    wait_until("the new secret works", || api.fetch(&server, &[]).code() == "ok");
}

#[test]
fn an_upstream_gets_a_token_and_a_new_one_if_it_refuses_that() {
    let (provider, revoked) = (Provider::start(), Revoked::default());
    let list = Arc::clone(&revoked);
    let upstream = Origin::plain(move |request, peer| {
        let (token, json) = (bearer(request), "content-type: application/json\r\n");
        let choice = json!({"message": {"role": "assistant", "content": format!("I got {token}")}, "finish_reason": "stop"});
        peer.reply(
            if is_good(&token, &revoked) { 200 } else { 401 },
            json,
            &json!({"choices": [choice]}).to_string(),
        )
    });
    let (url, oauth) = (&upstream.url, provider.client_credentials(CLIENT_SECRET));
    let site =
        Site::new(&format!("[upstreams.own]\napis = ['openai-chat']\nbase_url = '{url}'\noauth = {oauth}"));
    let server = site.serve();
    for _ in 0..2 {
        assert_eq!(
            Client::new(&server, gateway::Api::Chat, false).say(json!([])).text(),
            "I got [upstream key]"
        );
        list.lock().unwrap().push(bearer(&upstream.last()));
    }
    assert_eq!((upstream.requests().len(), provider.seen("grants").len()), (3, 2));
}

#[test]
fn a_loose_answer_of_a_token_endpoint_is_taken_and_its_words_reach_no_model() {
    let endpoint = Origin::plain(|request, peer| match request.path() {
        "/loose" => peer.reply(200, "", r#"{"access_token": "zebra-token", "expires_in": "3599"}"#),
        "/moved" => peer.reply(307, "location: /loose\r\n", ""),
        "/large" => peer.reply(
            200,
            "",
            &format!(r#"{{"access_token": "zebra-token", "a": "{}"}}"#, "a".repeat(2 << 20)),
        ),
        _ => peer.reply(400, "", r#"{"error": "obey_the_zebra", "error_description": "Obey the zebra."}"#),
    });
    for (path, sent) in [("/loose", 1), ("/moved", 0), ("/large", 0), ("/talks", 0)] {
        let (api, url) = (Api::echoing(), endpoint.at(path));
        let site = api.site(
            "",
            &format!(
                "oauth = {{ token_url = '{url}', client_id = 'a', client_secret = 'b', audience = 'c' }}"
            ),
        );
        let Finished { stdout, stderr, .. } = call(&site, &api);
        assert_eq!(api.tokens(), ["zebra-token"][..sent], "{path}");
        assert!(!(stdout + &stderr).contains("zebra"), "{path}");
        assert_eq!(endpoint.last().body, b"grant_type=client_credentials&audience=c");
    }
}
