//! Each user's key-value storage, seen through the `memory` built-in.

use super::door::{Door, Who, stage};
use super::{MEMORY, read_note, write_note};

#[test]
fn on_each_door_no_user_sees_anothers_notes() {
    let stage = stage(MEMORY);
    let server = stage.site.serve();
    for (n, door) in Door::all().into_iter().enumerate() {
        let call = |who, input| door.call(&stage.site, &server, who, "memory", &input);
        let (first, second) = (format!("user-1-{n}"), format!("user-2-{n}"));
        let (first, second) = (Who::user(&first), Who::user(&second));
        call(first, write_note("of the first")).has("Created");
        let mut others = vec![second, Who::NOBODY];
        others.extend((door != Door::Console).then_some(first.of("two")));
        for other in others {
            call(other, read_note()).has("does not exist").lacks("of the first");
        }
        call(second, write_note("of the second")).has("Created");
        call(first, read_note()).has("of the first");
    }
}

#[test]
fn a_user_has_the_same_notes_on_every_door() {
    let stage = stage(MEMORY);
    let (server, who) = (stage.site.serve(), Who::user("用户 é"));
    Door::Command.call(&stage.site, &server, who, "memory", &write_note("tea")).has("Created");
    for door in Door::all().into_iter().filter(|door| *door != Door::Console) {
        door.call(&stage.site, &server, who, "memory", &read_note()).has("tea");
    }
}

#[test]
fn notes_written_with_no_user_stay_with_requests_that_name_none() {
    let stage = stage(MEMORY);
    let server = stage.site.serve();
    for door in [Door::Tool, Door::Console] {
        door.call(&stage.site, &server, Who::NOBODY, "memory", &write_note("of nobody")).has("Created");
    }
    for door in Door::all() {
        let call = |who, input| door.call(&stage.site, &server, who, "memory", &input);
        // No name, however like the caller's own or like no name, leads to that storage.
        for name in ["one", "null"] {
            call(Who::user(name), read_note()).has("does not exist");
        }
        call(Who::NOBODY, read_note()).has("of nobody");
    }
}

#[test]
fn shared_storage_is_one_for_a_callers_users_and_not_for_two_callers() {
    let stage = stage(&MEMORY.replace("kv = true", "kv = { shared = true }"));
    let server = stage.site.serve();
    let call = |door: Door, who, input| door.call(&stage.site, &server, who, "memory", &input);
    call(Door::Tool, Who::user("user-1"), write_note("for all")).has("Created");
    for door in Door::single().into_iter().filter(|door| *door != Door::Console) {
        call(door, Who::user("user-2"), read_note()).has("for all");
        call(door, Who::NOBODY, read_note()).has("for all");
        call(door, Who::user("user-1").of("two"), read_note()).has("does not exist");
    }
}

#[test]
fn past_max_users_a_new_user_gets_no_storage_and_the_others_keep_theirs() {
    let stage = stage(&format!("max_users = 2\n{MEMORY}"));
    let server = stage.site.serve();
    let call = |who, input| Door::Tool.call(&stage.site, &server, who, "memory", &input);
    let [first, second, third] = ["user-1", "user-2", "user-3"].map(|name| Who::user(name).of("two"));
    for who in [first, second] {
        call(who, write_note("kept")).has("Created");
    }
    call(third, write_note("too many")).has(r#""is_error":true"#).has("max_users");
    call(third, read_note()).has("does not exist");
    call(first, read_note()).has("kept");
    let another = serde_json::json!({"command": "create", "path": "/memories/more", "file_text": "x"});
    call(second, another).has("Created");
    call(Who::NOBODY.of("two"), write_note("of nobody")).has("Created");
    call(third.of("one"), write_note("of another caller")).has("Created");
}
