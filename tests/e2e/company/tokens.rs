//! Callers that are an issuer, an audience and claims.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::provider::Provider;
use super::support::*;
use crate::doors::mcp::Mcp;
use crate::gateway::{Client, Stage, assert_has};
use crate::harness::{Reply, Server, Site, wait_until};

fn callers(provider: &Provider) -> String {
    let issuer = &provider.issuer;
    format!(
        "[callers.admins]\nissuer = '{issuer}'\naudience = 'tools'\nclaims = {{ realm.roles = ['root', 'admin'], mfa = true }}\n\
         tools = ['*']\n\
         [callers.staff]\nissuer = '{issuer}'\naudience = ['older', 'tools']\nclaims.groups = 'staff'\nscopes = ['tools']\n\
         tools = ['echo']\n\
         [callers.app]\nkey = 'the-key-of-the-app'\ntools = ['echo']\n"
    )
}

fn site(provider: &Provider) -> Site {
    Site::new(&format!("{}{ECHO}[plugins.datetime]\nsource = 'builtin:datetime'", callers(provider)))
}

/// A token of `staff`, with `changes`. A null leaves a claim out.
fn token(provider: &Provider, changes: Value) -> String {
    let mut claims =
        json!({"sub": "user-1", "aud": "tools", "groups": ["all", "staff"], "scope": "openid tools"});
    let (header, forge) = (changes["header"].clone(), changes["forge"].clone());
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    provider.mint(json!({"claims": claims, "header": header, "forge": forge}))
}

fn list(server: &Server, token: &str) -> Reply {
    server.request("GET", "/v1/tools", &[("authorization", &format!("Bearer {token}"))], b"")
}

fn challenge(server: &Server, headers: &[(&str, &str)]) -> (u16, String) {
    let agent =
        ureq::Agent::from(ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build());
    let request = agent.post(format!("http://{}/mcp", server.address));
    let response = headers
        .iter()
        .fold(request, |request, (name, value)| request.header(*name, *value))
        .send("{}")
        .unwrap();
    (response.status().as_u16(), response.headers()["www-authenticate"].to_str().unwrap().to_owned())
}

