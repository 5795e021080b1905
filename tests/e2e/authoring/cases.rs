//! `toolcell test`: the command, and what it says of bad files.

mod calls;
mod expectations;
mod flow;
mod mocks;
mod surroundings;

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::gateway::assert_has;
use crate::harness::{Finished, Site, guest};

/// A folder with `plugin.wasm`, a broken `toolcell.toml`, and a warm state directory for its user.
pub(super) fn folder_of(wasm: &[u8]) -> Site {
    let site = Site::new("this is not TOML");
    site.write(".local/state/.keep", "");
    std::fs::rename(site.path(".toolcell"), site.path(".local/state/toolcell")).unwrap();
    site.write("plugin.wasm", wasm);
    site
}

pub(super) fn folder(plugin: &str) -> Site {
    let builtin = toolcell_builtins::ALL.iter().find(|builtin| builtin.name == plugin);
    folder_of(&builtin.map_or_else(|| guest(plugin), |builtin| builtin.wasm().unwrap().to_vec()))
}

/// `PORT` in `cases` becomes that of a listener, which nothing may connect to.
fn run(site: &Site, cases: &str, options: &[&str]) -> Finished {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    site.write("tests/cases.toml", cases.replace("PORT", &port));
    let mut finished = site.run(&[&["test", "--plugin", "plugin.wasm"], options].concat());
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    finished.stdout = finished.stdout.replace(&format!(":{port}"), ":PORT");
    finished
}

fn case(tool: &str, keys: &str) -> String {
    format!("[[case]]\nname = 'a case'\ntool = '{tool}'\n{keys}\n")
}

