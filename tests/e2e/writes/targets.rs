//! The changes that get interrupted, each with the state before and after it.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{Server, Site};

const MODE: u32 = 0o750;

/// The text of each file or note, by its path.
type State = BTreeMap<String, String>;

pub(super) struct Change {
    pub(super) tool: String,
    pub(super) input: Value,
    old: State,
    new: State,
    /// The plugin that holds the notes, if the change is to those.
    notes: Option<String>,
}

pub(super) const KINDS: usize = 8;

fn text(word: &str, lines: usize) -> String {
    (0..lines).map(|line| format!("{word} line {line}\n")).collect()
}

fn state<const N: usize>(entries: [(&str, &str); N]) -> State {
    entries.into_iter().map(|(path, text)| (path.to_owned(), text.to_owned())).collect()
}

impl Change {
    /// Sets up the old state of one of the [`KINDS`], for the plugins named with `suffix`.
    pub(super) fn prepare(kind: usize, suffix: &str, site: &Site, server: &Server<'_>) -> Self {
        let change = if kind < 4 { Self::of_files(kind, suffix) } else { Self::of_notes(kind, suffix) };
        if let Some(plugin) = &change.notes {
            let tool = format!("{plugin}_memory");
            server.call(&tool, json!({"command": "delete", "path": "/memories/d"}));
            for (path, text) in &change.old {
                server
                    .call(&tool, json!({"command": "create", "path": path, "file_text": text}))
                    .expect("ok");
            }
        } else {
            _ = fs::remove_dir_all(site.path("data/d"));
            for (path, text) in &change.old {
                site.write(&format!("data/d/{path}"), text);
                fs::set_permissions(site.path(&format!("data/d/{path}")), Permissions::from_mode(MODE))
                    .unwrap();
            }
        }
        change
    }

    fn of_files(kind: usize, suffix: &str) -> Self {
        let (old, path) = (text("old", 100_000), "/data/d/big");
        let (tool, input, new) = match kind {
            0 => ("create", json!({"path": path, "file_text": text("fresh", 3000)}), text("fresh", 3000)),
            1 => {
                let input = json!({"path": path, "old_str": "old line 0\n", "new_str": "first\n"});
                ("replace", input, old.replacen("old line 0", "first", 1))
            }
            2 => (
                "insert",
                json!({"path": path, "insert_line": 0, "insert_text": "top"}),
                format!("top\n{old}"),
            ),
            _ => return Self::of_patch(suffix),
        };
        let (old, new) = (state([("big", &old)]), state([("big", &new)]));
        Self { tool: format!("files{suffix}_{tool}"), input, old, new, notes: None }
    }

    fn of_patch(suffix: &str) -> Self {
        let (mut old, mut new) = (state([("gone", "old")]), state([("made", "new")]));
        let mut operations = vec![json!({"type": "delete_file", "path": "d/gone"})];
        for name in (0..20).map(|number| format!("file{number}")) {
            old.insert(name.clone(), text("old", 200));
            new.insert(name.clone(), text("old", 200).replacen("old line 0", "first", 1));
            let diff = "@@\n-old line 0\n+first\n old line 1\n";
            operations.push(json!({"type": "update_file", "path": format!("d/{name}"), "diff": diff}));
        }
        operations.push(json!({"type": "create_file", "path": "d/made", "diff": "+new"}));
        let tool = format!("patch{suffix}_apply_patch");
        Self { tool, input: json!({"operations": operations}), old, new, notes: None }
    }

