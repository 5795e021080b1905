//! `record` and `toolcell replay`.

use std::time::Duration;

use serde_json::{Value, json};

use super::folder::Folder;
use crate::bridges::servers::call_with;
use crate::gateway::assert_has;
use crate::harness::{Finished, Outcome, Server, Site, wait_until};
use crate::network::authority::Authority;
use crate::network::origin::Origin;
use crate::operating::records;

const SAME: &str = "The same output and fuel as recorded";

/// Its reply comes in pieces, with pauses, so that a guest's reads depend on timing.
fn trickling() -> Origin {
    Origin::plain(|request, peer| {
        peer.start_chunks()?;
        for piece in [request.target(), " first ", &"é".repeat(40_000), " last", ""] {
            std::thread::sleep(Duration::from_millis(15));
            peer.chunk(piece.as_bytes())?;
        }
        Ok(())
    })
}

fn id_of(receipt: &Value) -> String {
    receipt["call_id"].as_str().unwrap().to_owned()
}

/// Runs in a language's own folder, which has its toolchain installed already.
pub(super) fn a_recorded_call_replays_and_ordinary_work_fits(
    folder: &Folder,
    language: &str,
    component: &str,
) {
    folder.overlay(&format!("tests/sdks/everyday/{language}"));
    let rows = (0..50_000)
        .map(|n| format!("{n},name {},{},2030-01-02,some more words\n", n * 7919 % 50_000, n % 10));
    folder.write("tests/rows.csv", &format!("id,name,amount,day,note\n{}", String::from_iter(rows)));
    let case = "[[case]]\nname = 'a large file'\ntool = 'total'\nfiles = { '/data/rows.csv' = { file = 'rows.csv' } }";
    folder.write("tests/cases.toml", &format!("{case}\nexpect.contains = '225000'"));
    folder.run(&["test"]).expect(0);

    let origin = trickling();
    ["note.txt", "b", "a"].iter().for_each(|name| folder.write(&format!("data/{name}"), "noted"));
    let grants = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]\nkv = true\nrecord = true";
    let table = format!("[plugins.p]\nsource = '{component}'\nhttp = ['{}']\n{grants}", origin.url);
    folder.write("toolcell.toml", &format!("flow.mode = 'off'\n{table}"));
    let input = json!({"url": origin.at("/page")}).to_string();
    folder.run(&["call", "p_report", &input]).expect(0);
    let called = folder.run(&["call", "p_report", &input, "--json"]).expect(0).stdout;
    let receipt = &serde_json::from_str::<Value>(&called).unwrap()["receipt"];
    folder.write("data/note.txt", "changed since");

    let replayed = folder.run(&["replay", &id_of(receipt), "--save"]).expect(0);
    assert_has(&replayed.stdout, &["noted! count=2 /page first é", "last/page?again first"]);
    assert_has(&replayed.stderr.replace('_', ""), &[&format!("{SAME}: {}.", receipt["fuel_used"])]);
    assert_has(&called, &[replayed.stdout.split(' ').next().unwrap()]);
    assert_eq!((origin.requests().len(), folder.read("data/note.txt")), (4, "changed since".into()));
    // The output has readings of the clock that only a replay repeats, so an author would expect less.
    let file = format!("tests/{}.toml", id_of(receipt));
    let saved = folder.read(&file);
    let (setup, _) = saved.split_once("[case.expect]").unwrap();
    folder.write(&file, &format!("{setup}[case.expect]\ncontains = 'noted! count=2 /page first'"));
    assert_has(&folder.run(&["test"]).expect(0).stdout, &["2 passed"]);
    std::fs::remove_file(folder.path.join(file)).unwrap();
}

fn recorded(site: &Site, outcome: &Outcome) -> String {
    let id = id_of(outcome.receipt());
    wait_until("the audit has the call's end", || {
        records(site, &["--call", &id]).iter().any(|record| record["receipt"].is_object())
    });
    id
}

fn replay(site: &Site, outcome: &Outcome, flags: &[&str]) -> Finished {
    site.run(&[&["replay", &recorded(site, outcome)], flags].concat())
}