/// Runs each tool with its keys. The case must fail saying all the words, or pass if there are none.
#[track_caller]
fn check_in(site: &Site, rows: &[(&str, &str, &[&str])]) -> Value {
    let cases: String = rows.iter().map(|(tool, keys, _)| case(tool, keys)).collect();
    let code = i32::from(rows.iter().any(|(.., words)| !words.is_empty()));
    let report: Value = serde_json::from_str(&run(site, &cases, &["--json"]).expect(code).stdout).unwrap();
    for (at, (_, keys, words)) in rows.iter().enumerate() {
        let result = &report["cases"][at];
        assert_eq!(result["ok"], words.is_empty(), "{keys}\n{result:#}");
        let failures: Vec<_> =
            result["failures"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        assert_has(&failures.join("\n"), words);
    }
    report
}

#[track_caller]
fn check(plugin: &str, rows: &[(&str, &str, &[&str])]) -> Value {
    check_in(&folder(plugin), rows)
}

#[test]
fn each_case_has_a_line_with_its_fuel_which_repeats_exactly() {
    let (site, cases) = (folder("echo"), case("echo", "input.text = 'a'"));
    let shown = run(&site, &cases, &[]).expect(0);
    let report: Value = serde_json::from_str(&run(&site, &cases, &["--json"]).stdout).unwrap();
    let fuel = report["cases"][0]["fuel"].as_u64().unwrap();
    assert!(fuel > 0);
    assert_eq!(shown.stdout.replace('_', ""), format!("ok    a case  ({fuel} fuel)\n\n1 passed, 0 failed\n"));
    assert_eq!(shown.stderr, "");
    assert!(!site.path(".toolcell").exists() && !site.path(".local/state/toolcell/toolcell.db").exists());
}

#[test]
fn a_failure_shows_its_place_and_the_log_with_nothing_hidden() {
    let cases = case("demand", "input = { what = 'log', n = 1 }\nexpect.text = \"\\u001b[31m\"");
    let shown = run(&folder("probe"), &cases, &[]).expect(1).stdout;
    let words =
        ["FAIL  a case", "at tests/cases.toml:2", "- \\u{1B}[31m", "+ done", "error: \\u{1B}[2J\\u{202E}"];
    assert_has(&shown, &words);
    assert!(!shown.contains(['\u{1b}', '\u{202e}', '\r']), "{shown:?}");
}

#[test]
fn a_crash_shows_what_the_host_knows_of_it() {
    let shown = run(&folder("plain_reach"), &case("crash", ""), &[]).expect(1);
    assert_has(&shown.stdout, &["expected success, and got crashed", "host: the guest crashed"]);
    assert_eq!(shown.stderr, "");
}

#[test]
fn files_folders_and_a_filter_choose_the_cases() {
    let site = folder("echo");
    let named = |name| case("echo", "input.text = 'a'").replace("a case", name);
    site.write("more/b.toml", named("Second") + &named("third"));
    site.write("more/.#b.toml", "an editor's lock");
    site.write("more/notes.md", "not cases");
    let first = named("first");
    assert_has(&run(&site, &first, &[]).expect(0).stdout, &["1 passed"]);
    assert_has(&run(&site, &first, &["more", "tests/cases.toml"]).expect(0).stdout, &["3 passed"]);
    let filtered = run(&site, &first, &["more", "--filter", "sec"]).expect(0).stdout;
    assert_has(&filtered, &["Second", "1 passed, 0 failed, 1 filtered out"]);
    assert_has(&run(&site, &first, &["--filter", "x"]).expect(2).stderr, &["no case has `x`"]);
    assert_has(&run(&site, &first, &["gone.toml"]).expect(2).stderr, &["cannot read gone.toml"]);
}

#[test]
fn no_cases_at_all_is_an_error() {
    let site = folder("echo");
    assert_has(&site.run(&["test"]).expect(2).stderr, &["no cases in tests/*.toml", "[[case]]"]);
    assert_has(&run(&site, "# later", &[]).expect(2).stderr, &["no cases in tests/*.toml"]);
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let site = folder("echo");
    for (keys, words) in [
        ("inptu = {}", "the nearest is `input`"),
        ("expect.txet = 'a'", "the nearest is `text`"),
        ("http = [{ url = 'https://a.example', stauts = 200 }]", "the nearest is `status`"),
        ("http = [{ url = 'a.example' }]", "a whole URL"),
        ("http = [{ url = 'https://a.example', body = '', json = {} }]", "not both"),
        ("http = [{ url = 'https://a.example', headers = { 'a b' = '' } }]", "a header's name"),
        ("expect.error = 'tool-error'", "the nearest is `tool_error`"),
        ("expect.contains = ['']", "anything would pass"),
        ("without = ['files']", "valid here: dirs, env"),
        ("input = '{'", "holds JSON"),
        ("input = [1]", "expected a table"),
        ("input.n = nan", "a finite number"),
        ("now = 2030-01-01T00:00:00", "with its offset"),
        ("now = 1960-01-01T00:00:00Z", "from 1970 on"),
        ("files = { '/data/../a' = '' }", "without `..`"),
        ("files = { '/data/a' = { file = 'gone' } }", "cannot read tests/gone"),
        ("kv.a = { base64 = '!' }", "base64"),
        ("env.A = 1", "a string in quotes"),
        ("fuel = 0", "must be from 1"),
        ("fuel = ", "not valid TOML"),
    ] {
        assert_has(&run(&site, &case("echo", keys), &[]).expect(2).stderr, &["tests/cases.toml:4: ", words]);
    }
    let unknown = run(&site, &case("ecoh", ""), &[]).expect(2).stderr;
    assert_has(&unknown, &["tests/cases.toml:3: unknown tool `ecoh`; the nearest is `echo`"]);
    let nameless = case("echo", "").replace("a case", " ");
    assert_has(&run(&site, &nameless, &[]).expect(2).stderr, &["tests/cases.toml:2: case[0].name: is blank"]);
    assert_has(&run(&site, "[case]", &[]).expect(2).stderr, &["double brackets"]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let cases = case("echo", "input.text = \"a\\nb\"\nexpect.text = '''\na\nb'''");
    let shown = run(&folder("echo"), &format!("\u{feff}{}", cases.replace('\n', "\r\n")), &[]).expect(0);
    assert_has(&shown.stdout, &["1 passed"]);
}

#[test]
fn a_plugin_that_does_not_load_fails_and_one_that_is_missing_is_bad_usage() {
    let site = folder_of(b"text");
    let failed = run(&site, &case("echo", ""), &["--json"]).expect(1);
    assert_has(&failed.stderr, &["plugin.wasm does not load: it is not WebAssembly"]);
    assert_eq!(serde_json::from_str::<Value>(&failed.stdout).unwrap()["ok"], false);
    assert_has(&site.run(&["test", "--plugin", "gone.wasm"]).expect(2).stderr, &["cannot read gone.wasm"]);
}

#[test]
fn it_reports_needs_that_no_case_used_and_access_that_was_not_declared() {
    let fetch = "input.url = 'http://127.0.0.1:PORT/'\nhttp = [{ url = 'http://127.0.0.1:PORT/' }]";
    let stray = "input.url = 'http://localhost:PORT/'\nexpect = { error = 'denied', refused = 'http' }";
    let cases = [("fetch", fetch), ("fetch", stray), ("setting", "input.name = 'proxy'")];
    let cases = cases.map(|(tool, keys)| case(tool, keys)).concat();
    let site = folder("net");
    let report = "Declared, and never used in any case:
  requests to GET,POST https://127.0.0.1:*
  requests to https://localhost:*
  a secret for https://127.0.0.1:*
  key-value storage
  the setting region

Tried without declaring:
  http: GET http://localhost:PORT/, in \"a case\"
  config: proxy, in \"a case\"
";
    assert_has(&run(&site, &cases, &[]).expect(0).stdout, &[report]);

    let secure = fetch.replace("http://", "https://");
    let rows = [("fetch", &*secure, &[][..]), ("keys", "", &[]), ("setting", "input.name = 'region'", &[])];
    let unused = json!(["requests to http://127.0.0.1:*", "requests to https://localhost:*"]);
    assert_eq!(check_in(&site, &rows)["unused"], unused);
}

#[test]
fn it_tells_reading_from_writing_and_admits_what_it_cannot_see() {
    let (site, dirs) = (folder("probe"), json!(["write any granted directory"]));
    let untouched = check_in(&site, &[("env", "env.UNITS = 'si'", &[])]);
    assert_eq!((&untouched["unused"], &untouched["unobservable"]), (&dirs, &json!(["the variable UNITS"])));
    let read = check_in(&site, &[("file", "input = { op = 'list', path = '.' }", &[])]);
    assert_eq!((&read["unused"], &read["only_read"]), (&json!([]), &dirs));
    let written = check_in(&site, &[("file", "input = { op = 'write', path = 'a' }", &[])]);
    assert_eq!((&written["unused"], &written["only_read"]), (&json!([]), &json!([])));
}

#[test]
fn the_reference_has_every_key() {
    let (site, page) = (folder("echo"), include_str!("../../../docs/testing-plugins.md"));
    for keys in ["zz = 1", "expect.zz = 1", "http.zz = 1"] {
        let error = run(&site, &case("echo", keys), &[]).expect(2).stderr;
        for key in error.split_once("valid here: ").unwrap().1.trim_end().trim_end_matches(')').split(", ") {
            assert_has(page, &[&format!("| `{key}` |")]);
        }
    }
}
