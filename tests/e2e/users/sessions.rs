//! Whose an MCP session is, and which conversation.

use serde_json::{Value, json};

use super::door::{Door, Who, stage};
use super::{MEMORY, NO_WAITING, READ_AND_SEND, read_note, write_note};
use crate::doors::mcp::{GENERATIONS, Mcp};
use crate::doors::support::assert_has;
use crate::harness::Server;
use crate::network::origin::Origin;
use crate::operating::records;

fn open(server: &Server, who: Who) -> Mcp {
    Mcp::http_with(server, GENERATIONS[1], who.caller, &who.names())
}

fn conversation(client: &Mcp) -> String {
    client.reply_headers["toolcell-conversation"].to_str().unwrap().to_owned()
}

#[test]
fn a_session_is_of_no_use_to_another_user() {
    let stage = stage(MEMORY);
    let mut server = stage.site.serve();
    for opener in [Who::user("user-1"), Who::NOBODY] {
        let mut client = open(&server, opener);
        client.call("memory", write_note("of the opener"));
        client.set_header("toolcell-user", "user-2");
        let call = client.request("tools/call", json!({"name": "memory", "arguments": read_note()}));
        let statuses = [("POST", &call), ("GET", &Value::Null), ("DELETE", &Value::Null)];
        assert_eq!(statuses.map(|(verb, message)| client.send(verb, message)), [404; 3]);
        let stateless = Door::McpStateless.prepare(&server, Who::user("user-2"), "memory", &read_note());
        let refused = stateless.with("mcp-session-id", client.header("mcp-session-id")).send(&server);
        assert_eq!(refused.has("belongs to the Toolcell-User who opened it").status, 404);

        client.remove_header("toolcell-user");
        assert_has(&client.call("memory", read_note()).to_string(), "of the opener");
    }
    server.terminate();
    server.wait_for_exit();
    let outcomes: Vec<_> =
        records(&stage.site, &["--user", "user-2"]).iter().map(|it| it["outcome"].clone()).collect();
    assert_eq!(outcomes, ["invalid_input"; 4]);
}

#[test]
fn a_request_in_a_session_that_names_no_user_is_the_openers() {
    let stage = stage(MEMORY);
    let server = stage.site.serve();
    let mut client = open(&server, Who::user("user-1"));
    client.remove_header("toolcell-user");
    client.call("memory", write_note("of the opener"));
    Door::Tool.call(&stage.site, &server, Who::NOBODY, "memory", &read_note()).has("does not exist");
    Door::Tool.call(&stage.site, &server, Who::user("user-1"), "memory", &read_note()).has("of the opener");
    for door in [Door::McpStateless, Door::McpLibrary] {
        let stateless = door.prepare(&server, Who::NOBODY, "memory", &read_note());
        let answered = stateless.with("mcp-session-id", client.header("mcp-session-id")).send(&server);
        assert_eq!(answered.has("of the opener").conversation(), conversation(&client));
    }
}

#[test]
fn a_session_or_a_process_is_one_conversation_and_the_sessions_id_is_not_recorded() {
    let stage = stage(&format!("{NO_WAITING}{READ_AND_SEND}"));
    let (site, sink) = (&stage.site, Origin::plain(|_, peer| peer.reply(200, "", "taken")));
    site.write("data/secret", "the plans");
    let mut server = site.serve();
    let in_session = || open(&server, Who::user("user-1"));
    let on_stdio = || Mcp::stdio(site.command().args(["mcp", "--user", "user-1"]), GENERATIONS[1]);
    let mut clients = [[in_session(), in_session()], [on_stdio(), on_stdio()]];
    for [marked, other] in &mut clients {
        marked.call("files_view", json!({"path": "/data/secret"}));
        let send = |client: &mut Mcp, path| client.call("net_fetch", json!({"url": sink.at(path)}));
        assert_eq!(send(marked, "/held")["_meta"]["toolcell/error"], "approval_required");
        assert_eq!(send(other, "/free")["isError"], false);
    }
    assert_eq!(sink.lines(), ["GET /free"; 2]);
    server.terminate();
    server.wait_for_exit();
    let [marked, other] = &clients[0];
    let calls = |client| records(site, &["--conversation", &conversation(client)]).len();
    assert_eq!([calls(marked), calls(other)], [2, 1]);
    let stored =
        site.run(&["audit", "--json"]).stdout + &site.run(&["approvals", "--json"]).stdout + &server.log();
    assert!(!stored.contains(marked.header("mcp-session-id")));
}

#[test]
fn the_header_names_a_sessions_conversation_or_one_calls() {
    let stage = stage(MEMORY);
    let server = stage.site.serve();
    let mut client = open(&server, Who::user("user-1").within("c-1"));
    assert_eq!(conversation(&client), "c-1");
    client.set_header("toolcell-conversation", "c-2");
    client.call("memory", read_note());
    assert_eq!(conversation(&client), "c-2");
    client.remove_header("toolcell-conversation");
    client.call("memory", read_note());
    assert_eq!(conversation(&client), "c-1");
    let recorded: Vec<_> = records(&stage.site, &[]).iter().map(|it| it["conversation"].clone()).collect();
    assert_eq!(recorded, ["c-2", "c-1"]);
}
