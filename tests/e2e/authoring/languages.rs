//! From nothing to a served tool, with each language's real toolchain.

use std::fs;

use serde_json::{Value, json};

use super::folder::{Folder, ROOT};
use super::replay::a_recorded_call_replays_and_ordinary_work_fits;
use crate::gateway::assert_has;
use crate::harness::{Finished, Server, Site};

fn exports_a_finder(folder: &Folder, component: &str) -> bool {
    let inspected = folder.run(&["inspect", component, "--json"]).expect(0).stdout;
    serde_json::from_str::<Value>(&inspected).unwrap()["finds_tools"].as_bool().unwrap()
}

/// Python and TypeScript builds keep their interpreter, which must hold nothing of an earlier build's plugin.
fn an_edit_takes_effect(folder: &Folder, code: &str) {
    let original = folder.read(code);
    folder.write(code, &original.replace("Give one word per call.", "One word, please."));
    let rebuilt = folder.run(&["test", "--filter", "counts one word"]).expect(0);
    assert!(!rebuilt.stderr.contains("Preparing the interpreter"), "{}", rebuilt.stderr);
    let refused = folder.run(&["call", "word-count_count", r#"{"text": "a", "word": "a b"}"#]).expect(1);
    assert_has(&refused.stderr, &["One word, please."]);
}

/// Top-level code sees a Python that has just started, and a call gets nothing of the build's surroundings.
fn a_python_build_leaves_only_the_plugins_own_state(folder: &Folder) {
    let code = "import os, random, sys\nfrom toolcell import tool\n\
        HERE = os.path.dirname(__file__)\n\
        SEEN, NUMBER, DATA = (dict(os.environ), len(sys.argv)), random.random(), open(HERE + '/data.txt').read()\n\
        os.environ['OF_THE_BUILD'] = '1'\n\
        LARGE = [str(number) for number in range(300_000)]\n\
        @tool(read_only=True)\n\
        def state() -> str:\n    'Tells.'\n    \
        return f'{SEEN} {dict(os.environ)} {os.path.exists(HERE)} {LARGE[-1]} {DATA}|{NUMBER}'\n";
    folder.write("plugin.py", code);
    let numbers = ["first", "second"].map(|data| {
        folder.write("data.txt", data);
        // No case fits this plugin. Testing it compiles only the functions that are new.
        folder.run(&["test"]).expect(2);
        let state = folder.run(&["call", "word-count_state"]).expect(0).stdout;
        let (state, number) = state.split_once('|').unwrap();
        assert_eq!(state, format!("({{}}, 1) {{}} False 299999 {data}"));
        number.to_owned()
    });
    assert_ne!(numbers[0], numbers[1]);
}

/// One folder goes through it all, since installing a toolchain takes most of the time.
fn from_new_to_a_call_over_http(language: &str, code: &str) -> Folder {
    let folder = Folder::new("word-count", language);
    let built = folder.run(&["build"]).expect(0);
    assert_eq!(
        built.stdout,
        format!("{}/dist/word-count.wasm\n", folder.path.canonicalize().unwrap().display())
    );
    assert_has(&built.stderr, &["Building word-count"]);
    assert_has(&folder.run(&["test"]).expect(0).stdout, &["2 passed"]);
    let inspected = folder.run(&["inspect", "dist/word-count.wasm", "--json"]).expect(0).stdout;
    assert_eq!(serde_json::from_str::<Value>(&inspected).unwrap()["warnings"], json!([]));
    assert!(!exports_a_finder(&folder, "dist/word-count.wasm"));

    folder.write("other.toml", "");
    let added =
        folder.run(&["add", "dist/word-count.wasm", "--config", "other.toml", "--grant", "all"]).expect(0);
    assert!(!added.stderr.contains("compiling"), "the tests had compiled it");
    let site = Site::cold("");
    let server = Server::start(&site, folder.command());
    assert!(!server.log().contains("compiling"), "the tests had compiled it");
    let result = server.call("word-count_count", json!({"text": "to be or not to be", "word": "be"}));
    assert_eq!(result.expect("ok").text(), "2");
    drop(server);

    an_edit_takes_effect(&folder, code);

    let (good, component) =
        (folder.read(code), || fs::read(folder.path.join("dist/word-count.wasm")).unwrap());
    let before = component();
    folder.write(code, &format!("{good}\n)\n"));
    let stale = folder.run(&["call", "count"]).expect(2).stderr;
    assert_has(&stale, &["run `toolcell build`", "Did you mean `word-count_count`?"]);
    assert!(!stale.contains("compiling"));
    let failed = folder.run(&["build"]).expect(1);
    assert!(
        failed.stdout.is_empty() && failed.stderr.contains(code) && component() == before,
        "{}",
        failed.stderr
    );
    folder
}

fn passes_the_shared_cases(folder: &Folder, language: &str) {
    folder.overlay(&format!("tests/sdks/parity/{language}"));
    let cases = fs::read_to_string(format!("{ROOT}/tests/sdks/parity/cases.toml")).unwrap();
    folder.write("tests/cases.toml", &cases);
    let count = cases.matches("[[case]]").count();
    assert_has(&folder.run(&["test"]).expect(0).stdout, &[&format!("{count} passed")]);
}

/// Covers what no case can see: hints, skipped entries and proposed needs.
fn its_finder_proposes_a_config(folder: &Folder, component: &str) {
    assert!(exports_a_finder(folder, component));
    folder.write("catalog.txt", "bun=1\nodd line");
    folder.write("added.toml", "");
    fs::create_dir(folder.path.join("data")).unwrap();
    let flags = "--config added.toml --grant all --setting catalog=catalog.txt --secret KEY --dir /data=data --model m";
    let added =
        Finished::of(folder.command().env("KEY", "a-key").args(["add", component]).args(flags.split(' ')));
    assert_has(
        &added.expect(0).stdout,
        &[
            "plugin parity 7.0",
            "bun (read_only, idempotent)",
            "jobs_start (destructive)",
            "`odd line`: it has no value",
            "`broken`: ",
            "binding is not JSON",
        ],
    );
    assert_has(
        &folder.read("added.toml"),
        &["[plugins.catalog]", "/jobs/{id}", "DELETE", "x-key", "Key ${KEY}"],
    );
}

fn its_example_passes(folder: &Folder, language: &str) {
    let example = fs::read_dir(format!("{ROOT}/examples/{language}")).unwrap().next().unwrap().unwrap();
    folder.overlay(&format!("examples/{language}/{}", example.file_name().display()));
    folder.run(&["test"]).expect(0);
}

#[test]
fn rust() {
    let folder = from_new_to_a_call_over_http("rust", "src/lib.rs");
    passes_the_shared_cases(&folder, "rust");
    its_finder_proposes_a_config(&folder, "dist/word-count.wasm");
    a_recorded_call_replays_and_ordinary_work_fits(&folder, "rust", "dist/word-count.wasm");
}

#[test]
fn python() {
    let folder = from_new_to_a_call_over_http("python", "plugin.py");
    a_python_build_leaves_only_the_plugins_own_state(&folder);
    passes_the_shared_cases(&folder, "python");
    its_finder_proposes_a_config(&folder, "dist/parity.wasm");
    folder.write("toolcell.toml", "[plugins.parity]\nsource = 'dist/parity.wasm'");
    let roll = || folder.run(&["call", "parity_roll"]).expect(0).stdout;
    let (first, second) = (roll(), roll());
    let [(a, seeded_a), (b, seeded_b)] = [&first, &second].map(|it| it.split_once(' ').unwrap());
    assert!(a != b && seeded_a == seeded_b, "{first} {second}");
    a_recorded_call_replays_and_ordinary_work_fits(&folder, "python", "dist/parity.wasm");
    its_example_passes(&folder, "python");
}

#[test]
fn typescript() {
    let folder = from_new_to_a_call_over_http("ts", "plugin.ts");
    passes_the_shared_cases(&folder, "ts");
    its_finder_proposes_a_config(&folder, "dist/parity.wasm");
    a_recorded_call_replays_and_ordinary_work_fits(&folder, "ts", "dist/parity.wasm");
    its_example_passes(&folder, "ts");
}
