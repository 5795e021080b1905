//! A case's mocks of other tools.

use super::{case, check, folder, run};
use crate::gateway::assert_has;

#[test]
fn a_mock_answers_one_call_and_a_mismatch_is_explained() {
    let with = |rest: &str| format!("input = {{ name = 'notes_read', input = {{ id = 1 }} }}\n{rest}");
    let rows: [(&str, String, &[&str]); _] = [
        ("pass", with("calls = { tool = 'notes_read', text = 'a' }\nexpect.text = 'a'"), &[]),
        (
            "pass",
            with("calls = [{ tool = 'notes_read', structured = { a = 1 } }]\nexpect.text = '{\"a\":1}'"),
            &[],
        ),
        (
            "pass",
            with("calls = [{ tool = 'notes_read', error = 'timeout' }]\nexpect.contains = 'timeout: '"),
            &[],
        ),
        (
            "peek",
            with("calls = [{ tool = 'notes_read', read_only = false }]\nexpect.contains = 'denied: '"),
            &[],
        ),
        ("pass", with("without = 'calls'\nexpect.refused = 'calls'"), &[]),
        ("pass", with(""), &["there is no mock of `notes_read`"]),
        (
            "pass",
            with("calls = [{ tool = 'notes_read', input = { id = 2 } }]"),
            &["input of `notes_read` differs", "\"id\": 2"],
        ),
        (
            "pass",
            with("calls = [{ tool = 'notes_read' }, { tool = 'notes_read' }]"),
            &["cases.toml:", "was not called"],
        ),
    ];
    let report = check("nest", &rows.each_ref().map(|(tool, keys, words)| (*tool, keys.as_str(), *words)));
    assert_eq!(report["unused"], serde_json::json!(["write any granted directory"]));
    check(
        "echo",
        &[(
            "echo",
            "input.text = 'a'\ncalls = [{ tool = 'a' }]",
            &["calls to other tools, which the plugin does not"],
        )],
    );
}

#[test]
fn a_mock_that_cannot_mean_what_it_says_is_refused() {
    let site = folder("nest");
    for (mock, words) in [
        ("tool = 'notes_*'", "exposed name"),
        ("tool = 'a', error = 'denied', structured = 1", "has no structured output"),
        ("tool = 'a', error = 'timeout', text = 'b'", "remove `text`"),
    ] {
        let finished = run(&site, &case("pass", &format!("calls = [{{ {mock} }}]")), &[]);
        assert_ne!(finished.code, Some(0));
        assert_has(&(finished.stdout + &finished.stderr), &["cases.toml:4", words]);
    }
}
