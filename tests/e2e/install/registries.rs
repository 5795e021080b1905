use std::fs;
use std::os::unix::fs::PermissionsExt;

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
    refused(&site, &format!("add {} --grant all", registry.at("tools/echo:2")), 1, "404");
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
