//! Nested calls meet the same grants, rates, approvals and flow rules as any other.

use serde_json::{Value, json};

use super::{ECHO, RAW, calls_of, ended, printed, run, site};
use crate::doors::support::wait_for_mark;
use crate::gateway::assert_has;
use crate::harness::Outcome;
use crate::hostile::watched::finish;
use crate::network::origin::Origin;
use crate::operating::{amend, approve, records, waiting};

/// Prints the code of each call, one after another.
fn trying(calls: &str) -> String {
    format!(
        "async def attempt(call):\n    try:\n        await call\n        return 'ok'\n    except ToolError as error:\n        \
         return error.code\nprint(*[await attempt(call) for call in [{calls}]])"
    )
}

#[test]
fn an_approval_holds_a_nested_call_with_the_programs_clock_stopped() {
    let site = site(&format!("{RAW}approval = ['act']"), "limits = { timeout = '3s' }");
    let server = site.serve();
    let call = server.begin_call("code", json!({"code": "await raw_act(mark='done')\nprint('went on')"}));
    let [approval] = &waiting(&site, 1)[..] else { unreachable!() };
    assert_eq!([&approval["tool"], &approval["input"]], [&json!("raw_act"), &json!({"mark": "done"})]);
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(site.read("data/board"), "");
    approve(&site, approval);
    assert_eq!(finish(call).expect("ok").text(), "went on\n");
    assert_eq!(site.read("data/board"), "done ");
}

#[test]
fn after_one_question_that_nobody_answers_a_programs_calls_do_not_wait() {
    let site = site(&format!("[approvals]\ntimeout = '3s'\n{RAW}approval = ['act']"), "");
    let server = site.serve();
    // If each of them waited, the harness would give up first.
    let outcome = run(&server, &trying("raw_act(mark=str(n)) for n in range(60)")).expect("ok");
    assert_has(&outcome.text(), &["approval_required approval_required", "1-60 raw_act approval_required."]);
    assert_eq!((waiting(&site, 60).len(), site.read("data/board")), (60, String::new()));
}

fn site_with_secret(lines: &str) -> (crate::harness::Site, Origin) {
    let web = "[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = [{ origin = 'http://127.0.0.1:*', public = true }]\n";
    let files = "[plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data', access = 'read' }]\n";
    let site = site(&format!("{web}{files}"), lines);
    site.write("data/secret", "launch");
    (site, Origin::plain(|_, peer| peer.reply(200, "content-type: text/plain\r\n", "thanks")))
}

#[test]
fn a_flow_rule_holds_a_nested_call_for_what_an_earlier_one_read() {
    let (site, sink) = site_with_secret("limits = { timeout = '3s' }");
    let server = site.serve();
    let program = format!(
        "text = await files_view(path='/data/secret')\nprint('thanks' in await web_fetch(url='{}?' + text.split()[-1]))",
        sink.at("/")
    );
    let call = server.begin_call("code", json!({"code": program}));
    let [approval] = &waiting(&site, 1)[..] else { unreachable!() };
    assert_eq!(
        [&approval["tool"], &approval["flow"]["marks"]["private"]["tool"]],
        ["web_fetch", "files_view"]
    );
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(sink.connections(), 0);
    approve(&site, approval);
    assert_eq!(finish(call).expect("ok").text(), "True\n");
    assert_eq!(sink.lines().len(), 1);
}

#[test]
fn what_a_program_reads_itself_counts_before_its_next_call() {
    let (site, sink) = site_with_secret(
        "dirs = [{ host = 'data', guest = '/data', access = 'read' }]\n[flow]\nmode = 'refuse'",
    );
    let leak = format!("web_fetch(url='{}?' + open('/data/secret').read())", sink.at("/"));
    assert_eq!(printed(&site.serve(), &trying(&leak)), "denied");
    assert_eq!(sink.connections(), 0);
}

#[test]
fn a_nested_call_has_the_callers_rights_and_rate_and_its_plugins_rate() {
    let caller = "[callers.a]\nkey = 'key-of-caller-a-0123456789'\ntools = ['code', 'echo', 'raw_say']\nrate = '6/h'\n";
    let site = site(&format!("{caller}{ECHO}limits = {{ rate = '1/h' }}\n{RAW}"), "");
    let server = site.serve();
    let calls = "tools.raw_act(mark='x'), echo(text='a'), echo(text='a'), *(raw_say() for _ in range(4))";
    let body = json!({"code": format!("print(list(tools))\n{}", trying(calls))}).to_string();
    let headers = [
        ("x-api-key", "key-of-caller-a-0123456789"),
        ("toolcell-user", "u1"),
        ("toolcell-conversation", "c1"),
    ];
    let outcome = Outcome(server.request("POST", "/v1/tools/code", &headers, body.as_bytes()).ok());
    assert_eq!(outcome.text(), "['echo', 'raw_say']\ninvalid_input ok rate_limited ok ok ok rate_limited\n");
    for record in ended(&site, 8) {
        assert_eq!([&record["caller"], &record["user"], &record["conversation"]], ["a", "u1", "c1"]);
        let parent = if record["tool"] == "code" { &Value::Null } else { &outcome.receipt()["call_id"] };
        assert_eq!([&record["parent_id"], &record["receipt"]["parent_id"]], [parent; 2]);
        assert_eq!(record["tool"] == "raw_act", record["outcome"] == "denied");
    }
}

