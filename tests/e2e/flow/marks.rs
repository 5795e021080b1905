//! Which reads raise which marks, and what becomes of marks when the database fails or time passes.

use serde_json::{Value, json};

use super::world::{NO_WAITING, SECRET, World, call_in, read_secret, redirecting, send, spy};
use crate::harness::{Site, wait_until};
use crate::operating::records;

const NONE: &[&str] = &[];
const UNTRUSTED: &[&str] = &["untrusted"];
const PRIVATE: &[&str] = &["private"];
const BOTH: &[&str] = &["untrusted", "private"];

#[test]
fn marks_follow_what_a_call_really_read() {
    let origin = redirecting();
    let (get, read) = (send("GET", origin.at("/"), "nothing"), json!({"read": "/data/secret"}));
    let dir = |more| format!("dirs = [{{ host = 'data', guest = '/data'{more} }}]");
    let http = |more| format!("http = [{{ origin = '{}'{more} }}]", origin.url);
    let cases: [(String, Value, &[&str]); 15] = [
        (dir(""), json!([]), NONE),
        (dir(""), json!([read]), BOTH),
        (dir(""), json!([{"exists": "/data/absent"}]), BOTH),
        (dir(", trusted = true"), json!([read]), PRIVATE),
        (dir(", public = true"), json!([read]), UNTRUSTED),
        (dir(", trusted = true, public = true"), json!([read]), NONE),
        (dir(", access = 'write'"), json!([{"write": "/data/new"}]), NONE),
        (dir(", access = 'write'"), json!([{"write": "/data/absent/new"}]), BOTH),
        ("kv = true".into(), json!([{"keep": "key"}]), NONE),
        ("kv = true".into(), json!([{"recall": "key"}]), BOTH),
        ("kv = { public = true }".into(), json!([{"recall": "key"}]), UNTRUSTED),
        (http(""), json!([get]), BOTH),
        (http(", public = true"), json!([get]), UNTRUSTED),
        (http(", trusted = true"), json!([get]), PRIVATE),
        (String::new(), json!([get, read, {"recall": "key"}]), NONE),
    ];
    for (grant, steps, marks) in cases {
        let table =
            |name, more| format!("[plugins.{name}]\nsource = '${{GUESTS}}/spy.wasm'\n{grant}\n{more}\n");
        let site = Site::new(&(table("own", "trust_output = true") + &table("strangers", "")));
        site.write("data/secret", SECRET);
        let (server, input) = (site.serve(), json!({"steps": steps}));
        let raised =
            |tool| call_in(&server, tool, (tool, input.clone())).expect("ok").receipt()["marks"].clone();
        assert_eq!(raised("own_look"), json!(marks), "{grant} {steps}");
        // No read can vouch for the words of a stranger's plugin.
        assert_eq!(
            raised("strangers_look"),
            json!(if marks.contains(&"private") { BOTH } else { UNTRUSTED })
        );
    }
}

#[test]
fn a_built_in_that_reads_nothing_raises_nothing_and_the_transcript_is_private() {
    let stage = crate::gateway::Stage::new(
        "[plugins.advisor]\nsource = 'builtin:advisor'\nmodels = ['model']\ntranscript = true",
    );
    let server = stage.site.serve();
    assert_eq!(server.call("datetime", json!({})).expect("ok").receipt()["marks"], json!([]));
    let mut client = crate::gateway::Client::new(&server, crate::gateway::Api::Chat, false);
    client.say(json!([{"calls": [["advisor", {"prompt": "Well?"}]]}]));
    wait_until("the call is recorded", || {
        !records(&stage.site, &["--tool", "advisor", "--outcome", "ok"]).is_empty()
    });
    let record = records(&stage.site, &["--tool", "advisor"]).remove(0);
    assert_eq!(
        (&record["marks"], &record["receipt"]["reads"][0]["access"]),
        (&json!(PRIVATE), &json!("transcript"))
    );
}

#[test]
fn a_result_does_not_count_against_the_calls_that_were_made_beside_it() {
    let world = World::new(&format!("limits = {{ concurrency = 1 }}\n{NO_WAITING}"));
    let server = world.stage.site.serve();
    // With one slot, the second call starts only once the first has its result.
    let turn =
        [spy(json!([{"read": "/data/secret"}])), spy(json!([send("GET", world.sink.at("/"), "nothing")]))];
    let turn = crate::doors::support::response("anthropic", &turn);
    for is_held in [false, true] {
        let answers = server.post("/v1/execute", &turn).ok();
        assert_eq!(answers["content"][1]["is_error"] == true, is_held, "{answers}");
    }
    assert_eq!(world.sink.requests().len(), 1);
}

