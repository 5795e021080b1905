//! No acknowledged edit is lost to another, whatever stalls.

use std::fs::File;
use std::io::Read;
use std::net::TcpStream;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::{Value, json};

use super::editors;
use crate::harness::Site;

fn succeeded(mut client: TcpStream) -> bool {
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    let result: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
    result["is_error"] == false
}

#[test]
fn every_acknowledged_edit_of_a_note_outlasts_a_paused_host() {
    let site = Site::new(&editors("", "limits = { timeout = '2m' }"));
    // Many lines make an edit slow, so that the pause finds the others under way.
    let (server, path, text) = (site.serve(), "/memories/a", "x\n".repeat(100_000));
    server.call("notes_memory", json!({"command": "create", "path": path, "file_text": text})).expect("ok");
    let other_host = site.serve();
    let insert = |line| json!({"command": "insert", "path": path, "insert_line": 0, "insert_text": format!("<{line}>")});
    let mut clients = (0..10).map(|line| server.begin_call("notes_memory", insert(line))).collect::<Vec<_>>();
    clients.iter().for_each(|client| client.set_nonblocking(true).unwrap());
    crate::harness::wait_until("one edit is done", || {
        clients.iter().any(|client| client.peek(&mut [0]).is_ok())
    });
    clients.iter().for_each(|client| client.set_nonblocking(false).unwrap());

    // The test holds the database's write lock while it pauses the host, so that the host does not.
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    database.busy_timeout(crate::harness::PATIENCE).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let pid = Pid::from_raw(server.pid() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    drop(database);
    // The paused edits have read the note as it was before this edit, and must not write that back.
    other_host.call("notes_memory", insert(10)).expect("ok");
    kill_process(pid, Signal::CONT).unwrap();

    assert!(clients.drain(..).all(succeeded));
    let note =
        server.call("notes_memory", json!({"command": "view", "path": path, "view_range": [1, 11]})).text();
    assert!((0..=10).all(|line| note.matches(&format!("<{line}>")).count() == 1), "{note}");
}

#[test]
fn two_hosts_that_edit_one_file_or_note_lose_no_edit() {
    let site = Site::new(&editors("", ""));
    let hosts = [site.serve(), site.serve()];
    let text: String = (0..24).map(|line| format!("<old {line}>\n")).collect::<String>()
        + &format!("{:200}\n", "x").repeat(500);
    site.write("data/a", &text);
    hosts[0]
        .call("notes_memory", json!({"command": "create", "path": "/memories/a", "file_text": text}))
        .expect("ok");
    let send = |line: usize| {
        let (old, new, host) = (format!("<old {line}>"), format!("<new {line}>"), &hosts[line % 2]);
        let note = json!({"command": "str_replace", "path": "/memories/a", "old_str": old, "new_str": new});
        let file = json!({"path": "/data/a", "old_str": old, "new_str": new});
        [host.begin_call("files_replace", file), host.begin_call("notes_memory", note)]
    };
    let outcomes: Vec<_> =
        (0..24).map(send).collect::<Vec<_>>().into_iter().map(|it| it.map(succeeded)).collect();

    let view = json!({"command": "view", "path": "/memories/a", "view_range": [1, 24]});
    let (file, note) = (site.read("data/a"), hosts[1].call("notes_memory", view).text());
    for (line, outcome) in outcomes.iter().enumerate() {
        let new = format!("<new {line}>");
        assert_eq!(*outcome, [file.contains(&new), note.contains(&new)], "line {line}");
    }
    assert!([0, 1].iter().all(|target| outcomes.iter().any(|outcome| outcome[*target])));
}

#[test]
fn a_stalled_hosts_commit_is_waited_for_and_never_broken_into() {
    let site = Site::new(&(editors("", "") + &editors("_hurried", "limits = { timeout = '200ms' }")));
    let server = site.serve();
    let stalled = File::create(site.path("data/.toolcell-commit")).unwrap();
    stalled.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    stalled.lock().unwrap();
    let input = json!({"path": "/data/a", "file_text": "new"});
    server.call("files_hurried_create", input.clone()).expect("timeout");
    assert!(!site.path("data/a").exists());

    let client = server.begin_call("files_create", input);
    drop(stalled);
    assert!(succeeded(client));
    assert_eq!(site.read("data/a"), "new");
}
