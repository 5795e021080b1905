//! A request can narrow the host's tools, and an upstream can take none.

use serde_json::json;

use crate::doors::support::RAW;
use crate::gateway::faults::script::*;

#[test]
fn the_header_narrows_the_hosts_tools_and_never_widens_them() {
    let config = format!(
        "{RAW}[plugins.datetime]\nsource = 'builtin:datetime'\n[callers.a]\nkey = 'a'\ntools = ['raw_*', 'echo']"
    );
    Host::with("", &config).pairs(any_pair, |mut session| {
        session.header("x-api-key", "a");
        for (patterns, expected) in [
            ("none", &["ask"][..]),
            ("echo", &["ask", "echo"]),
            ("raw_s*, ech?", &["ask", "echo", "raw_say"]),
            ("datetime,raw_*", &["ask", "raw_act", "raw_say"]),
            ("*", &["ask", "echo", "raw_act", "raw_say"]),
        ] {
            let sent = session.header("toolcell-tools", patterns).sent_for(json!({}));
            let mut names = sent.tool_names();
            names.sort_unstable();
            assert_eq!(names, expected, "{patterns}");
        }
        assert_eq!(
            session.header("toolcell-tools", "none").sent_for(json!({"tools": null})).body.get("tools"),
            None
        );
    });
}

fn marking() -> Part {
    call("raw_act", json!({"mark": "ran"}))
}

#[test]
fn a_tool_that_is_left_out_does_not_run_even_if_the_conversation_began_with_it() {
    let host = Host::with("", RAW);
    host.pairs(any_pair, |mut session| {
        session.play(turn([echo("one")])).ask();
        for mut session in [session.another(), session] {
            let answer = session.header("toolcell-tools", "echo").play(turn([marking(), echo("two")])).ask();
            assert_eq!(answer.outline(), ["assistant: Done."]);
            let sent = session.last_sent();
            assert_eq!(sent.tool_names(), ["echo", "ask"]);
            assert_has(&sent.all("result").concat(), &["There is no tool named `raw_act`", "two"]);
        }
    });
    assert_eq!(host.site.read("data/board"), "");
}

#[test]
fn a_selector_cannot_bring_back_a_tool_that_is_left_out() {
    Host::with("", RAW).pairs(same_api, |mut session| {
        session.header("toolcell-tools", "echo").set(json!({"tools": [{"type": "toolcell:raw_act"}]}));
        session.write_question().send().fails(400, "raw_act");
    });
}

#[test]
fn a_program_has_only_the_tools_that_the_header_leaves() {
    let host = Host::with("", &format!("{RAW}[plugins.code]\nsource = 'builtin:code'"));
    host.streamed_pairs(same_api, |mut session| {
        let program = "print(list(tools), await echo(text='nested'))\nawait tools.raw_act(mark='ran')";
        session
            .header("toolcell-tools", "code, echo")
            .play(turn([call("code", json!({"code": program}))]))
            .ask();
        let sent = session.last_sent();
        assert_has(&sent.history().last().unwrap().to_string(), &["['echo'] nested"]);
        assert_lacks(&sent.body["tools"].to_string(), &["raw_"]);
    });
    assert_eq!(host.site.read("data/board"), "");
}

#[test]
fn tool_search_finds_and_calls_only_the_tools_that_the_header_leaves() {
    let host = Host::with("", &format!("tool_search = true\n{RAW}"));
    host.pairs(same_api, |mut session| {
        let through = |name, input| call("toolcell_call", json!({"name": name, "input": input}));
        let calls = [
            call("toolcell_search", json!({"query": "raw_act raw_say"})),
            through("raw_act", json!({"mark": "ran"})),
            marking(),
            through("raw_say", json!({"content": [{"text": "reached"}]})),
        ];
        session.header("toolcell-tools", "raw_say").play(turn(calls)).ask();
        let text = |item| if let Item::Result { text, .. } = item { Some(text) } else { None };
        let results: Vec<_> = session.last_sent().items().into_iter().filter_map(text).collect();
        assert!(results[0].contains("raw_say") && !results[0].contains("raw_act"), "{}", results[0]);
        assert_has(&results[3], &["reached"]);
        assert_eq!(session.header("toolcell-tools", "none").sent_for(json!({})).tool_names(), ["ask"]);
    });
    assert_eq!(host.site.read("data/board"), "");
}

#[test]
fn a_model_that_takes_no_tools_is_sent_none_of_the_hosts() {
    Host::with("tools = false", "").pairs(any_pair, |mut session| {
        let body = session.sent_for(json!({"tools": null})).body;
        assert_eq!(["tools", "tool_choice", "parallel_tool_calls"].map(|key| body.get(key)), [None; 3]);
        assert_eq!(session.sent_for(json!({})).tool_names(), ["ask"]);
        session
            .set(json!({"tools": [{"type": "toolcell:echo"}]}))
            .write_question()
            .send()
            .fails(400, "tools");
        assert_eq!(session.sent().len(), 0);
    });
}
