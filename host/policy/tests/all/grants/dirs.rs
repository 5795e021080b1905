//! Which directories may be granted.

use toolcell_policy::{Config, Quota};

use crate::support::*;

/// `top` holds the file's top-level keys.
fn grant(site: &Site, top: &str, grants: &[(&str, &str)]) -> Result<Config, String> {
    site.parse(&format!("{top}\n{}", with_plugin(&dirs_line(grants))))
}

fn beside_another_plugin(site: &Site, ours: (&str, &str), theirs: (&str, &str)) -> Result<Config, String> {
    grant(site, &format!("[plugins.q]\nsource = 'builtin:files'\n{}", dirs_line(&[theirs])), &[ours])
}

#[test]
fn a_grant_is_resolved_and_read_only_by_default() {
    let site = Site::with_dirs(&["data"]);
    site.link("alias", "data");
    let access = site.access("dirs = [{ host = 'alias', guest = '//a//b/' }]", [directory(None, true)]);
    let dir = &access.dirs()[0];
    assert_eq!((&dir.host, dir.guest.as_str()), (&site.root.join("data"), "/a/b"));
    assert_eq!((dir.write, dir.quota), (false, Quota::default()));
}

#[test]
fn an_unusable_grant_is_refused() {
    let site = Site::with_dirs(&["data"]);
    std::fs::write(site.root.join("file"), "").unwrap();
    for (fields, words) in [
        ("host = 'missing', guest = '/d'", "cannot open"),
        ("host = 'file', guest = '/d'", "is not a directory"),
        ("host = 'data'", "needs `guest`"),
        ("host = 'data', guest = 'd'", "an absolute path"),
        ("host = 'data', guest = '/d/..'", "an absolute path"),
        ("host = 'data', guest = '/d', access = 'rw'", "expected \"read\" or \"write\""),
        ("host = 'data', guest = '/d', quota = 1", "applies only with"),
        ("host = 'data', guest = '/d', max_files = 1", "applies only with"),
        ("host = 'data', guest = '/d' }, { host = 'data', guest = '/d/'", "same `guest` path"),
    ] {
        assert_refused(site.parse(&with_plugin(&format!("dirs = [{{ {fields} }}]"))), words);
    }
}

#[test]
fn no_grant_covers_the_config_file() {
    let site = Site::with_dirs(&["data"]);
    site.link("here", ".");
    for host in [".", "..", "/", "data/..", "here"] {
        assert_refused(
            grant(&site, "", &[(host, "read")]),
            ":4: plugins.p.dirs[0]: would expose this config file",
        );
    }
    site.link("toolcell.toml", "data/real.toml");
    assert_refused(grant(&site, "", &[("data", "read")]), "this config file");
}

#[test]
fn no_grant_covers_the_state_or_lies_inside_it() {
    let site = Site::with_dirs(&["data", "data2", ".toolcell/compiled"]);
    site.link("alias", "data");
    site.link("dangling", "data/later");
    for state in ["data", "data/not/yet", "alias/state", "dangling", "missing/../data/state"] {
        assert_refused(grant(&site, &format!("state = '{state}'"), &[("data", "read")]), "`state` directory");
    }
    assert_refused(grant(&site, "", &[(".toolcell/compiled", "read")]), "`state` directory");
    assert!(grant(&site, "state = 'data2'", &[("data", "write")]).is_ok());
}

#[test]
fn code_and_certificates_may_be_read_but_not_written() {
    let site = Site::with_dirs(&["data"]);
    let program = std::env::current_exe().unwrap();
    for (top, host, words) in [
        ("[plugins.q]\nsource = 'data/q.wasm'", "data", "the code of plugin `q`"),
        ("ca_file = 'data/ca.pem'", "data", "`ca_file`"),
        ("", program.parent().unwrap().to_str().unwrap(), "the toolcell program"),
    ] {
        assert!(grant(&site, top, &[(host, "read")]).is_ok(), "{words}");
        assert_refused(grant(&site, top, &[(host, "write")]), words);
    }
}

#[test]
fn no_link_on_the_way_to_code_may_be_writable() {
    let site = Site::with_dirs(&["data", "code"]);
    std::fs::write(site.root.join("code/q.wasm"), "").unwrap();
    site.link("data/hop", "../code/q.wasm");
    site.link("chain.wasm", "data/hop");
    site.link("dangling.wasm", "data/later.wasm");
    for source in ["data/hop", "chain.wasm", "dangling.wasm"] {
        let top = format!("[plugins.q]\nsource = '{source}'");
        assert_refused(grant(&site, &top, &[("data", "write")]), "the code of plugin `q`");
    }
}

#[test]
fn a_loop_of_links_ends() {
    let site = Site::with_dirs(&["data"]);
    site.link("loop", "loop");
    assert!(grant(&site, "state = 'loop'", &[("data", "write")]).is_ok());
}

#[test]
#[cfg(target_os = "linux")]
fn the_kernels_file_systems_cannot_be_granted() {
    assert_refused(grant(&Site::with_dirs(&[]), "", &[("/proc", "read")]), "the kernel's view");
}

#[test]
fn one_plugins_grants_do_not_overlap_with_different_access() {
    let site = Site::with_dirs(&["a/b", "ab"]);
    for grants in [
        [("a", "read"), ("a/b", "write")],
        [("a/b", "read"), ("a", "write")],
        [("a", "read"), ("a", "write")],
    ] {
        assert_refused(grant(&site, "", &grants), "with different access");
    }
    assert!(grant(&site, "", &[("a", "read"), ("a/b", "read"), ("ab", "write")]).is_ok());
}

#[test]
fn no_grant_is_reached_through_a_writable_one() {
    let site = Site::with_dirs(&["a/b", "c"]);
    site.link("a/hop", "../c");
    site.link("chain", "a/hop");
    for inner in ["a/b", "a/hop", "chain"] {
        assert_refused(beside_another_plugin(&site, (inner, "read"), ("a", "write")), "inside the writable");
    }
    site.link("a/self", ".");
    assert_refused(grant(&site, "", &[("a/self", "write")]), "through itself");
}

#[test]
fn plugins_may_share_a_directory() {
    let site = Site::with_dirs(&["a/b"]);
    for (ours, theirs) in
        [(("a", "write"), ("a", "write")), (("a", "read"), ("a", "write")), (("a", "read"), ("a/b", "write"))]
    {
        assert!(beside_another_plugin(&site, ours, theirs).is_ok(), "{ours:?} {theirs:?}");
    }
}
