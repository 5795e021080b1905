//! `toolcell forget`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::json;

use super::door::{Door, Who, stage};
use super::{FOLDERS, MEMORY, NO_WAITING, read_note, write_note};
use crate::doors::support::assert_has;
use crate::gateway::Api;
use crate::harness::{Finished, Server, Site, wait_until};
use crate::operating::{records, waiting};
use crate::replicas::share;

const GUARDED: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\nkv = true\napproval = ['set']\n";

fn forget(site: &Site, arguments: &[&str]) -> Finished {
    site.run(&[&["forget", "--user"], arguments].concat())
}

/// The files under `folder` that have `text` in their name or their bytes. Compiled code is left out.
fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let search = |path: PathBuf| match path.file_name().unwrap().to_str().unwrap() {
        name if name.contains(text) => vec![path],
        "compiled" => Vec::new(),
        _ if path.is_dir() => files_with(&path, text),
        _ => {
            Vec::from_iter(String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(text).then_some(path))
        }
    };
    paths.flat_map(search).collect()
}

/// Leaves `text` in storage, a folder, hidden rounds, a stored reply, an approval, the audit and a mark's cause.
fn leave_traces(site: &Site, server: &Server, user: &str, text: &str) {
    let (who, file) = (Who::user(user), format!("/home/{text}"));
    Door::Tool.call(site, server, who, "memory", &write_note(&format!("{text} at first"))).has("Created");
    Door::Tool.call(site, server, who, "memory", &json!({"command": "delete", "path": "/memories/note"}));
    Door::ModelBody(Api::Chat).call(site, server, who, "memory", &write_note(text)).has("Created");
    Door::Tool
        .prepare(server, who, "memory", &read_note())
        .with("idempotency-key", "k")
        .send(server)
        .has(text);
    Door::Tool
        .call(site, server, who, "files_create", &json!({"path": file, "file_text": text}))
        .has("Created");
    Door::Tool.call(site, server, who.within(text), "files_view", &json!({"path": file})).has(text);
    Door::Tool
        .call(site, server, who, "net_set", &json!({"key": "k", "value": text}))
        .has("approval_required");
    wait_until("the calls are recorded", || {
        records(site, &["--user", user]).iter().filter(|record| record["receipt"].is_object()).count() == 7
    });
    wait_until("the spending is counted", || {
        !site.run(&["audit", "--spending", "--user", user]).stdout.is_empty()
    });
}

fn erases_one_user_beside_a_serving_host(site: &Site) {
    let server = site.serve();
    leave_traces(site, &server, "erased-user", "erased-text");
    leave_traces(site, &server, "kept-user", "kept-text");
    Door::Tool.call(site, &server, Who::NOBODY, "memory", &write_note("of no user"));
    let kept_records = records(site, &["--user", "kept-user"]);

    let printed = forget(site, &["erased-user"]).expect(0).stdout;
    for part in [
        "Erased user erased-user of caller one. Keys: ",
        "Approvals: 1. Audit records: 7.",
        "erased-user@one.",
    ] {
        assert_has(&printed, part);
    }
    assert!(!printed.contains(": 0."), "{printed}");
    assert_eq!(files_with(&site.path(""), "erased-"), [] as [PathBuf; 0]);
    assert_has(&forget(site, &["erased-user"]).expect(0).stdout, "Nothing is stored for user erased-user.");
    assert!(records(site, &["--user", "erased-user"]).is_empty());
    assert_eq!(records(site, &["--user", "kept-user"]), kept_records);
    assert_eq!(waiting(site, 1)[0]["user"], "kept-user");

    let read = |who| Door::Tool.prepare(&server, who, "memory", &read_note());
    let replay = |who| read(who).with("idempotency-key", "k").send(&server);
    assert_eq!(replay(Who::user("kept-user")).has("kept-text").header("idempotent-replayed"), "true");
    assert_eq!(replay(Who::user("erased-user")).lacks("erased-text").header("idempotent-replayed"), "");
    read(Who::user("kept-user")).send(&server).has("kept-text");
    read(Who::NOBODY).send(&server).has("of no user");
    assert_eq!(site.read("data/kept-user@one/kept-text"), "kept-text");
    let anew = json!({"path": "/home/new", "file_text": "anew"});
    Door::Tool.call(site, &server, Who::user("erased-user"), "files_create", &anew).has("Created");
    assert_eq!(site.read("data/erased-user@one/new"), "anew");
}

fn everything() -> String {
    format!("[audit]\ninput = true\n{NO_WAITING}{MEMORY}{FOLDERS}{GUARDED}")
}

#[test]
fn on_sqlite_no_byte_of_the_user_stays_in_any_file() {
    let stage = stage(&everything());
    erases_one_user_beside_a_serving_host(&stage.site);
    assert!(!files_with(&stage.site.path(".toolcell"), "kept-text").is_empty());
}

