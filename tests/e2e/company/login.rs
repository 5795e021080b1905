//! `toolcell login`, against a real provider. Another host is the protected MCP server.

use serde_json::json;

use super::provider::{Provider, Return};
use super::support::*;
use crate::bridges::servers::site as bridging_site;
use crate::gateway::assert_has;
use crate::harness::{Server, Site, wait_until};
use crate::network::origin::Origin;

/// Gives `server`, which runs in `site`, a caller for the provider's tokens.
fn protect(site: &Site, server: &Server, provider: &Provider) -> String {
    let (url, issuer) = (format!("http://{}/mcp", server.address), &provider.issuer);
    let caller = format!(
        "[callers.staff]\nissuer = '{issuer}'\naudience = '{url}'\nscopes = ['tools']\ntools = ['*']\n"
    );
    site.replace("toolcell.toml", caller + ECHO);
    server.wait_for_log("reloaded");
    format!("mcp:{url}")
}

fn users_of_calls(site: &Site, count: usize) -> Vec<String> {
    let mut users = Vec::new();
    wait_until("the calls are recorded", || {
        let audit = site.run(&["audit"]).expect(0).stdout;
        users = audit.lines().map(|line| line.split("user=").nth(1).unwrap().to_owned()).collect();
        users.len() >= count
    });
    users
}

#[test]
fn the_operator_signs_in_and_the_host_keeps_the_sign_in_alive() {
    let (provider, remote, site) = (Provider::start(), Site::new(ECHO), bridging_site("flow.mode = 'off'\n"));
    let protected = remote.serve();
    let add = ["add", &protect(&remote, &protected, &provider), "--name", "remote", "--grant", "all"];
    assert_has(&site.run(&add).expect(1).stderr, &["--login"]);
    provider.control(json!({"ttl": 12}));
    provider.sign_in(site.command().args(add).arg("--login"), Return::ByRedirect).expect(0);
    assert_has(&site.read("toolcell.toml"), &["oauth = { login = true }"]);
    let server = site.serve();
    let echo = || server.call("remote_echo", json!({"text": "hi"}));
    wait_until("the token is refreshed twice", || {
        echo().expect("ok").code() == "ok" && provider.seen("grants").len() > 2
    });
    assert_eq!(provider.seen("grants")[..3], ["authorization_code", "refresh_token", "refresh_token"]);
    assert_holds_none(&all_that_is_stored(&site, None), "oauth_tokens", &provider.seen("issued"));
    assert_has(&site.run(&["update", "remote"]).expect(0).stdout, &["remote"]);

    assert_has(&site.run(&["login", "remote", "--forget"]).expect(0).stdout, &["Erased"]);
    wait_until("the host has let go of the token", || echo().code() == "denied");
    assert_has(&echo().text(), &["nobody has signed in; the operator must run `toolcell login remote`"]);
    provider.control(json!({"account": "user-2"}));
    provider.sign_in(site.command().args(["login", "remote"]), Return::Pasted).expect(0);
    wait_until("the host has the new token", || echo().code() == "ok");
    wait_until("the call is recorded", || users_of_calls(&remote, 1).last().unwrap() == "user-2");
    assert_eq!(provider.seen("errors"), [""; 0]);
}

#[test]
fn only_the_return_of_this_very_sign_in_ends_the_wait() {
    let (provider, remote, site) = (Provider::start(), Site::new(ECHO), bridging_site(""));
    let protected = remote.serve();
    let site = site.env("SECRET", "secret-of-the-registered-client");
    let mut add = site.command();
    add.args([
        "add",
        &protect(&remote, &protected, &provider),
        "--name",
        "remote",
        "--grant",
        "all",
        "--login",
    ]);
    add.args(["--client-id", "registered", "--client-secret", "SECRET", "--scope", "tools"]);
    let mut elsewhere = site.command();
    elsewhere.args(add.get_args()).args(["--issuer", "https://login.example.com"]);
    let refused = provider.sign_in(&mut elsewhere, Return::Pasted).expect(1);
    assert_has(&refused.stderr, &["issuer mismatch"]);
    add.args(["--issuer", &provider.issuer]);
    let added = provider.sign_in_with(&mut add, |returned, stdin| {
        let forged = returned.replace("state=", "state=x").replace("code=", "code=x");
        assert!(matches!(
            crate::bridges::servers::agent().get(&forged).call(),
            Err(ureq::Error::StatusCode(400))
        ));
        writeln!(stdin, "{returned}").unwrap();
    });
    added.expect(0);
    assert_has(&site.read("toolcell.toml"), &[r#"client_id = "registered", client_secret = "${SECRET}""#]);
    site.run(&["call", "remote_echo", r#"{"text": "hi"}"#]).expect(0);

    // A second table for the same server has no part in the first one's sign-in.
    edit(&site, "[plugins.remote]", "[plugins.other]");
    assert_has(
        &site.run(&["call", "other_echo", r#"{"text": "hi"}"#]).expect(1).stderr,
        &["toolcell login other"],
    );
}

#[test]
fn a_server_cannot_send_the_host_or_the_browser_where_they_must_not_go() {
    let login = |grant: &str, change: fn(&str) -> serde_json::Value| {
        let server = Origin::plain(move |request, peer| {
            let own = format!("http://{}", request.header("host").concat());
            let mut metadata = json!({
                "issuer": own, "authorization_endpoint": format!("{own}/auth"), "token_endpoint": format!("{own}/token"),
                "registration_endpoint": format!("{own}/register"), "code_challenge_methods_supported": ["S256"],
            });
            metadata.as_object_mut().unwrap().extend(change(&own).as_object().unwrap().clone());
            match request.path() {
                "/.well-known/oauth-authorization-server" => peer.reply(200, "", &metadata.to_string()),
                "/register" => peer.reply(201, "", r#"{"client_id": "new", "redirect_uris": []}"#),
                _ => peer.reply(404, "", ""),
            }
        });
        let url = &server.url;
        let site = Site::cold(&format!(
            "[plugins.remote]\nsource = 'builtin:mcp'\nconfig.url = '{url}/mcp'\nhttp = ['{}']\n\
             secrets = [{{ origin = '{url}', oauth.login = true }}]",
            grant.replace("{}", url)
        ));
        (site.run(&["login", "remote"]).expect(1).stderr, server.connections())
    };
    let (said, connections) = login("*", |_| json!({}));
    assert!(said.contains("an address that is not allowed") && connections == 0, "{said}");
    assert_has(
        &login("{}", |_| json!({"authorization_endpoint": "file:///a"})).0,
        &["cannot sign in", "neither https"],
    );
    assert_has(&login("{}", |_| json!({"code_challenge_methods_supported": null})).0, &["PKCE"]);
    // This address leads to the test's own server, and does not count as loopback.
    let elsewhere =
        |own: &str| json!({"registration_endpoint": own.replace("127.0.0.1", "0.0.0.0") + "/register"});
    assert_has(&login("{}", elsewhere).0, &["neither https"]);
}
