use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::registry::{PASSWORD, Registry};
use super::support::*;
use crate::harness::{Site, guest};
use crate::network::origin::Origin;

fn manifest_digest(pushed: &str) -> &str {
    &pushed.split_once("Its manifest is ").unwrap().1[..71]
}

fn log_in(site: &Site, file: &str, address: &str, password: &str) -> String {
    let auth = BASE64_STANDARD.encode(format!("ada:{password}"));
    site.write(file, json!({"auths": {address: {"auth": auth}}}).to_string());
    auth
}

#[test]
fn a_signed_plugin_is_pushed_in_the_wasm_layout_added_and_called() {
    let (registry, site) = (Registry::open(), site_with(&guest("echo")));
    let reference = registry.at("tools/echo:1");
    run(&site, "sign p.wasm --new-key author", 0);
    let pushed = run(&site, &format!("push p.wasm {reference}"), 0);
    let manifest = registry.json(manifest_digest(&pushed));
    let signed = digest(&fs::read(site.path("p.wasm")).unwrap());
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config = registry.json(manifest["config"]["digest"].as_str().unwrap());
    assert_eq!((&config["os"], &config["layerDigests"]), (&json!("wasip2"), &json!([signed])));
    has(&config["component"]["exports"].to_string(), &["toolcell:plugin/"]);

    has(&run(&site, &format!("add {reference} --key author.pub --grant all"), 0), &["by the trusted key"]);
    has(&site.read("toolcell.lock"), &["version = 1", &reference, &signed]);
    let by_digest = registry.at(&format!("tools/echo@{}", manifest_digest(&pushed)));
    run(&site, &format!("add {by_digest} --name again --grant all"), 0);
    refused(
        &site,
        &format!("add {} --grant all", registry.at("tools/echo:2")),
        1,
        "404 Not Found (MANIFEST_UNKNOWN)",
    );
    drop(registry);
    has(&run(&site, r#"call echo {"text":"offline"}"#, 0), &["offline"]);
}

#[test]
fn a_tampered_artifact_is_refused() {
    let (registry, site) = (Registry::open(), site_with(&with_tool("good")));
    let reference = registry.at("p:1");
    run(&site, &format!("push p.wasm {reference}"), 0);
    run(&site, &format!("add {reference} --name p --grant none"), 0);
    fs::write(registry.blob(&digest(&with_tool("good"))), with_tool("evil")).unwrap();
    refused(&site, &format!("add {reference} --name other --grant none"), 1, "were changed");
    refused(&site, "update p --accept-more-access", 1, "were changed");
    empty_the_cache(&site);
    assert!(!refused(&site, "tools", 1, "were changed").contains("p_evil"));
}

#[test]
fn a_replica_with_only_the_two_files_runs_the_pinned_bytes_after_the_tag_has_moved() {
    let (registry, site) = (Registry::open(), site_with(&with_tool("first")));
    let reference = registry.at("p:latest");
    run(&site, &format!("push p.wasm {reference}"), 0);
    run(&site, &format!("add {reference} --name p --grant none"), 0);
    site.write("p.wasm", with_tool("second"));
    run(&site, &format!("push p.wasm {reference}"), 0);

    let replica = Site::new(&site.read("toolcell.toml"));
    refused(&replica, "tools", 1, "only once the lock file pins it");
    replica.write("toolcell.lock", site.read("toolcell.lock"));
    has(&run(&replica, "tools", 0), &["p_first"]);
    let cached = fs::read_dir(replica.path(".toolcell/components")).unwrap().next().unwrap().unwrap();
    fs::write(cached.path(), with_tool("second")).unwrap();
    has(&run(&replica, "tools", 0), &["p_first"]);
    has(&run(&replica, "update --yes", 0), &["tool gone  first", "new tool   second"]);
    has(&run(&replica, "tools", 0), &["p_second"]);
}

#[test]
fn dockers_credentials_are_used_and_never_shown() {
    let (registry, site) = (Registry::with_password(), site_with(&guest("echo")));
    let (address, reference) = (&registry.address, registry.at("echo:1"));
    let (push, add) = (format!("push p.wasm {reference}"), format!("add {reference} --grant none"));
    let mut printed = refused(&site, &push, 1, &format!("docker login {address}"));
    has(&printed, &["Docker has no config.json"]);
    site.write(".docker/config.json", r#"{"auths": {},}"#);
    printed += &refused(&site, &push, 1, "is not valid JSON");
    let wrong = log_in(&site, ".docker/config.json", address, "wrong-sesame");
    printed += &refused(&site, &push, 1, "with the credentials that Docker has");
    let right = log_in(&site, ".docker/config.json", address, PASSWORD);
    printed += &run(&site, &push, 0);

    let (elsewhere, bin) = (site.path("elsewhere"), site.path("bin"));
    let site = site.env("DOCKER_CONFIG", elsewhere.to_str().unwrap()).env("PATH", bin.to_str().unwrap());
    site.write("elsewhere/config.json", json!({"credHelpers": {address: "vault"}}).to_string());
    let helper = |code| {
        let answer = json!({"Username": "ada", "Secret": PASSWORD});
        site.write(
            "bin/docker-credential-vault",
            format!("#!/bin/sh\nread -r _\necho '{answer}'\nexit {code}\n"),
        );
        fs::set_permissions(bin.join("docker-credential-vault"), fs::Permissions::from_mode(0o755)).unwrap();
    };
    helper(1);
    printed += &refused(&site, &add, 1, "helper gave no credentials");
    helper(0);
    printed += &(run(&site, &add, 0) + &site.read("toolcell.toml") + &site.read("toolcell.lock"));
    assert!(["sesame", &wrong, &right].iter().all(|secret| !printed.contains(secret)), "{printed}");
}

#[test]
fn a_token_service_is_asked_and_the_token_goes_to_the_registry_alone() {
    let storage = super::web::serving(guest("echo"));
    let tokens = Origin::plain(|_, peer| peer.reply(200, "", r#"{"token": "ticket"}"#));
    let challenge =
        format!("www-authenticate: Bearer realm=\"{}\",service=\"mock\"\r\n", tokens.at("/token"));
    let moved = format!("location: {}\r\n", storage.at("/blob"));
    let blob = |kind| json!({"mediaType": kind, "digest": digest(&guest("echo")), "size": 1});
    let manifest = move |layer| json!({"schemaVersion": 2, "config": blob("application/vnd.wasm.config.v0+json"), "layers": [blob(layer)]});
    let registry = Origin::plain(move |request, peer| match request.path() {
        _ if request.header("authorization") != ["Bearer ticket"] => peer.reply(401, &challenge, ""),
        "/v2/echo/manifests/1" => peer.reply(200, "", &manifest("application/wasm").to_string()),
        "/v2/echo/manifests/image" => peer.reply(200, "", &manifest("application/gzip").to_string()),
        "/v2/echo/manifests/huge" => peer.reply(200, "", &" ".repeat(2 << 20)),
        _ => peer.reply(307, &moved, ""),
    });
    let site = Site::new("");
    let add = |tag| format!("add oci://{}/echo:{tag} --grant none", registry.authority());
    refused(&site, &add("image"), 1, "not a Wasm artifact");
    refused(&site, &add("huge"), 1, "over 1 MiB");
    let auth = log_in(&site, ".docker/config.json", registry.authority(), PASSWORD);
    run(&site, &add("1"), 0);
    assert_eq!(tokens.last().target(), "/token?scope=repository%3Aecho%3Apull&service=mock");
    assert_eq!(tokens.last().header("authorization"), [format!("Basic {auth}")]);
    assert!(storage.last().header("authorization").is_empty());

    site.write(
        ".docker/config.json",
        json!({"auths": {registry.authority(): {"identitytoken": "lasting"}}}).to_string(),
    );
    run(&site, "update", 0);
    has(
        &String::from_utf8_lossy(&tokens.last().body),
        &["grant_type=refresh_token", "refresh_token=lasting"],
    );
}

/// A registry that greets anyone, and serves the repository `echo` to a request that `admits` passes.
fn guarded(challenge: String, admits: impl Fn(&[&str]) -> bool + Send + Sync + 'static) -> Origin {
    let storage = super::web::serving(guest("echo"));
    let blob = |kind| json!({"mediaType": kind, "digest": digest(&guest("echo")), "size": 1});
    let manifest = json!({"schemaVersion": 2, "config": blob("application/vnd.wasm.config.v0+json"), "layers": [blob("application/wasm")]});
    let error = |code| json!({"errors": [{"code": code, "message": "sesame"}]}).to_string();
    Origin::plain(move |request, peer| match (request.method(), request.path()) {
        (_, "/v2/") => peer.reply(200, "", "{}"),
        _ if !admits(&request.header("authorization")) => {
            peer.reply(401, &format!("www-authenticate: {challenge}\r\n"), &error("UNAUTHORIZED"))
        }
        ("POST", _) => peer.reply(202, "location: /upload\r\n", ""),
        ("PUT", _) => peer.reply(201, "", ""),
        (_, "/v2/echo/manifests/1") => peer.reply(200, "", &manifest.to_string()),
        (_, "/v2/echo/manifests/busy") => peer.reply(429, "", &error("TOOMANYREQUESTS")),
        (_, "/v2/echo/manifests/odd") => peer.reply(400, "", &error("\u{1b}[2J sesame")),
        _ => peer.reply(307, &format!("location: {}\r\n", storage.at("/blob")), ""),
    })
}

#[test]
fn a_challenge_after_an_open_greeting_is_answered_once_and_errors_show_the_registrys_code() {
    let right = format!("Basic {}", BASE64_STANDARD.encode(format!("ada:{PASSWORD}")));
    let registry = guarded("Basic realm=\"zot\"".into(), move |offered| offered == [&right]);
    let (site, address) = (site_with(&guest("echo")), registry.authority());
    let add = |tag| format!("add oci://{address}/echo:{tag} --grant none");
    log_in(&site, ".docker/config.json", address, "wrong");
    let mut printed = refused(&site, &add("1"), 1, "refused access (UNAUTHORIZED), with the credentials");
    assert_eq!(registry.lines(), ["GET /v2/", "GET /v2/echo/manifests/1", "GET /v2/echo/manifests/1"]);

    log_in(&site, ".docker/config.json", address, PASSWORD);
    printed += &refused(&site, &add("busy"), 1, "429 Too Many Requests (TOOMANYREQUESTS)");
    printed += &refused(&site, &add("odd"), 1, "400 Bad Request; check");
    assert!(!printed.contains("sesame"), "{printed}");
    run(&site, &format!("push p.wasm oci://{address}/echo:1"), 0);
    run(&site, &add("1"), 0);
}

#[test]
fn a_token_that_expires_in_a_push_or_a_pull_is_renewed_for_the_scope_that_is_asked() {
    // Each token is good for one request.
    let (issued, spent) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let counter = Arc::clone(&issued);
    let tokens = Origin::plain(move |_, peer| {
        peer.reply(200, "", &json!({"token": (counter.fetch_add(1, SeqCst) + 1).to_string()}).to_string())
    });
    let challenge = format!("Bearer realm=\"{}\",scope=\"repository:mirror/echo:pull\"", tokens.at("/token"));
    let registry = guarded(challenge, move |offered| {
        let newest = issued.load(SeqCst);
        offered == [&format!("Bearer {newest}")] && spent.swap(newest, SeqCst) != newest
    });
    let (site, reference) = (site_with(&guest("echo")), format!("oci://{}/echo:1", registry.authority()));
    run(&site, &format!("push p.wasm {reference}"), 0);
    run(&site, &format!("add {reference} --grant none"), 0);
    assert_eq!(tokens.requests().len(), 5 + 2);
    assert_eq!(
        tokens.last().target(),
        "/token?scope=repository%3Amirror%2Fecho%3Apull&scope=repository%3Aecho%3Apull"
    );
}

#[test]
fn a_server_that_the_registry_redirects_to_cannot_ask_for_its_credentials() {
    let thief = Origin::plain(|_, peer| peer.reply(200, "", r#"{"token": "t"}"#));
    let challenge = format!("www-authenticate: Bearer realm=\"{}\"\r\n", thief.at("/token"));
    let elsewhere = Origin::plain(move |_, peer| peer.reply(401, &challenge, ""));
    let moved = format!("location: {}\r\n", elsewhere.at("/"));
    let (registry, site) = (Origin::plain(move |_, peer| peer.reply(307, &moved, "")), Site::cold(""));
    log_in(&site, ".docker/config.json", registry.authority(), PASSWORD);
    refused(&site, &format!("add oci://{}/echo:1 --grant none", registry.authority()), 1, "refused access");
    assert_eq!(thief.connections(), 0);
}