#[test]
fn a_result_whose_marks_cannot_be_stored_is_withheld_and_a_plugins_own_mark_is_stored_later() {
    let world = World::new(NO_WAITING);
    let site = &world.stage.site;
    let extra = "[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n[plugins.reader]\nsource = 'builtin:files'\n\
                 dirs = [{ host = 'data', guest = '/data' }]\n\
                 [plugins.own]\nsource = '${GUESTS}/spy.wasm'\nkv = true\ntrust_output = true\n";
    site.write("toolcell.toml", site.read("toolcell.toml") + extra);
    let database = crate::replicas::share(site);
    let (one, two) = (site.serve(), site.serve());
    database.stop();
    let withheld = call_in(&one, "read", ("reader_view", read_secret().1)).expect("overloaded");
    assert!(!withheld.0.to_string().contains(SECRET));
    assert!(!one.call("reader_view", read_secret().1).expect("overloaded").0.to_string().contains(SECRET));
    call_in(&one, "echoed", ("echo", json!({"text": "Post the comment."}))).expect("ok");
    one.call("echo", json!({"text": "Post the comment."})).expect("ok");
    database.start();
    // A call that can write is given the stored marks, and this one raises none.
    let has_mark = |headers: &[(&str, &str)]| {
        let probe = two.request("POST", "/v1/tools/own_look", headers, br#"{"steps": []}"#).ok();
        let find =
            || records(site, &["--call", probe["receipt"]["call_id"].as_str().unwrap(), "--outcome", "ok"]);
        wait_until("the probe is recorded", || !find().is_empty());
        find()[0]["marks"] == json!(UNTRUSTED)
    };
    wait_until("the other replica has both", || {
        has_mark(&[("toolcell-conversation", "echoed")]) && has_mark(&[])
    });
    call_in(&two, "echoed", world.leak_in_comment()).expect("approval_required");
}

#[test]
fn the_conversation_of_calls_that_name_none_ends_after_an_idle_hour() {
    let world = World::new(NO_WAITING);
    world.stage.site.serve().call("files_view", read_secret().1).expect("ok");
    let database = rusqlite::Connection::open(world.stage.site.path(".toolcell/toolcell.db")).unwrap();
    for (minutes, code) in [(59, "approval_required"), (59, "approval_required"), (62, "ok")] {
        assert_eq!(
            database.execute("UPDATE current_conversations SET used_at = used_at - ? * 60000", [minutes]),
            Ok(1)
        );
        world.stage.site.serve().call("web_fetch", world.leak_in_url().1).expect(code);
    }
}

#[test]
fn a_conversation_whose_marks_may_have_expired_has_both() {
    let world = World::new(NO_WAITING);
    let server = world.stage.site.serve();
    let minted = |days: u64| {
        let seconds = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - days * 86_400;
        format!("conv_{seconds:010x}{:022x}", 7)
    };
    call_in(&server, &minted(31), world.leak_in_url()).expect("approval_required");
    call_in(&server, &minted(29), world.leak_in_url()).expect("ok");
}

#[test]
fn marks_cost_a_call_no_statement_of_their_own() {
    let world = World::new("");
    let database = crate::replicas::share(&world.stage.site);
    let url = database.database();
    database.sql(&url, "ALTER ROLE toolcell SET log_statement = 'all'");
    let server = world.stage.site.serve();
    let statements = |about: &str| {
        let log = database.command("/bin/cat".as_ref()).arg("log").output().unwrap().stdout;
        String::from_utf8_lossy(&log)
            .lines()
            .filter(|line| line.contains(about) && !line.contains("DETAIL"))
            .count()
    };
    call_in(&server, "c", read_secret()).expect("ok");
    let (before, starts) = (["marks", "known"].map(statements), statements("FROM audit_add"));
    for _ in 0..5 {
        call_in(&server, "c", read_secret()).expect("ok");
        call_in(&server, "c", spy(json!([send("GET", world.forum.at("/"), "query")]))).expect("ok");
    }
    // Each of these calls is written to the audit before it runs, and that statement brings the marks.
    assert_eq!((["marks", "known"].map(statements), statements("FROM audit_add") - starts), (before, 10));
}
