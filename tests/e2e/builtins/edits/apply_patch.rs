use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::call_at_once;
use crate::gateway::{Client, Stage, assert_has, drive};
use crate::harness::Site;

const PLUGIN: &str = "[plugins.apply_patch]\nsource = 'builtin:apply_patch'\napproval = []\n";

fn granted(access: &str) -> String {
    format!("{PLUGIN}dirs = [{{ host = 'data', guest = '/data', {access} }}]\n")
}

fn operation(kind: &str, path: &str, diff: &str) -> Value {
    json!({"type": format!("{kind}_file"), "path": path, "diff": diff})
}

fn names(site: &Site) -> Vec<String> {
    let entries = fs::read_dir(site.path("data")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_official_sdks_patch_files_and_are_told_the_count() {
    let stage = Stage::bare(&granted("access = 'write'"));
    (0..6).for_each(|n| stage.site.write(&format!("data/{n}.txt"), "\u{feff}a\r\nb"));
    let operations =
        [operation("update", "{n}.txt", "@@\n a\n-b\n+c\n+d\n"), operation("create", "new/{n}", "+x")];
    let plan = json!([{"calls": [["apply_patch", {"operations": operations}]]}, {"recite": true}]);
    for (n, driven) in
        drive(&stage.site.serve(), json!([{"type": "toolcell:apply_patch"}]), plan).iter().enumerate()
    {
        assert_has(&driven.text, &["applied", &format!("Created /data/new/{n}.")]);
        assert_eq!(driven.counters["apply_patch_requests"], 1);
        assert_eq!(stage.site.read(&format!("data/{n}.txt")), "\u{feff}a\r\nc\r\nd");
    }
}

#[test]
fn every_api_takes_the_schema_as_strict() {
    let stage = Stage::bare(PLUGIN);
    let server = stage.site.serve();
    let input = json!({"operations": [{"type": "delete_file", "path": "a", "diff": null}]});
    for client in Client::all(&server) {
        let mut client = client.with("tools", json!([{"type": "toolcell:apply_patch", "strict": true}]));
        let answer = client.say(json!([{"calls": [["apply_patch", input]]}, {"recite": true}]));
        assert_has(&answer.text(), &["validated", "NOT APPLIED", "the change has not been made"]);
        assert_has(&stage.vendor.take_bodies()[0]["tools"].to_string(), &[r#""strict":true"#]);
    }
}

#[test]
fn without_write_access_the_operations_come_back() {
    for (config, status) in [(PLUGIN.to_owned(), "validated"), (granted("access = 'read'"), "checked")] {
        let site = Site::new(&config);
        site.write("data/a", "1\n");
        let operations = json!([operation("update", "a", "-1\n+2")]);
        let outcome = site.serve().call("apply_patch", json!({"operations": operations})).expect("ok");
        assert_eq!(outcome.0["structured"]["status"], status);
        assert_eq!(outcome.0["structured"]["operations"], operations);
        assert_eq!(site.read("data/a"), "1\n");
    }
}

#[test]
fn a_full_quota_changes_nothing() {
    for limit in ["quota = 1000", "max_files = 5"] {
        let site = Site::new(&granted(&format!("access = 'write', {limit}")));
        site.write("data/a", "1\n");
        site.write("data/b", "");
        let big = operation("create", "c/d/e/f/g", &format!("+{}", "x".repeat(2000)));
        let mut operations = vec![operation("update", "a", "-1\n+2"), operation("delete", "b", ""), big];
        let server = site.serve();
        let outcome = server.call("apply_patch", json!({"operations": operations}));
        assert_has(&outcome.text(), &["No file was changed", "quota"]);
        assert_eq!((names(&site), site.read("data/a")), (vec!["a".into(), "b".into()], "1\n".into()));
        operations.pop();
        server.call("apply_patch", json!({"operations": operations})).expect("ok");
        assert_eq!((names(&site), site.read("data/a")), (vec!["a".into()], "2\n".into()));
    }
}

#[test]
fn parallel_patches_to_a_script_all_land_and_it_stays_executable() {
    let site = Site::new(&granted("access = 'write'"));
    let lines = |word| (0..12).map(|n| format!("{word} {n}\n")).collect::<String>();
    site.write("data/run", lines("old"));
    fs::set_permissions(site.path("data/run"), Permissions::from_mode(0o750)).unwrap();
    let patch = |n| json!({"operations": [operation("update", "run", &format!("-old {n}\n+new {n}"))]});
    call_at_once(&site.serve(), "apply_patch", (0..12).map(patch));
    assert_eq!(site.read("data/run"), lines("new"));
    assert_eq!(site.path("data/run").metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn additions_under_a_bare_hunk_header_are_appended() {
    let site = Site::new(&granted("access = 'write'"));
    site.write("data/a", "1\n2\n");
    site.serve()
        .call("apply_patch", json!({"operations": [operation("update", "a", "@@\n+3\n")]}))
        .expect("ok");
    assert_eq!(site.read("data/a"), "1\n2\n3\n");
}

#[test]
fn a_moved_script_stays_executable() {
    let site = Site::new(&granted("access = 'write'"));
    site.write("data/run", "1\n");
    fs::set_permissions(site.path("data/run"), Permissions::from_mode(0o750)).unwrap();
    let server = site.serve();
    for (operation, path) in [
        (operation("update", "run", "*** Move to: bin/run\n@@\n-1\n+2\n"), "data/bin/run"),
        (json!({"type": "update_file", "path": "bin/run", "move_to": "start"}), "data/start"),
    ] {
        assert_has(
            &server.call("apply_patch", json!({"operations": [operation]})).expect("ok").text(),
            &["Moved"],
        );
        assert_eq!(site.read(path), "2\n");
        assert_eq!(site.path(path).metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
    assert!(names(&site) == ["bin", "start"] && !site.path("data/bin/run").exists());
}

#[test]
fn a_hard_link_is_not_split() {
    let site = Site::new(&granted("access = 'write'"));
    site.write("data/a", "1\n");
    fs::hard_link(site.path("data/a"), site.path("data/b")).unwrap();
    let outcome = site.serve().call("apply_patch", json!({"operations": [operation("update", "a", "-1")]}));
    assert_has(&outcome.expect("denied").text(), &["hard link"]);
}

#[test]
fn a_five_megabyte_file_is_patched_or_explained_within_the_default_limits() {
    let site = Site::new(&granted("access = 'write'"));
    site.write(
        "data/a",
        (0..150_000).map(|n| format!("    let value_{n} = compute(x);\n")).collect::<String>(),
    );
    let server = site.serve();
    let patch = |diff| server.call("apply_patch", json!({"operations": [operation("update", "a", diff)]}));
    assert_has(
        &patch(" let value_149998 = compute(x);\n-gone").expect("invalid_input").text(),
        &["line 149999"],
    );
    println!("{}", patch("-let value_149999 = compute(x);\n+end").expect("ok").receipt());
    assert!(site.read("data/a").ends_with("value_149998 = compute(x);\nend\n"));
}
