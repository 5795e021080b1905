//! End users and conversations on every door, and what the operator sees of them.

mod approvals;
mod commands;
mod door;
mod folders;
mod forget;
mod headers;
mod keys;
mod sessions;
mod storage;
mod story;

use serde_json::{Value, json};

const MEMORY: &str = "[plugins.memory]\nsource = 'builtin:memory'\nkv = true\n";
/// Each user has a folder under `data`.
const FOLDERS: &str = "[plugins.files]\nsource = 'builtin:files'\n\
                       dirs = [{ host = 'data/{user}', guest = '/home', access = 'write' }]\n";
/// A file that raises both marks when it is read, and a tool that can send to any loopback port.
const READ_AND_SEND: &str = "[plugins.files]\nsource = 'builtin:files'\n\
                             dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n\
                             [plugins.net]\nsource = '${GUESTS}/net.wasm'\nhttp = ['http://127.0.0.1:*']\n";
/// No call waits for a decision. Its request for approval stays open.
const NO_WAITING: &str = "[approvals]\ntimeout = '1ms'\n";

fn write_note(text: &str) -> Value {
    json!({"command": "create", "path": "/memories/note", "file_text": text})
}

fn read_note() -> Value {
    json!({"command": "view", "path": "/memories/note"})
}
