use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::support::*;
use crate::harness::{Site, guest, wait_until};

/// The keys `author` and `stranger` exist, and `author` has signed `signed.wasm`.
fn site() -> Site {
    let site = site_with(&guest("echo"));
    run(&site, "sign --new-key stranger", 0);
    run(&site, "sign p.wasm --new-key author --output signed.wasm", 0);
    site
}

fn trust(site: &Site, key: &str) -> String {
    format!("trusted_keys = ['{}']\n", site.read(&format!("{key}.pub")).trim())
}

#[test]
fn a_private_key_is_its_owners_alone_and_is_never_replaced() {
    let site = site();
    let key = site.read("author");
    assert_eq!(site.path("author").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    refused(&site, "sign --new-key author", 2, "never replaced");
    assert_eq!(site.read("author"), key);
    refused(&site, "sign p.wasm --key author.pub", 2, "not an Ed25519 private key");
    refused(&site, "add signed.wasm --key author --grant none", 2, "not one Ed25519 public key");
    refused(&site, "sign toolcell.toml --key author", 1, "not a WebAssembly component");
    site.write("saved", format!("\u{feff}{}", key.replace('\n', "\r\n")));
    run(&site, "sign p.wasm --key saved", 0);
    assert!(fs::read(site.path("p.wasm")).unwrap() == fs::read(site.path("signed.wasm")).unwrap());
}

#[test]
fn only_bytes_that_a_trusted_key_signed_are_added_or_run() {
    let site = site();
    run(&site, "sign p.wasm --key stranger --output strange.wasm", 0);
    site.write(
        "longer.wasm",
        [fs::read(site.path("signed.wasm")).unwrap().as_slice(), b"\0\x02\x01x"].concat(),
    );
    for (file, why) in
        [("p.wasm", "it is not signed"), ("strange.wasm", "no key in"), ("longer.wasm", "no key in")]
    {
        site.write("toolcell.toml", "");
        refused(&site, &format!("add {file} --key author.pub --grant none"), 1, why);
        let (table, keys) = (format!("[plugins.p]\nsource = '{file}'\n"), trust(&site, "author"));
        for config in [format!("{table}{keys}"), format!("{keys}{table}")] {
            site.write("toolcell.toml", config);
            refused(&site, "check", 1, why);
            refused(&site, "update p --accept-more-access", 1, why);
        }
        site.write("toolcell.toml", table);
        run(&site, "check", 0);
    }
}

#[test]
fn the_hosts_keys_spare_built_ins_and_give_way_to_a_plugins_own() {
    let site = site();
    site.write("toolcell.toml", trust(&site, "stranger"));
    run(&site, "add builtin:datetime --grant none", 0);
    refused(&site, "add signed.wasm --grant none", 1, "no key in");
    run(&site, "add signed.wasm --key author.pub --grant none", 0);
    run(&site, "check", 0);
}

#[test]
fn a_plugin_stops_when_its_key_is_no_longer_trusted() {
    let site = site();
    let trust_only =
        |key| site.write("toolcell.toml", trust(&site, key) + "[plugins.echo]\nsource = 'signed.wasm'");
    trust_only("author");
    let server = site.serve();
    has(&server.get("/v1/tools").to_string(), &["echo"]);
    trust_only("stranger");
    wait_until("the plugin is gone", || server.get("/v1/tools") == serde_json::json!([]));
}

#[test]
fn the_output_replaces_nothing_but_webassembly() {
    let site = site();
    for output in ["author", "author.pub", "toolcell.toml"] {
        let before = site.read(output);
        refused(&site, &format!("sign p.wasm --key author --output {output}"), 2, "is not WebAssembly");
        assert_eq!(site.read(output), before);
    }
    refused(&site, "sign p.wasm --new-key fresh --output fresh", 2, "is not WebAssembly");
    run(&site, "sign p.wasm --key fresh --output signed.wasm", 0);
    run(&site, "add signed.wasm --key fresh.pub --grant none", 0);
}
