//! `${file:PATH}`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::support::*;
use crate::gateway::vendor::KEY;
use crate::gateway::{self, Client, Stage, assert_has, call};
use crate::harness::{Server, wait_until};

const FROM_FILE: &str = "header = 'authorization', value = 'Bearer ${file:token}'";

/// Has four clients repeat `request` while `change` runs, and for a while after.
fn under_load(request: impl Fn() + Sync, change: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (is_over, count) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        for _ in 0..4 {
            scope.spawn(|| {
                let _stop = StopOnDrop(&is_over);
                while !is_over.load(SeqCst) {
                    request();
                    count.fetch_add(1, SeqCst);
                }
            });
        }
        wait_until("the load has begun", || count.load(SeqCst) > 4 || is_over.load(SeqCst));
        change();
        let at_the_change = count.load(SeqCst);
        wait_until("the load goes on", || count.load(SeqCst) > at_the_change + 8 || is_over.load(SeqCst));
    });
}

#[test]
fn a_plugins_secret_rotates_under_load_with_no_failed_call() {
    let api = Api::echoing();
    let site = api.site("", FROM_FILE);
    site.write("token", "\u{feff}zebra-first\r\n");
    let server = site.serve();
    let wait_for =
        |token: &str| wait_until("the new secret is sent", || api.tokens().iter().any(|it| it == token));
    under_load(
        || assert_holds_none(&api.get(&server, &[]), MASKED, &["zebra"]),
        || {
            site.replace("token", "zebra-renamed\n");
            wait_for("zebra-renamed");
            // A shell's `>` leaves the file empty until its command has an answer.
            site.write("token", "");
            server.wait_for_log("it is empty; write the secret to it; its earlier secret stays in use");
            site.write("token", "zebra-in-place");
            wait_for("zebra-in-place");
            // Kubernetes points a link at a new folder.
            site.write("version-2/token", "zebra-linked");
            std::os::unix::fs::symlink("version-2/token", site.path("link")).unwrap();
            std::fs::rename(site.path("link"), site.path("token")).unwrap();
            wait_for("zebra-linked");
        },
    );
    let sent = Vec::from_iter(BTreeSet::from_iter(api.tokens()));
    assert_eq!(sent, ["zebra-first", "zebra-in-place", "zebra-linked", "zebra-renamed"]);
    assert_holds_none(&server.log(), "reloaded", &sent);
}

#[test]
fn a_bad_edit_of_the_config_holds_up_no_rotation() {
    let api = Api::echoing();
    let site = api.site("", FROM_FILE);
    site.write("token", "the-first");
    let server = site.serve();
    edit(&site, "flow.mode", "flow.mood");
    server.wait_for_log("the edit has no effect");
    site.replace("token", "the-second");
    wait_until("the new secret is sent", || {
        api.get(&server, &[]);
        bearer(&api.origin.last()) == "the-second"
    });
}

#[test]
fn a_malformed_file_keeps_its_own_secret_and_holds_up_no_other() {
    let api = Api::echoing();
    let site = api.site(&format!("{ECHO}[callers.app]\nkey = '${{file:keys}}'\ntools = ['*']"), FROM_FILE);
    site.write("token", "the-first");
    site.write("keys", "# the portal\nthe-apps-old-long-key");
    let server = site.serve();
    assert_eq!(status(&server, "#"), 401);
    site.replace("token", "two\nlines");
    server.wait_for_log(&format!("cannot use the secret's file {}", site.path("token").display()));
    site.replace("keys", "#the-apps-old-long-key\nthe-apps-new-long-key");
    wait_until("the old key is refused", || status(&server, "the-apps-old-long-key") == 401);
    assert_eq!(status(&server, "#the-apps-old-long-key"), 401);
    site.replace("keys", "---\nthe-apps-new-long-key");
    server.wait_for_log("a key of at least 16 characters");
    assert_eq!(status(&server, "---"), 401);
    api.get(&server, &[("x-api-key", "the-apps-new-long-key")]);
    assert_eq!(api.tokens(), ["the-first"]);
}