#[test]
fn what_a_user_read_is_not_stored_for_another_user_of_the_same_conversation() {
    let shared = "[plugins.shared]\nsource = 'builtin:files'\n\
                  dirs = [{ host = 'own', guest = '/own', trusted = true }, { host = 'open', guest = '/open' }]\n";
    let stage = stage(&everything());
    let site = &stage.site;
    ["own/erased-text", "open/kept-text"].into_iter().for_each(|path| site.write(path, "text"));
    site.write("toolcell.toml", site.read("toolcell.toml") + shared);
    let server = site.serve();
    let call = |user, tool, input| Door::Tool.call(site, &server, Who::user(user).within("c"), tool, &input);
    call("erased-user", "shared_view", json!({"path": "/own/erased-text"})).has("text");
    call("kept-user", "net_set", json!({"key": "k", "value": "v"})).has("approval_required");
    assert_eq!(waiting(site, 1)[0]["flow"]["marks"]["private"]["reads"], json!(["what another user read"]));
    wait_until("the read is recorded", || !records(site, &["--user", "erased-user"]).is_empty());
    forget(site, &["erased-user"]).expect(0);
    // This read raises a new mark, and stores both again.
    call("kept-user", "shared_view", json!({"path": "/open/kept-text"})).has("text");
    assert_eq!(files_with(&site.path(".toolcell"), "erased-"), [] as [PathBuf; 0]);
}

#[test]
fn on_postgresql_no_row_of_the_user_stays() {
    let stage = stage(&everything());
    let _database = share(&stage.site);
    erases_one_user_beside_a_serving_host(&stage.site);
}

#[test]
fn after_an_import_both_databases_are_erased() {
    let site = Site::new(MEMORY);
    site.run(&["call", "memory", &write_note("erased-text").to_string(), "--user", "erased-user"]).expect(0);
    let _database = share(&site);
    site.run(&["import"]).expect(0);
    let read = || site.run(&["call", "memory", &read_note().to_string(), "--user", "erased-user"]);
    assert_has(&read().expect(0).stdout, "erased-text");
    forget(&site, &["erased-user"]).expect(0);
    assert_eq!(files_with(&site.path(""), "erased-"), [] as [PathBuf; 0]);
    read().expect(1);
}

#[test]
fn a_host_under_load_loses_no_other_users_write() {
    let site = Site::new(&GUARDED.replace("approval = ['set']", ""));
    let (server, count, is_done) = (site.serve(), AtomicU64::new(0), AtomicBool::new(false));
    let increment =
        |user| Door::Tool.call(&site, &server, Who::user(user), "net_count", &json!({"key": "erased-key"}));
    increment("user-1").has(r#""is_error":false"#);
    let erased = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(SeqCst) {
                count.fetch_add((increment("user-2").json()["is_error"] == false).into(), SeqCst);
            }
        });
        wait_until("there is load", || count.load(SeqCst) >= 5);
        let erased = forget(&site, &["user-1"]);
        is_done.store(true, SeqCst);
        erased
    });
    assert_has(&erased.expect(0).stdout, "Keys: 1.");
    let next = |user| crate::harness::Outcome(increment(user).json()).text();
    assert!(next("user-1").lines().any(|line| line == "1"));
    let expected = (count.load(SeqCst) + 1).to_string();
    assert!(next("user-2").lines().any(|line| line == expected));
}