/// Replays the call, and runs the case that it is saved as.
#[track_caller]
fn replays_and_saves(site: &Site, outcome: &Outcome, guest: &str, exit: i32) -> String {
    let file = format!("{}.toml", id_of(outcome.receipt()));
    assert_has(&replay(site, outcome, &["--save", &file]).expect(0).stderr, &[SAME]);
    site.write("guest.wasm", crate::harness::guest(guest));
    site.run(&["test", &file, "--plugin", "guest.wasm"]).expect(exit);
    site.read(&file)
}

fn net(lines: &str) -> String {
    format!("flow.mode = 'off'\n[plugins.net]\nsource = '${{GUESTS}}/net.wasm'\n{lines}\n")
}

fn fetch(server: &Server, url: &str) -> Outcome {
    server.call("net_fetch", json!({"url": url}))
}

#[test]
fn a_failure_becomes_a_case_that_fails_until_it_is_mended_or_expected() {
    let cut = Origin::plain(|_, peer| {
        peer.send("HTTP/1.1 200 OK\r\ncontent-length: 90\r\n\r\nthe start")?;
        peer.hang_up()
    });
    let closed = Origin::plain(|_, peer| peer.hang_up());
    let site =
        Site::new(&net(&format!("record = 'errors'\nkv = true\nhttp = ['{}', '{}']", cut.url, closed.url)));
    let server = site.serve();
    for (url, error) in
        [(&*cut.url, "incomplete"), (&closed.url, "connection_closed"), ("http://127.0.0.1:9", "denied")]
    {
        let failed = fetch(&server, url);
        let saved = replays_and_saves(&site, &failed, "net", 1);
        assert_has(&saved, &[&format!("error = \"{error}\""), "this case expects success"]);
        site.write("expected.toml", format!("{saved}error = '{}'", failed.code()));
        site.run(&["test", "expected.toml", "--plugin", "guest.wasm"]).expect(0);
    }
    assert_eq!(cut.connections() + closed.connections(), 2);
    let fine = server.call("net_count", json!({"key": "k"})).expect("ok");
    assert_has(&replay(&site, &fine, &[]).expect(2).stderr, &["`record` left it out"]);
}

#[test]
fn limits_and_a_read_only_folder_are_as_they_were() {
    let table =
        "[plugins.probe]\nsource = '${GUESTS}/probe.wasm'\nrecord = true\nlimits = { fuel = 3_000_000 }";
    let site = Site::new(&format!("{table}\ndirs = [{{ host = 'data', guest = '/srv/notes' }}]"));
    site.write("data/read.txt", b"one\r\ntwo");
    site.write("data/unread.txt", "never opened");
    let server = site.serve();
    let file = |op, path| server.call("probe_file", json!({"op": op, "path": path}));
    replays_and_saves(&site, &file("read", "read.txt").expect("ok"), "probe", 0);
    let listed = replays_and_saves(&site, &file("list", ".").expect("ok"), "probe", 0);
    assert!(listed.contains("/srv/notes/unread.txt") && !listed.contains("never opened"), "{listed}");
    assert_has(&replays_and_saves(&site, &file("write", "read.txt"), "probe", 1), &["refused = [\"dirs\"]"]);
    let spun = server.call("probe_spin", json!({})).expect("out_of_fuel");
    assert_has(&replays_and_saves(&site, &spun, "probe", 1), &["fuel = 3000000"]);
}

#[test]
fn a_program_replays_without_calling_its_tools_again() {
    let site =
        Site::new(&format!("{}[plugins.code]\nsource = 'builtin:code'\nrecord = true", net("kv = true")));
    site.warm_code();
    let server = site.serve();
    let count = || server.call("code", json!({"code": "print(await net_count(key='k'))"})).expect("ok");
    let first = count();
    let replayed = replay(&site, &first, &["--save", "case.toml"]).expect(0);
    assert_has(&replayed.stderr, &[SAME, "The case passes now"]);
    assert_has(&site.read("case.toml"), &["[[case.calls]]", "tool = \"net_count\""]);
    assert_has(&count().text(), &["2"]);
}

