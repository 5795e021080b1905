//! Each user's folder, seen through the `files` built-in.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::FOLDERS;
use super::door::{Door, Who, stage};
use crate::gateway::Api;
use crate::harness::Site;

fn create(text: &str) -> Value {
    json!({"path": "/home/note", "file_text": text})
}

fn view() -> Value {
    json!({"path": "/home/note"})
}

fn entries(site: &Site, folder: &str) -> BTreeSet<String> {
    let found = fs::read_dir(site.path(folder)).unwrap();
    found.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn on_each_door_no_user_sees_anothers_folder() {
    let stage = stage(FOLDERS);
    let (site, server) = (&stage.site, stage.site.serve());
    for (n, door) in Door::all().into_iter().enumerate() {
        let call = |who, tool, input| door.call(site, &server, who, tool, &input);
        let (first, second) = (format!("user-1-{n}"), format!("user-2-{n}"));
        let folder = if door == Door::Console { first.clone() } else { format!("{first}@one") };
        let (first, second) = (Who::user(&first), Who::user(&second));
        call(first, "files_create", create("of the first"));
        assert_eq!(site.read(&format!("data/{folder}/note")), "of the first", "{door:?}");
        call(first, "files_view", view()).has("of the first");
        call(second, "files_view", view()).has("does not exist").lacks("of the first");
        call(second, "files_view", json!({"path": format!("/home/../{folder}/note")})).lacks("of the first");
        if door != Door::Console {
            call(first.of("two"), "files_view", view()).has("does not exist").lacks("of the first");
        }
    }
}

#[test]
fn a_request_with_no_user_has_no_such_directory() {
    let stage = stage(FOLDERS);
    let (site, server) = (&stage.site, stage.site.serve());
    site.write("data/note", "of the parent");
    site.write("data/user-1@one/note", "of a user");
    for door in Door::all() {
        let call = |tool, input| door.call(site, &server, Who::NOBODY, tool, &input);
        call("files_search", json!({"pattern": "of "})).lacks("of the parent").lacks("of a user");
        call("files_create", json!({"path": "/home/new", "file_text": "x"})).lacks("Created");
    }
    assert_eq!(entries(site, "data"), ["note", "user-1@one"].map(String::from).into());
    let refused = Door::Tool.call(site, &server, Who::NOBODY, "files_view", &view());
    assert_eq!(refused.has("user").lacks("of the parent").json()["is_error"], true);
}

#[test]
fn any_name_gets_a_folder_of_its_own_inside_the_grant() {
    let stage = stage(FOLDERS);
    let (site, server) = (&stage.site, stage.site.serve());
    let before = entries(site, "");
    let long = ["x".repeat(1024), "x".repeat(1023) + "y", "é".repeat(512)];
    let known = [
        ("a", "a"),
        ("A", "%41"),
        ("%41", "%2541"),
        (".", "%2E"),
        ("..", "%2E."),
        ("../x", "%2E.%2Fx"),
        ("a/b", "a%2Fb"),
        ("/a", "%2Fa"),
        ("a\\b", "a%5Cb"),
        ("a@two", "a%40two"),
        ("é", "%C3%A9"),
        ("e\u{301}", "e%CC%81"),
        ("{user}", "%7Buser%7D"),
    ];
    let names: Vec<_> = known.iter().map(|(name, _)| *name).chain(long.iter().map(String::as_str)).collect();
    // No header can hold these, but a model request's body and the command line can.
    let odd = ["a\nb", " a"];
    for (n, name) in names.iter().chain(&odd).enumerate() {
        let door = if odd.contains(name) { Door::ModelBody(Api::Chat) } else { Door::Tool };
        door.call(site, &server, Who::user(name), "files_create", &create(&format!("<{n}>"))).has("Created");
    }
    for (n, name) in names.iter().enumerate() {
        for door in [Door::Execute, Door::McpStateless, Door::ModelBody(Api::Anthropic)] {
            door.call(site, &server, Who::user(name), "files_view", &view()).has(&format!("<{n}>"));
        }
    }
    for (n, (_, folder)) in known.iter().enumerate() {
        assert_eq!(site.read(&format!("data/{folder}@one/note")), format!("<{n}>"));
    }
    let folders = entries(site, "data");
    let ignoring_case: BTreeSet<_> = folders.iter().map(|folder| folder.to_lowercase()).collect();
    assert_eq!((ignoring_case.len(), entries(site, "")), (names.len() + odd.len(), before));
    assert!(
        folders.iter().all(|folder| entries(site, &format!("data/{folder}")) == ["note".to_owned()].into())
    );

    // The local caller's user cannot spell the folder of another caller's.
    Door::Console.call(site, &server, Who::user("a@one"), "files_view", &view()).has("does not exist");
    site.run(&["call", "files_create", &create("local").to_string(), "--user", "a"]).expect(0);
    assert_eq!([site.read("data/a/note"), site.read("data/a@one/note")], ["local", "<0>"]);
}

#[test]
fn past_max_users_a_new_user_gets_no_folder() {
    let stage = stage(&format!("max_users = 2\n{FOLDERS}"));
    let (site, server) = (&stage.site, stage.site.serve());
    let call = |who, tool, input| Door::Tool.call(site, &server, who, tool, &input);
    let [first, second, third] = ["user-1", "user-2", "user-3"].map(|name| Who::user(name).of("two"));
    for who in [first, third.of("one"), second] {
        call(who, "files_create", create("kept")).has("Created");
    }
    call(third, "files_create", create("too many")).has(r#""is_error":true"#).has("max_users");
    call(first, "files_view", view()).has("kept");
    assert_eq!(entries(site, "data"), ["user-1@two", "user-2@two", "user-3@one"].map(String::from).into());
}