#[test]
fn wrong_expired_and_other_audience_tokens_are_refused() {
    let provider = Provider::start();
    let (site, now) = (site(&provider), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let server = site.serve();
    list(&server, &token(&provider, json!({}))).ok();
    for (changes, status, words) in [
        (json!({"exp": now - 2}), 401, "has expired"),
        (json!({"exp": null}), 401, "lacks `exp`"),
        (json!({"nbf": now + 3600}), 401, "not valid yet"),
        (json!({"aud": "another"}), 401, "another audience"),
        (json!({"aud": null}), 401, "another audience"),
        (json!({"iss": format!("{}/", provider.issuer)}), 401, "issuer that this host does not know"),
        (json!({"forge": true}), 401, "not signed by any key"),
        (json!({"header": {"alg": "RS512"}}), 401, "not signed by any key"),
        (json!({"header": {"alg": "HS256"}}), 401, "public-key algorithm"),
        (json!({"header": {"alg": "none"}}), 401, "no signed JSON Web Token"),
        (json!({"sub": null}), 401, "no `sub`"),
        (json!({"cnf": {"jkt": "a"}}), 401, "bound to a key"),
        (json!({"padding": "a".repeat(17_000)}), 401, "over 16 KiB"),
        (json!({"groups": ["staffing"]}), 403, "claim `groups`"),
        (json!({"groups": null, "realm": {"roles": ["admin"]}, "mfa": "true"}), 403, "does not admit"),
        (json!({"scope": "openid tools-too"}), 403, "needs these scopes: tools"),
    ] {
        let reply = list(&server, &token(&provider, changes));
        assert_eq!(reply.status, status, "{words}: {}", reply.body);
        assert_has(&reply.body.to_string(), &[words]);
    }
}

#[test]
fn the_first_caller_that_a_token_fits_gives_its_rights() {
    let provider = Provider::start();
    let site = site(&provider);
    let server = site.serve();
    let tools = |token: &str| list(&server, token).ok().as_array().unwrap().len();
    assert_eq!(tools(&token(&provider, json!({"realm": {"roles": ["admin"]}, "mfa": true}))), 2);
    assert_eq!(tools(&token(&provider, json!({"realm": {"roles": ["admin"]}}))), 1);
    assert_eq!(tools(&token(&provider, json!({"realm": {"roles": "root"}, "mfa": true, "aud": "older"}))), 1);
    assert_eq!(
        tools(&token(&provider, json!({"aud": ["another", "older"], "scope": null, "scp": ["tools"]}))),
        1
    );
    assert_eq!(tools("the-key-of-the-app"), 1);
    assert_eq!(provider.control(json!({}))["key_fetches"], 1);
}

#[test]
fn the_subject_is_the_user_whatever_the_request_says_and_its_token_goes_no_further() {
    let provider = Provider::start();
    let stage = Stage::new(&callers(&provider));
    let (server, own) = (stage.site.serve(), token(&provider, json!({})));
    let mut client =
        Client::new(&server, crate::gateway::Api::Anthropic, false).with_header("x-api-key", &own);
    client.settings["metadata"] = json!({"user_id": "user-2"});
    client.say(json!([{"calls": [crate::gateway::call("echo", "a")]}]));
    wait_until("the call is recorded", || !stage.site.run(&["audit"]).stdout.is_empty());
    assert_has(&stage.site.run(&["audit"]).stdout, &["staff", "user=user-1"]);
    client.clone().with_header("toolcell-user", "user-2").write(json!([])).send().fails(403, "names another");
    client.clone().with_header("toolcell-user", "user-1").say(json!([]));
    client.with_header("toolcell-secret-api", &format!("Bearer {own}")).send().fails(400, "never passes on");
    assert_holds_none(&format!("{:?}", stage.vendor.origin.requests()), "x-api-key", &[&own]);
    assert_holds_none(&all_that_is_stored(&stage.site, None), "user-1", &[&own]);

    let mut session = Mcp::http(&server, "2025-11-25", &own);
    session.call("echo", json!({"text": "hi"}));
    session.set_header("authorization", &format!("Bearer {}", token(&provider, json!({"sub": "user-2"}))));
    let call = session.request("tools/call", json!({"name": "echo", "arguments": {"text": "hi"}}));
    assert_eq!(session.send("POST", &call), 404);
}

#[test]
fn the_issuers_keys_rotate_and_outlast_its_outage() {
    let provider = Provider::start();
    let site = site(&provider);
    let (server, old) = (site.serve(), token(&provider, json!({})));
    provider.control(json!({"down": true}));
    assert_eq!(list(&server, &old).status, 503);
    server.wait_for_log("cannot get the issuer's keys");
    provider.control(json!({"down": false}));
    list(&server, &old).ok();

    provider.control(json!({"rotate": true}));
    let new = token(&provider, json!({}));
    list(&server, &new).ok();
    let fetches = || provider.control(json!({}))["key_fetches"].as_u64().unwrap();
    let before = fetches();
    std::thread::scope(|scope| {
        (0..20).for_each(|_| _ = scope.spawn(|| assert_eq!(list(&server, &old).status, 401)))
    });
    assert!(fetches() - before < 10, "requests that wait together share a fetch");
    provider.control(json!({"down": true}));
    list(&server, &new).ok();
}

#[test]
fn mcp_says_where_to_sign_in() {
    let provider = Provider::start();
    let site = site(&provider);
    let server = site.serve();
    let (base, path) = (format!("http://{}", server.address), "/.well-known/oauth-protected-resource/mcp");
    let metadata = server.get(path);
    assert_eq!(metadata["resource"], format!("{base}/mcp"));
    assert_eq!(
        [&metadata["authorization_servers"], &metadata["scopes_supported"]],
        [&json!([provider.issuer]), &json!(["tools"])]
    );
    let link = format!(r#"resource_metadata="{base}{path}""#);
    assert_eq!(challenge(&server, &[]), (401, format!(r#"Bearer {link}, scope="tools""#)));
    let with =
        |changes| challenge(&server, &[("authorization", &format!("Bearer {}", token(&provider, changes)))]);
    assert_eq!(
        with(json!({"exp": 100})),
        (401, format!(r#"Bearer error="invalid_token", {link}, scope="tools""#))
    );
    assert_eq!(
        with(json!({"scope": ""})),
        (403, format!(r#"Bearer error="insufficient_scope", scope="tools", {link}"#))
    );
    assert_has(
        &challenge(&server, &[("host", "Tools.example.com")]).1,
        &["\"https://tools.example.com/.well-known"],
    );

    edit(&site, "[callers.admins]", "public_url = 'https://example.com/tools/'\n[callers.admins]");
    wait_until("the address has changed", || server.get(path)["resource"] == "https://example.com/tools/mcp");
    site.replace("toolcell.toml", "[callers.app]\nkey = 'the-key-of-the-app'\ntools = []");
    wait_until("there is no sign-in", || server.request("GET", path, &[], b"").status == 404);
    assert_eq!(with(json!({})), (401, "Bearer".to_owned()));
}