#[test]
fn a_recording_holds_no_secret_no_cookie_and_no_setting_that_may_be_a_key() {
    let authority = Authority::new("the company");
    let origin = Origin::tls("127.0.0.1", authority.issue("127.0.0.1"), |request, peer| {
        let cookie =
            if request.path() == "/in" { "set-cookie: session=zebra-cookie; Secure\r\n" } else { "" };
        peer.reply(200, cookie, &format!("{} zebra-setting/+", request.head))
    });
    let url = &origin.url;
    let secret = format!("secrets = [{{ origin = '{url}', header = 'x-key', value = 'zebra-secret' }}]");
    let table =
        net(&format!("record = true\nconfig = {{ region = 'zebra-setting/+' }}\nhttp = ['{url}']\n{secret}"));
    let site = Site::new(&format!("ca_file = 'ca.pem'\n{table}"));
    site.write("ca.pem", authority.pem());
    let mut server = site.serve();
    let fetched = fetch(&server, &format!("{url}/?key=zebra-setting%2F%2B")).expect("ok");
    assert_eq!(origin.last().header("x-key"), ["zebra-secret"]);
    assert_has(&replay(&site, &fetched, &["--save", "case.toml"]).expect(0).stderr, &[SAME]);
    // This guest gives its reply's headers back, so its output shows that the cookie is another.
    let signed_in = fetch(&server, &format!("{url}/in")).expect("ok");
    assert_has(&replay(&site, &signed_in, &["--save", "cookie.toml"]).expect(1).stderr, &["Another output"]);
    let saved = site.read("case.toml") + &site.read("cookie.toml");
    assert_has(
        &saved,
        &["?key=hidden-region-setting\"", "x-key: ************", "session=xxxxxxxxxxxx; Secure"],
    );
    server.terminate();
    server.wait_for_exit();
    let stored =
        ["toolcell.db", "toolcell.db-wal"].map(|file| std::fs::read(site.path(&format!(".toolcell/{file}"))));
    let stored =
        String::from_utf8_lossy(&Vec::from_iter(stored.into_iter().flatten().flatten())).into_owned();
    assert!(
        stored.contains("hidden-region-setting") && !stored.contains("zebra") && !saved.contains("zebra"),
        "{saved}"
    );
}

#[test]
fn only_what_is_asked_for_is_recorded_and_only_so_much_and_it_goes_with_its_user() {
    let origin = Origin::plain(|_, peer| peer.reply(200, "", &"a".repeat(5 << 20)));
    let echo = "[plugins.echo]\nsource = '${GUESTS}/echo.wasm'";
    let site =
        Site::new(&format!("{}{echo}", net(&format!("record = true\nkv = true\nhttp = ['{}']", origin.url))));
    let server = site.serve();
    let unrecorded = server.call("echo", json!({"text": "a"}));
    assert_has(&replay(&site, &unrecorded, &[]).expect(2).stderr, &["set `record = true` in [plugins.echo]"]);
    assert_has(&site.run(&["replay", "call_0"]).expect(2).stderr, &["the audit has no call call_0"]);
    let large = fetch(&server, &origin.url);
    assert_has(&replay(&site, &large, &[]).expect(2).stderr, &["more than the 4 MiB"]);

    let counted =
        call_with(&server, &[("toolcell-user", "user-1")], "net_count", json!({"key": "zebra"})).expect("ok");
    replays_and_saves(&site, &counted, "net", 0);
    let file = format!("{}.toml", id_of(counted.receipt()));
    assert_has(&replay(&site, &counted, &["--save", &file]).expect(2).stderr, &["give another file"]);
    let has_trace = || {
        String::from_utf8_lossy(&std::fs::read(site.path(".toolcell/toolcell.db")).unwrap()).contains("zebra")
    };
    assert_has(&site.run(&["forget", "--user", "user-1"]).expect(0).stdout, &["Journal entries: 1."]);
    assert!(!has_trace());
}

#[test]
fn other_code_gets_the_same_input_and_the_difference_is_shown() {
    let site = Site::new("[plugins.echo]\nsource = 'echo.wasm'\nrecord = true");
    site.write("echo.wasm", crate::harness::guest("echo"));
    let server = site.serve();
    let echoed = server.call("echo", json!({"text": "\u{1b}[2J"})).expect("ok");
    // A custom section makes another component of the same code.
    site.write("other.wasm", [crate::harness::guest("echo"), vec![0, 2, 1, b'a']].concat());
    let replayed = replay(&site, &echoed, &["--plugin", "other.wasm"]).expect(0);
    assert_has(&replayed.stderr, &["The plugin has changed since the call", "The same output"]);
    assert_eq!(replayed.stdout, "\\u{1B}[2J\n");
}