    fn of_notes(kind: usize, suffix: &str) -> Self {
        let ([a, b], long) = (["/memories/d/e/a", "/memories/d/e/b"], &*text("old", 1000));
        let (input, new) = match kind {
            4 => (
                json!({"command": "create", "path": "/memories/d/c", "file_text": long}),
                state([(a, long), (b, "b"), ("/memories/d/c", long)]),
            ),
            5 => (
                json!({"command": "insert", "path": a, "insert_line": 0, "insert_text": "top"}),
                state([(a, &format!("top\n{long}")), (b, "b")]),
            ),
            6 => (
                json!({"command": "rename", "old_path": "/memories/d/e", "new_path": "/memories/d/f"}),
                state([("/memories/d/f/a", long), ("/memories/d/f/b", "b")]),
            ),
            _ => (json!({"command": "delete", "path": "/memories/d/e"}), State::new()),
        };
        let plugin = format!("notes{suffix}");
        Self {
            tool: format!("{plugin}_memory"),
            input,
            old: state([(a, long), (b, "b")]),
            new,
            notes: Some(plugin),
        }
    }

    pub(super) fn is_of_files(&self) -> bool {
        self.notes.is_none()
    }

    /// Whether a file has begun to change, or the host has put anything beside it.
    pub(super) fn has_begun(&self, site: &Site) -> bool {
        let (name, text) = self.old.first_key_value().unwrap();
        let first = site.path(&format!("data/d/{name}")).metadata();
        !first.is_ok_and(|file| file.len() == text.len() as u64)
            || (self.old.len() == 1 && fs::read_dir(site.path("data/d")).unwrap().count() > 1)
    }

    /// A single file is whole even before a killed host is started again.
    pub(super) fn check_right_after_a_kill(&self, site: &Site) {
        if self.old.contains_key("big") {
            assert!(
                [&self.old["big"], &self.new["big"]].contains(&&site.read("data/d/big")),
                "{}",
                self.tool
            );
        }
    }

    /// Makes one more change in the same place, which must succeed.
    pub(super) fn make_the_next_call(&self, server: &Server<'_>) {
        let Some(plugin) = &self.notes else {
            let create = json!({"type": "create_file", "path": "next", "diff": "+x"});
            let operations = json!({"operations": [create, {"type": "delete_file", "path": "next"}]});
            server.call("patch_apply_patch", operations).expect("ok");
            return;
        };
        for input in [json!({"command": "create", "file_text": "x"}), json!({"command": "delete"})] {
            let mut input = input;
            input["path"] = "/memories/next".into();
            server.call(&format!("{plugin}_memory"), input).expect("ok");
        }
    }

    /// Gives whether the change was made, and fails if it was made in part.
    #[track_caller]
    pub(super) fn was_made(&self, site: &Site) -> bool {
        let found = self.notes.as_ref().map_or_else(|| self.files(site), |plugin| notes(site, plugin));
        let describe = |(path, text): (&String, &String)| match [&self.old, &self.new].map(|it| it.get(path))
        {
            [Some(old), _] if old == text => format!("{path}: old"),
            [_, Some(new)] if new == text => format!("{path}: new"),
            _ => format!("{path}: neither"),
        };
        let parts = || found.iter().map(describe).collect::<Vec<_>>();
        assert!(found == self.old || found == self.new, "{} left {:?}", self.tool, parts());
        found == self.new
    }

    fn files(&self, site: &Site) -> State {
        assert_eq!(fs::read_dir(site.path("data")).unwrap().count(), 1, "something was left beside data/d");
        let read = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().unwrap();
            let mode = entry.metadata().unwrap().permissions().mode() & 0o777;
            assert!(mode == MODE || !self.old.contains_key(&name), "{name} has the mode {mode:o}");
            (name, fs::read_to_string(entry.path()).unwrap())
        };
        fs::read_dir(site.path("data/d")).unwrap().map(Result::unwrap).map(read).collect()
    }
}

/// In one statement, so that it is the state of one moment.
fn notes(site: &Site, plugin: &str) -> State {
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    let mut select = database.prepare("SELECT key, CAST(value AS TEXT) FROM kv WHERE plugin = ?").unwrap();
    let stored: State =
        select.query_map([plugin], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    let index: BTreeMap<String, u64> = serde_json::from_str(&stored["index"]).unwrap();
    index.into_iter().map(|(path, number)| (path, stored[&format!("text/{number}")].clone())).collect()
}