#[test]
fn a_program_and_its_calls_are_on_record_before_one_has_its_effect() {
    let site = site(RAW, "");
    let server = site.serve();
    let _call = server.begin_call("code", json!({"code": "await raw_act(mark='begun', wait_for='never')"}));
    wait_for_mark(&site, "begun");
    drop(server);
    let [parent, child] = &records(&site, &[])[..] else { panic!() };
    assert_eq!([&parent["outcome"], &child["outcome"], &parent["tool"]], ["started", "started", "code"]);
    assert_eq!(child["parent_id"], parent["call_id"]);
}

#[test]
fn the_calls_grant_narrows_what_a_program_can_call_and_its_refusal_has_the_fix() {
    let site = site(&format!("{ECHO}{RAW}"), "calls = ['raw_*']");
    let server = site.serve();
    assert_eq!(printed(&server, "print(list(tools))"), "['raw_act', 'raw_say']");
    let outcome = run(&server, "await tools.echo(text='a')").expect("denied");
    assert_eq!(calls_of(&outcome), ["echo denied"]);
    let fix = outcome.receipt()["refusals"][0]["fix"].as_str().unwrap();
    amend(&site, &server, "calls = ['raw_*']", fix);
    assert_eq!(printed(&server, "print(await echo(text='a'))"), "a");

    let call = server.begin_call("code", json!({"code": "await raw_say(mark='begun', wait_for='never')"}));
    wait_for_mark(&site, "begun");
    amend(&site, &server, fix, "calls = []");
    assert_has(&finish(call).expect("denied").text(), &["revoked"]);
    assert_eq!(printed(&server, &trying("tools.echo(text='a')")), "denied");
}

#[test]
fn an_operator_keeps_a_tool_for_programs_or_away_from_them() {
    let site = site(&format!("{RAW}programs_only = ['say']\ndirect_only = ['raw_act']"), "");
    let server = site.serve();
    assert_eq!(printed(&server, &trying("raw_say(), tools.raw_act(mark='x')")), "ok denied");
    assert_has(&server.call("raw_say", json!({"mark": "x"})).expect("denied").text(), &["for programs"]);
    assert_eq!(site.read("data/board"), "");
    server.call("raw_act", json!({})).expect("ok");

    let list = server.get("/v1/tools");
    assert_eq!(
        [&list[0]["name"], &list[1]["name"], &list[2]],
        [&json!("code"), &json!("raw_act"), &Value::Null]
    );
    let description = list[0]["description"].as_str().unwrap();
    assert!(description.contains("\n- raw_say(") && !description.contains("raw_act"), "{description}");

    // A misspelt name must not leave the tool open while the last good version is served.
    amend(&site, &server, "programs_only = ['say']\ndirect_only = ['raw_act']", "direct_only = ['sey']");
    assert_eq!(printed(&server, &trying("tools.raw_say()")), "denied");
    assert_has(&server.log(), &["`direct_only` lists `sey`, which it does not have"]);
    amend(&site, &server, "direct_only = ['sey']", "direct_only = ['say']\nprograms_only = ['*']");
    assert_has(&server.log(), &["both cover `say`"]);
}

#[test]
fn a_program_cannot_keep_its_clock_stopped_by_cancelling_its_questions() {
    let site = site(&format!("{RAW}approval = ['act']"), "");
    let program = format!(
        "try:\n    await asyncio.wait_for(raw_act(), 1)\nexcept TimeoutError:\n    pass\n{}",
        trying("asyncio.wait_for(raw_act(mark='x'), 60)")
    );
    assert_has(
        &printed(&site.serve(), &program),
        &["approval_required\n", "1 raw_act not run; 2 raw_act approval_required"],
    );
}

#[test]
fn programs_that_wait_for_a_person_keep_only_half_of_their_plugins_slots() {
    let site = site(&format!("{RAW}approval = ['act']"), "limits = { concurrency = 2 }");
    let server = site.serve();
    let first = server.begin_call("code", json!({"code": "await raw_act(mark='first')"}));
    let approvals = waiting(&site, 1);
    assert_has(
        &printed(&server, &trying("asyncio.wait_for(raw_act(mark='second'), 60)")),
        &["approval_required\n"],
    );
    approve(&site, &approvals[0]);
    finish(first).expect("ok");
}

#[test]
fn a_program_that_a_flow_rule_stops_still_shows_its_output_and_its_calls() {
    let lines =
        "dirs = [{ host = 'out', guest = '/out', access = 'write' }]\n[flow]\nmode = 'refuse'\nstrict = true";
    let site = site(ECHO, lines);
    site.write("out/.keep", "");
    let outcome = run(&site.serve(), "print(await echo(text='sent'))\nopen('/out/x', 'w')").expect("denied");
    assert_has(&outcome.text(), &["sent\n", "The host refused what this call tried", "in order: 1 echo ok."]);
}

#[test]
fn a_small_program_cannot_fill_the_audit_with_large_inputs() {
    let site = site(&format!("[audit]\ninput = true\n{RAW}"), "");
    let server = site.serve();
    let calls = "*(raw_say(content=[], pad='x' * 400_000) for _ in range(3)), tools.nope(pad='x' * 400_000), raw_say()";
    assert_eq!(printed(&server, &trying(calls)), "ok ok ok invalid_input ok");
    let records = ended(&site, 6);
    assert_eq!(records.iter().filter(|record| record["input"].is_null()).count(), 2);
    assert!(records.iter().all(|record| record["input_digest"] != ""));
}
