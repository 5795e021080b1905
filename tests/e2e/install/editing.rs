use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::support::*;
use crate::harness::{Site, guest};

#[test]
fn comments_line_ends_a_byte_order_mark_a_link_and_the_mode_are_kept() {
    let before = "\u{feff}# Ours\r\nqueue   = 9 # why\r\n\r\n[plugins.z]\r\nsource = 'builtin:datetime'\r\n# kv = true\r\n";
    let site = site_with(&guest("echo"));
    site.write("real.toml", before);
    fs::set_permissions(site.path("real.toml"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(site.path("toolcell.toml")).unwrap();
    std::os::unix::fs::symlink("real.toml", site.path("toolcell.toml")).unwrap();
    run(&site, "add p.wasm --grant none", 0);
    assert_eq!(site.read("real.toml"), format!("{before}\r\n[plugins.echo]\r\nsource = \"p.wasm\"\r\n"));
    site.write("q.wasm", guest("echo"));
    run(&site, "update echo --source q.wasm --yes", 0);
    assert_eq!(site.read("real.toml"), format!("{before}\r\n[plugins.echo]\r\nsource = \"q.wasm\"\r\n"));
    has(&run(&site, "remove echo", 0), &["key-value storage", "stay in"]);
    assert_eq!(site.read("real.toml"), before);
    assert!(!site.read("toolcell.lock").contains("echo"));
    assert_eq!(site.path("real.toml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_plugin_is_removed_however_it_is_written_and_even_if_it_is_broken() {
    for (before, after) in [
        ("# Ours\n[plugins.p]\n# inside\nsource = '${UNSET}' # beside\n", "# Ours\n"),
        (
            "queue = 1\n\n# About p\n[plugins.p]\nsource = 'a'\n\n# Next\n[audit]\n",
            "queue = 1\n\n# About p\n\n# Next\n[audit]\n",
        ),
        (
            "\n# == Plugins ==\n# [plugins.old]\n# source = 'b'\n[plugins.p]\nsource = 'a'\n",
            "\n# == Plugins ==\n# [plugins.old]\n# source = 'b'\n",
        ),
        (
            "[plugins.p]\nsource = 'a'\n[audit]\n[[plugins.p.dirs]]\nhost = 'gone'\n[plugins.p.env]\nA = 'b'",
            "[audit]\n",
        ),
        ("\u{feff}plugins.p.source = 'a'\nqueue = 1\nplugins.p.http = [\n'*',\n]\n", "\u{feff}queue = 1\n"),
        ("[plugins]\np = { source = 'a' }\nq.source = 'b'\n", "[plugins]\nq.source = 'b'\n"),
        ("plugins = { p = { source = 'a' }, q = { source = 'b' } }", "plugins = {  q = { source = 'b' } }"),
    ] {
        let site = Site::cold(before);
        run(&site, "remove p", 0);
        assert_eq!(site.read("toolcell.toml"), after);
    }
    refused(&Site::cold("[plugins.notes]\nsource = 'a'"), "remove note", 2, "did you mean `notes`");
}

#[test]
fn a_plugin_is_added_however_the_others_are_written() {
    for before in [
        "plugins = {}",
        "plugins = { d = { source = 'builtin:datetime' } }",
        "plugins.d.source = 'builtin:datetime'",
    ] {
        let site = Site::new(before);
        run(&site, "add builtin:memory --grant all", 0);
        has(&run(&site, "check", 0), &["granted   key-value storage"]);
    }
}

#[test]
fn a_path_is_typed_from_here_and_written_from_the_config() {
    let site = Site::cold("");
    site.write("conf/host.toml", "");
    site.write("conf/p.wasm", guest("echo"));
    run(&site, "add conf/p.wasm --config conf/host.toml --grant none", 0);
    has(&site.read("conf/host.lock"), &["source = \"p.wasm\""]);
    run(&site, "check --config conf/host.toml", 0);
}
