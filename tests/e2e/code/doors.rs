//! `code` on every door, and with tool search.

use serde_json::{Value, json};

use super::{ECHO, RAW, printed, site};
use crate::doors::mcp::{GENERATIONS, Mcp};
use crate::doors::support::{claiming, execute, unfence};
use crate::gateway::assert_has;

const PROGRAM: &str = "print(await echo(text='hello'))";

#[test]
fn it_works_on_every_door_and_its_output_is_fenced_once() {
    let site = site(ECHO, "");
    let (server, input) = (site.serve(), json!({"code": PROGRAM}));
    for format in ["anthropic", "openai-chat", "openai-responses"] {
        let answers = execute(&server, format, &[("code", input.clone())]);
        assert_eq!(unfence("code", &answers[0].text), ("hello\n", ""));
    }
    for version in GENERATIONS {
        let mut clients = [Mcp::http(&server, version, ""), Mcp::stdio(site.command().arg("mcp"), version)];
        for client in &mut clients {
            assert_has(
                &client.tools()[0]["description"].to_string(),
                &["- echo({text: str, times?: int}) -> text"],
            );
            let hints = client.tools()[0]["annotations"].clone();
            assert!(hints["destructiveHint"] != false && hints["readOnlyHint"] != true, "{hints}");
            assert_eq!(client.call("code", input.clone())["content"][0]["text"], "hello\n");
        }
    }
    assert_has(&site.run(&["call", "code", &input.to_string()]).expect(0).stdout, &["hello\n"]);
}

#[test]
fn each_caller_is_told_only_of_its_own_tools() {
    let callers = "[callers.a]\nkey = 'key-of-caller-a-0123456789'\ntools = ['*']\n\
                   [callers.b]\nkey = 'key-of-caller-b-0123456789'\ntools = ['code', 'raw_*']\n";
    let site = site(&format!("{callers}{ECHO}{RAW}"), "");
    let server = site.serve();
    for (caller, has_echo) in [("a", true), ("b", false)] {
        let key = format!("key-of-caller-{caller}-0123456789");
        let description =
            server.request("GET", "/v1/tools", &[("x-api-key", &key)], &[]).ok()[0]["description"]
                .to_string();
        assert_eq!([description.contains("- echo("), description.contains("- raw_say(")], [has_echo, true]);
    }
}

#[test]
fn with_tool_search_it_is_listed_and_a_program_finds_the_tools_that_it_may_call() {
    let rows = "[plugins.rows]\nsource = 'rows.wasm'\nprograms_only = ['list']\ndirect_only = ['drop']\n";
    let site = site(&format!("tool_search = true\n{ECHO}{rows}"), "");
    let (output, order) =
        (json!({"type": "array"}).to_string(), json!({"content": [], "structured": "[7]"}).to_string());
    let list =
        json!({"name": "list", "description": "Lists the invoices.", "output": output, "order": order});
    site.write("rows.wasm", claiming(&json!([list, {"name": "drop", "description": "Drops the invoices."}])));
    let server = site.serve();

    let listed = server.get("/v1/tools");
    let names: Vec<_> = listed.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["toolcell_search", "toolcell_call", "code"]);
    let description = listed[2]["description"].as_str().unwrap();
    assert!(
        description.contains("toolcell_search({query") && !description.contains("- echo("),
        "{description}"
    );

    let program = "[found] = json.loads(await toolcell_search(query='invoices'))\n\
                   print(found['name'], found['output_schema'], await tools[found['name']](), await toolcell_search(query='zebra'))";
    assert_eq!(printed(&server, program), "rows_list {'type': 'array'} [7] []");
    let found = server.call("toolcell_search", json!({"query": "invoices"})).text();
    assert_eq!(serde_json::from_str::<Value>(&found).unwrap()["name"], "rows_drop");
    server.call("toolcell_call", json!({"name": "rows_list"})).expect("denied");
    assert_eq!(
        server.call("toolcell_call", json!({"name": "code", "input": {"code": PROGRAM}})).text(),
        "hello\n"
    );
}

#[test]
fn adding_it_grants_only_what_was_consented_to() {
    for (flags, lines) in [
        (&["--grant", "all"][..], "calls = [\"*\"]\nconversation_state = true\n"),
        (&["--grant", "none"], "calls = []\nconversation_state = false\n"),
        (&["--grant", "none", "--calls", "echo"], "calls = [\"echo\"]\nconversation_state = false\n"),
    ] {
        let site = crate::harness::Site::new(ECHO);
        site.warm_code();
        site.run(&[&["add", "builtin:code"], flags].concat()).expect(0);
        assert_has(&site.read("toolcell.toml"), &[lines]);
    }
}

#[test]
fn the_examples_in_the_docs_work() {
    let block = |page: &'static str, language: &str| {
        page.split_once(&format!("```{language}\n")).unwrap().1.split("```").next().unwrap()
    };
    let page = include_str!("../../../docs/code.md");
    let site = crate::harness::Site::new(block(page, "toml"));
    let input = block(page, "sh").strip_prefix("toolcell call code ").unwrap().trim().trim_matches('\'');
    assert_has(&site.run(&["call", "code", input]).expect(0).stdout, &["Asia/Tokyo", "Europe/Paris"]);
}