#[test]
fn a_built_in_that_declares_any_origin_replays_a_private_one_with_any_status_and_header() {
    let origin = Origin::plain(|request, peer| {
        match request.path() {
        "/odd" => peer.reply(999, "", "no"),
        _ => peer.send(b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nbase64: yes\r\nx-a: \xe9\r\ncontent-length: 4\r\n\r\npage"),
    }
    });
    let site = Site::new(&format!(
        "[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nrecord = true\nhttp = ['{}']",
        origin.url
    ));
    let server = site.serve();
    for path in ["/page", "/odd"] {
        let fetched = server.call("web_fetch", json!({"url": origin.at(path)}));
        assert_has(&replay(&site, &fetched, &[]).expect(0).stderr, &[SAME]);
    }
}

#[test]
fn a_replay_has_the_folders_that_a_call_went_through_and_only_the_content_that_it_read() {
    let site = Site::new(
        "[plugins.probe]\nsource = '${GUESTS}/probe.wasm'\nrecord = true\ndirs = [{ host = 'data', guest = '/d', access = 'write' }]",
    );
    ["sub/a", "full/a", "t.txt", "two\nlines"]
        .iter()
        .for_each(|file| site.write(&format!("data/{file}"), "text"));
    site.write("data/large", vec![b'a'; 5 << 20]);
    let server = site.serve();
    for (op, path, exit) in [
        ("write", "sub/new", 0),
        ("read", "sub/../t.txt", 0),
        ("list", ".", 0),
        ("append", "large", 0),
        ("remove_dir", "full", 1),
    ] {
        replays_and_saves(&site, &server.call("probe_file", json!({"op": op, "path": path})), "probe", exit);
    }
}

#[test]
fn each_part_of_a_setting_that_may_be_a_key_is_hidden_and_nothing_else_is_harmed() {
    let origin = Origin::plain(|_, peer| peer.reply(200, "", "page"));
    let url = &origin.url;
    for (setting, path) in [
        (format!("{url}/v1/zebra-in-path?key=zebra-in-query"), "/zebra-in-path/items?a=1&key=zebra-in-query"),
        ("my zebra key~1".into(), "/?key=my%20zebra%20key~1"),
        ("Bearer zebra-of-some-length".into(), "/?key=zebra-of-some-length"),
        ("is_only_text".into(), "/"),
        ("127.0.0.1".into(), "/"),
    ] {
        let site = Site::new(&net(&format!(
            "record = true\nkv = true\nhttp = ['{url}']\nconfig.region = '{setting}'"
        )));
        let server = site.serve();
        let saved = replays_and_saves(&site, &fetch(&server, &origin.at(path)).expect("ok"), "net", 0);
        assert!(!saved.contains("zebra"), "{saved}");
        let count = || server.call("net_count", json!({"key": "base64"})).expect("ok");
        replays_and_saves(&site, &[count(), count()][1], "net", 0);
    }
}

#[test]
fn an_output_that_the_host_refuses_counts_as_an_error() {
    let site = Site::new("[plugins.raw]\nsource = '${GUESTS}/raw.wasm'\nrecord = 'errors'");
    let server = site.serve();
    let refused = server.call("raw_say", json!({"content": [], "structured": "{"})).expect("invalid_output");
    assert_has(
        &replay(&site, &refused, &["--save", "case.toml"]).expect(0).stderr,
        &[SAME, "The case fails now"],
    );
    assert_has(&site.read("case.toml"), &["ended in invalid_output"]);
}

#[test]
fn a_call_whose_end_the_audit_lacks_is_saved_with_its_output() {
    let site = Site::new(&net("kv = true\nrecord = true"));
    let id = recorded(&site, &site.serve().call("net_count", json!({"key": "k"})).expect("ok"));
    let saved = |file: &str| {
        site.run(&["replay", &id, "--save", file]).expect(0);
        site.read(file)
    };
    let whole = saved("whole.toml");
    assert_has(&whole, &["[case.expect]\ntext = "]);
    // What a host leaves if it is killed just after the call.
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    assert_eq!(database.execute("UPDATE audit SET outcome = 'started', receipt = NULL", []), Ok(1));
    assert_eq!(saved("cut.toml"), whole);
}
