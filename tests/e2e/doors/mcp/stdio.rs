//! `toolcell mcp`.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::super::support::*;
use super::client::{GENERATIONS, Mcp, STATELESS, initialize};
use crate::harness::{Site, wait_until};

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

#[test]
fn a_client_that_reads_no_reply_is_read_no_further() {
    let site = Site::new("");
    let mut command = site.command();
    let mut host = command
        .arg("mcp")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = host.stdin.take().unwrap();
    writeln!(
        stdin,
        "{}",
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": initialize("2025-11-25")})
    )
    .unwrap();
    rustix::io::ioctl_fionbio(&stdin, true).unwrap();
    let (mut sent, mut refused_in_a_row) = (0, 0);
    wait_until("the host reads no more", || {
        refused_in_a_row += 1;
        let ping = |id| format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
        while stdin.write(ping(sent + 1).as_bytes()).is_ok() {
            (sent, refused_in_a_row) = (sent + 1, 0);
            assert!(sent < 50_000, "it reads on, and holds every reply");
        }
        refused_in_a_row == 100
    });
    host.kill().unwrap();
    host.wait().unwrap();
}
