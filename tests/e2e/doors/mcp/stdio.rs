//! `toolcell mcp`.

use std::io::Write;

use serde_json::json;

use super::client::{GENERATIONS, Mcp, STATELESS};
use crate::doors::support::*;
use crate::harness::Site;

#[test]
fn a_guest_can_neither_write_to_the_channel_nor_read_from_it() {
    let site = Site::cold("[plugins.probe]\nsource = '${GUESTS}/probe.wasm'").env("TOOLCELL_LOG", "debug");
    for version in GENERATIONS {
        let mut client = Mcp::stdio(site.command().arg("mcp"), version);
        for what in ["print", "log"] {
            assert_eq!(client.call("probe_demand", json!({"what": what, "n": 5}))["isError"], false);
        }
        assert_eq!(client.call("probe_demand", json!({"what": "stdin"}))["isError"], true);
        assert_eq!(client.call("probe_panic", json!({}))["_meta"]["toolcell/error"], "crashed");
        assert!(client.unclaimed.iter().all(|message| message["jsonrpc"] == "2.0"), "{:?}", client.unclaimed);
    }
}

#[test]
fn a_bad_line_gets_an_error_and_the_session_goes_on() {
    let site = Site::new(ECHO);
    for version in GENERATIONS {
        let mut client = Mcp::stdio(site.command().arg("mcp"), version);
        client.tools();
        let call = json!({"name": "echo", "arguments": {"text": "hi"}});
        let (deep, many) = ("[".repeat(130) + &"]".repeat(130), json!(vec![0; 100_000]).to_string());
        for bad in [&deep, &many] {
            let request = client.request("tools/call", call.clone());
            writeln!(
                client.child().stdin.as_ref().unwrap(),
                "{}",
                request.to_string().replace(r#""hi""#, bad)
            )
            .unwrap();
            assert_eq!(client.wait_for(|message| message["id"] == request["id"])["error"]["code"], -32700);
        }
        let (request, long) = (client.request("tools/call", call), "x".repeat(33 << 20));
        write!(client.child().stdin.as_ref().unwrap(), "not JSON\n\n{long}\n\u{feff}{request}\r\n").unwrap();
        for cause in ["expected ident", "over 32 MiB"] {
            client.wait_for(|message| message["error"].to_string().contains(cause));
        }
        assert_eq!(client.wait_for(|message| message["id"] == request["id"])["result"]["isError"], false);
    }
}

#[test]
fn it_ends_with_its_input() {
    let site = Site::new(ECHO);
    assert_eq!(site.run(&["mcp"]).expect(0).stdout, "");
    let mut client = Mcp::stdio(site.command().arg("mcp"), STATELESS);
    client.listen();
    let id = client.begin("tools/call", json!({"name": "echo", "arguments": {"text": "last"}}));
    assert!(client.child().wait().unwrap().success());
    assert_has(&client.wait_for(|message| message["id"] == id).to_string(), "last");
}

#[test]
fn a_named_caller_narrows_the_tools() {
    let site = Site::new(&format!("{ECHO}{RAW}[callers.editor]\nkey = 'k'\ntools = ['echo']"));
    let tools = |flags: &[&str]| Mcp::stdio(site.command().arg("mcp").args(flags), STATELESS).tools();
    assert_eq!(names(&tools(&[])), ["echo", "raw_act", "raw_say"]);
    assert_eq!(names(&tools(&["--caller", "editor"])), ["echo"]);
    assert_has(&site.run(&["mcp", "--caller", "editr"]).expect(2).stderr, "no caller `editr`; it has editor");
}
