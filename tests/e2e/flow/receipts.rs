//! A receipt names the files and storage that its call read and wrote.

use serde_json::{Value, json};

use super::world::{World, call_in, spy};

fn named(places: &Value) -> Vec<String> {
    let name = |place: &Value| {
        format!("{} {}", place["access"].as_str().unwrap(), place["target"].as_str().unwrap())
    };
    places.as_array().unwrap().iter().map(name).collect()
}

#[test]
fn a_receipt_names_what_was_read_and_written_and_not_what_failed() {
    let world = World::new("");
    let server = world.stage.site.serve();
    let padded = format!("/data/{}secret", "./".repeat(500));
    let steps = json!([
        {"read": padded}, {"read": "/data/secret"}, {"read": "/data/absent"}, {"recall": "a\u{202E}b"},
        {"write": "/data/new"}, {"write": "/data/absent/new"}, {"remove": "/data/absent"}, {"keep": "kept"},
    ]);
    let outcome = call_in(&server, "c", spy(steps)).expect("ok");
    assert_eq!(named(&outcome.receipt()["reads"]), ["dirs /data/secret", "kv default/a\\u{202E}b"]);
    assert_eq!(named(&outcome.receipt()["writes"]), ["dirs /data/new", "kv default/kept"]);

    let edit = |old| ("files_replace", json!({"path": "/data/new", "old_str": old, "new_str": "changed"}));
    world.stage.site.write("data/new", "as it was");
    let edited = call_in(&server, "c", edit("was")).expect("ok");
    assert_eq!([&edited.receipt()["reads"], &edited.receipt()["writes"]].map(named), [["dirs /data/new"]; 2]);
    let note = call_in(
        &server,
        "c",
        ("memory", json!({"command": "create", "path": "/memories/n", "file_text": "x"})),
    );
    assert!(named(&note.expect("ok").receipt()["writes"]).iter().any(|place| place.starts_with("kv ")));
}

#[test]
fn a_receipt_lists_a_bounded_number_of_places_and_counts_the_rest() {
    let world = World::new("");
    let server = world.stage.site.serve();
    let steps = (0..130)
        .flat_map(|at| ["recall", "keep"].map(|verb| json!({verb: format!("{at} {}", "x".repeat(900))})));
    let outcome = call_in(&server, "c", spy(steps.collect())).expect("ok");
    for (listed, more) in [("reads", "more_reads"), ("writes", "more_writes")] {
        let places = named(&outcome.receipt()[listed]);
        assert_eq!((places.len(), &outcome.receipt()[more]), (100, &json!(30)), "{listed}");
        assert!(places.iter().all(|place| place.len() < 320));
    }
}