#[test]
fn a_name_that_several_callers_have_needs_a_choice() {
    let stage = stage(&format!("{MEMORY}{FOLDERS}"));
    let (site, note) = (&stage.site, write_note("text").to_string());
    for flags in [&["--caller", "one"][..], &["--caller", "two"], &[]] {
        site.run(&[&["call", "memory", &note, "--user", "user-1"], flags].concat()).expect(0);
    }
    // This caller has left the config, and has nothing but a folder.
    site.write("data/user-1@%47one/note", "text");
    site.write("data/user-10@other/note", "text");
    let refusal = forget(site, &["user-1"]).expect(2).stderr;
    assert_has(&refusal, r#"--caller "" or --caller Gone or --caller one or --caller two, or --all-callers"#);
    assert_eq!(records(site, &["--user", "user-1"]).len(), 3);
    forget(site, &["user-1", "--caller", "one", "--all-callers"]).expect(2);

    let misspelt = forget(site, &["user-1", "--caller", "tow"]).expect(0).stdout;
    assert_has(
        &misspelt,
        "Nothing is stored for user user-1 of caller tow. For another of that name, give --caller",
    );
    assert_has(&forget(site, &["user-1", "--caller", ""]).expect(0).stdout, "user-1 of the local caller.");
    assert_has(&forget(site, &["user-1", "--caller", "two"]).expect(0).stdout, "user-1 of caller two.");
    assert_eq!(
        records(site, &["--user", "user-1"]).iter().map(|it| &it["caller"]).collect::<Vec<_>>(),
        ["one"]
    );
    let rest = forget(site, &["user-1", "--all-callers"]).expect(0).stdout;
    assert_eq!(rest.matches("Erased user").count(), 2, "{rest}");
    assert!(records(site, &[]).is_empty() && !site.path("data/user-1@%47one").exists());
    assert!(site.path("data/user-10@other/note").exists());
}

#[test]
fn folders_go_from_every_grant_and_no_link_or_name_leads_out_of_one() {
    let second =
        "[plugins.more]\nsource = 'builtin:files'\ndirs = [{ host = 'more/of-{user}', guest = '/more' }]\n";
    let site = Site::cold(&format!("{FOLDERS}{second}"));
    for file in [
        "outside/kept",
        "data/user-1/inner/note",
        "more/of-user-1/note",
        "data/user-3/kept",
        "data/%2E./note",
    ] {
        site.write(file, "text");
    }
    symlink(site.path("outside"), site.path("data/user-1/inner/link")).unwrap();
    symlink(site.path("outside"), site.path("data/user-2")).unwrap();
    assert_eq!(forget(&site, &["user-1"]).expect(0).stdout.matches("Removed ").count(), 2);
    assert_has(&forget(&site, &["user-2"]).expect(0).stdout, "What it led to stays.");
    for name in ["..", ".", "../outside", "user-3/kept", "*", "\u{1b}[2J\n\u{202e}"] {
        let printed = forget(&site, &[name]).expect(0).stdout;
        assert!(printed.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{printed}");
        assert_has(&printed, "There is no database at");
    }
    let left = |folder| fs::read_dir(site.path(folder)).unwrap().count();
    assert_eq!(["data", "more", "outside", "data/user-3"].map(left), [1, 0, 1, 1]);
    assert!(!site.path(".toolcell").exists());
    assert_has(&forget(&site, &[""]).expect(2).stderr, "1 to 1,024 bytes");
}

#[test]
fn it_needs_no_secret_but_refuses_a_user_grant_that_it_cannot_trust() {
    let others = "[callers.one]\nkey = '${UNSET_KEY}'\ntools = ['*']\n[plugins.other]\nsource = '${UNSET_SOURCE}'\n\
                  dirs = [{ host = '${UNSET_ROOT}/plain', guest = '/a' }, { host = 'absent', guest = '/b' }]\n";
    let site = Site::cold("");
    site.write("data/user-1@one/note", "text");
    for (host, user, reason) in [
        ("${UNSET_ROOT}/{user}", "user-1", "UNSET_ROOT is not set"),
        ("${UNSET_USERS}", "user-1", "UNSET_USERS is not set"),
        ("{user}", "data", "would expose this config file"),
    ] {
        site.write("toolcell.toml", format!("{others}{}", FOLDERS.replace("data/{user}", host)));
        assert_has(&forget(&site, &[user]).expect(2).stderr, reason);
        assert!(site.path("data/user-1@one/note").exists());
    }
    site.write("toolcell.toml", format!("{others}{FOLDERS}"));
    assert_has(&forget(&site, &["user-1"]).expect(0).stdout, "of caller one");
    assert!(!site.path("data/user-1@one").exists());
}

#[test]
fn records_that_wait_in_files_are_erased_too() {
    let site = Site::cold("");
    site.run(&["audit"]).expect(0);
    let record = |user: &str| {
        let time = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        toolcell_store::Record { time, call_id: user.into(), user: Some(user.into()), ..Default::default() }
    };
    let saved = serde_json::to_string(&[record("erased-user"), record("kept-user")]).unwrap();
    let cut_short = &saved[..saved.len() - 9];
    for (name, text) in [("1.json", &*saved), ("2.draft", cut_short), ("3.json", cut_short)] {
        site.write(&format!(".toolcell/unwritten-audit/{name}"), text);
    }
    let draft = fs::File::open(site.path(".toolcell/unwritten-audit/2.draft")).unwrap();
    draft.lock().unwrap();
    let early = forget(&site, &["erased-user"]).expect(2);
    assert_has(&early.stdout, "Audit records: 1.");
    assert_has(&early.stderr, "still writes");
    drop(draft);
    let failed = forget(&site, &["erased-user"]).expect(2);
    assert_has(&failed.stderr, "not all is erased");
    let damaged = site.path(".toolcell/unwritten-audit/3.json");
    assert_eq!(files_with(&site.path(""), "erased-"), std::slice::from_ref(&damaged));
    fs::remove_file(damaged).unwrap();
    forget(&site, &["erased-user"]).expect(0);
    assert_eq!(records(&site, &[]).iter().map(|record| &record["user"]).collect::<Vec<_>>(), ["kept-user"]);
}