#[test]
fn a_secret_that_was_rotated_out_stays_masked() {
    let api = Api::new(|request, peer| peer.reply(200, "", &format!("{} zebra-first", request.head)));
    let site = api.site("", FROM_FILE);
    site.write("token", "zebra-first");
    let server = site.serve();
    site.replace("token", "zebra-second");
    server.wait_for_log("reloaded");
    assert_holds_none(&api.get(&server, &[]), MASKED, &["zebra"]);
    assert_eq!(api.tokens(), ["zebra-second"]);
}

fn status(server: &Server, key: &str) -> u16 {
    server.request("POST", "/v1/tools/echo", &[("x-api-key", key)], br#"{"text": "hi"}"#).status
}

#[test]
fn a_callers_key_rotates_under_load_while_its_file_has_both() {
    let site =
        crate::harness::Site::new(&format!("{ECHO}[callers.app]\nkey = '${{file:keys}}'\ntools = ['*']"));
    site.write("keys", "the-apps-old-long-key\n");
    let (server, has_moved) = (site.serve(), AtomicBool::new(false));
    under_load(
        || {
            let key = if has_moved.load(SeqCst) { "the-apps-new-long-key" } else { "the-apps-old-long-key" };
            crate::bridges::servers::call_with(&server, &[("x-api-key", key)], "echo", json!({"text": "hi"}))
                .expect("ok");
        },
        || {
            assert_eq!(status(&server, "the-apps-new-long-key"), 401);
            site.replace("keys", "the-apps-new-long-key\r\n\r\nthe-apps-old-long-key\r\n");
            wait_until("the new key works", || status(&server, "the-apps-new-long-key") == 200);
            has_moved.store(true, SeqCst);
        },
    );
    under_load(
        || assert_eq!(status(&server, "the-apps-new-long-key"), 200),
        || {
            site.replace("keys", "the-apps-new-long-key");
            wait_until("the old key is refused", || status(&server, "the-apps-old-long-key") == 401);
        },
    );
}

#[test]
fn a_loop_in_progress_takes_up_its_upstreams_new_key() {
    let stage = Stage::new("headers = { x-version = '${file:version}' }");
    edit(&stage.site, "${KEY}", "${file:key}");
    stage.site.write("key", KEY);
    stage.site.write("version", "version-1");
    let server = stage.site.serve();
    let mut client = Client::new(&server, gateway::Api::Chat, true);
    let stream = client.write(json!([{"text": "Wait.", "hold": true, "calls": [call("echo", "a")]}])).open();
    stage.site.replace("version", "version-2");
    server.wait_for_log("reloaded");
    stage.vendor.set_released(true);
    assert_has(&gateway::streamed_text(stream.into_body()), &["Done."]);
    let sent =
        Vec::from_iter(stage.vendor.origin.requests().iter().map(|it| it.header("x-version").concat()));
    assert_eq!(sent, ["version-1", "version-2"]);

    stage.site.replace("key", "a-key-that-is-wrong");
    wait_until("the second reload", || server.log().matches("reloaded").count() > 1);
    client.send().fails(401, "Incorrect API key provided: Bearer [upstream key]");
}

#[test]
fn a_secrets_file_cannot_be_granted_in_any_way() {
    let api = Api::echoing();
    for (line, words) in [
        ("dirs = [{ host = 'data', guest = '/data' }]", "would expose a secret's file"),
        ("env = { TOKEN = '${file:token}' }", "`${file:PATH}` is for secrets"),
        ("config = { region = '${file:token}' }", "`${file:PATH}` is for secrets"),
        (
            "[plugins.api]\nsource = 'builtin:openapi'\nconfig.document = 'data/held'",
            "would expose a secret's file",
        ),
    ] {
        let site = api.site("", FROM_FILE).with_bridges();
        site.write("data/held", "zebra-secret");
        std::os::unix::fs::symlink("data/held", site.path("token")).unwrap();
        site.run(&["tools"]).expect(0);
        site.write("toolcell.toml", site.read("toolcell.toml") + line);
        let refused = site.run(&["tools"]);
        assert_ne!(refused.code, Some(0));
        assert_holds_none(&refused.stderr, words, &["zebra"]);
    }
}
