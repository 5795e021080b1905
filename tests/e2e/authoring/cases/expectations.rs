//! Each key of `expect`, and `fuel`: where it passes, and where it fails.

use super::{check, check_in, folder};

#[test]
fn text_is_exact_and_a_difference_is_a_diff() {
    let long = format!("input.text = '{0}a{0}'\nexpect.text = '{0}b{0}'", "x".repeat(5000));
    check(
        "echo",
        &[
            ("echo", "input.text = 'a'\nexpect.text = 'a'", &[]),
            ("echo", "input.text = \"a\\u202E\"\nexpect.text = \"a\\u202E\"", &[]),
            (
                "echo",
                "input.text = \"a\\nb\\nc\"\nexpect.text = \"a\\nB\\nc\"",
                &["text: differs", "  a\n- B\n+ b\n  c"],
            ),
            ("echo", "input.text = \"a\\n\"\nexpect.text = 'a'", &["- a  (no newline at the end)\n+ a"]),
            ("echo", "input.text = 'a '\nexpect.text = 'a'", &["(ends in white space)"]),
            ("echo", &long, &["- …x", "xbx", "xax", "x…"]),
        ],
    );
}

#[test]
fn contains_reads_text_search_results_and_the_hosts_notes() {
    let found =
        "input.content = [{ text = 'one' }, { search_result = ['two', 'three', ['four']] }, { other = 'x' }]";
    check(
        "raw",
        &[
            (
                "say",
                &format!("{found}\nexpect.contains = ['one', 'two', 'three', 'four', 'was left out']"),
                &[],
            ),
            (
                "say",
                &format!("{found}\nexpect.contains = ['one', 'five']"),
                &["contains: the result lacks \"five\"\n+ one"],
            ),
        ],
    );
}

#[test]
fn structured_is_compared_as_json() {
    let with = |expected| {
        format!("input.structured = '{{\"a\": 2.0, \"b\": [null]}}'\nexpect.structured = {expected}")
    };
    check(
        "raw",
        &[
            ("say", &with(r#"'{"b": [null], "a": 2}'"#), &[]),
            (
                "say",
                &with(r#"'{"b": [null], "a": 2.5}'"#),
                &["structured: differs", "-   \"a\": 2.5,\n+   \"a\": 2,"],
            ),
            ("say", &with("{ a = 2 }"), &["+   \"b\": ["]),
            ("say", "expect.structured = {}", &["there is none"]),
        ],
    );
}

#[test]
fn content_is_the_kinds_in_order() {
    let parts =
        "input.content = [{ document = ['text/plain', 'YQ=='] }, { search_result = ['a', 'b', ['c']] }]";
    check(
        "raw",
        &[
            ("say", &format!("{parts}\nexpect.content = ['text', 'search_result']"), &[]),
            (
                "say",
                &format!("{parts}\nexpect.content = ['text', 'image']"),
                &["- text, image\n+ text, search_result"],
            ),
            ("say", "expect.content = []", &["content: differs"]),
        ],
    );
}

#[test]
fn a_case_must_succeed_unless_it_names_the_error() {
    check(
        "raw",
        &[
            ("say", "input.fail = ['failed', 'No.']\nexpect = { error = 'tool_error', text = 'No.' }", &[]),
            (
                "say",
                "input.fail = ['failed', 'No.']\nexpect.text = 'No.'",
                &["expected success, and got tool_error\n+ No."],
            ),
            (
                "say",
                "input.fail = ['denied', 'No.']\nexpect.error = 'tool_error'",
                &["expected tool_error, and got denied"],
            ),
            ("say", "expect.error = 'tool_error'", &["expected tool_error, and got success"]),
        ],
    );
}

#[test]
fn usage_is_all_the_counters() {
    check(
        "raw",
        &[
            ("say", "input.usage = [['a', 1]]\nexpect.usage = { a = 1 }", &[]),
            (
                "say",
                "input.usage = [['a', 1]]\nexpect.usage = { a = 2 }",
                &["usage: differs", "-   \"a\": 2\n+   \"a\": 1"],
            ),
            ("say", "input.usage = [['a', 1]]\nexpect.usage = {}", &["usage: differs"]),
        ],
    );
}

#[test]
fn files_are_compared_after_the_call() {
    let with =
        |files| format!("input = {{ op = 'write', path = 'a', size = 2 }}\nexpect.files = {{ {files} }}");
    check(
        "probe",
        &[
            ("file", &with("'/data/a' = 'xx', '/data/b' = false"), &[]),
            ("file", &with("'/data/a' = 'xy'"), &["files: `/data/a` differs", "- xy\n+ xx"]),
            (
                "file",
                &with("'/data/a' = { base64 = 'eP8=' }"),
                &["- 2 bytes, from offset 1: [ff]\n+ 2 bytes, from offset 1: [78]"],
            ),
            ("file", &with("'/data/b' = ''"), &["`/data/b` does not exist"]),
            ("file", &with("'/data/a' = false"), &["exists, and should not"]),
        ],
    );
}

#[test]
fn kv_is_compared_after_the_call() {
    let with = |kv| format!("input.key = 'n'\nkv.n = '41'\nexpect.kv = {{ {kv} }}");
    check(
        "net",
        &[
            ("count", &with("n = '42', m = false"), &[]),
            ("count", &with("n = '41'"), &["kv: `n` differs", "- 41\n+ 42"]),
            ("count", &with("m = '1'"), &["kv: `m` does not exist"]),
            ("count", &with("n = false"), &["exists, and should not"]),
        ],
    );
}

#[test]
fn refused_is_every_refusal_but_a_probe_for_config() {
    check(
        "net",
        &[
            ("keys", "without = ['kv']\nexpect = { error = 'denied', refused = ['kv'] }", &[]),
            (
                "keys",
                "without = ['kv']\nexpect.error = 'denied'",
                &["refused key-value storage", "add \"kv\""],
            ),
            ("keys", "expect.refused = ['kv']", &["expected a refusal of kv"]),
            ("setting", "input.name = 'proxy'", &[]),
            ("setting", "input.name = 'proxy'\nexpect.refused = ['config']", &[]),
        ],
    );
}

#[test]
fn log_is_searched_at_every_level() {
    check(
        "net",
        &[
            ("say", "input.text = 'hi'\nexpect.log = ['debug hi', 'error: error hi']", &[]),
            ("say", "input.text = 'hi'\nexpect.log = ['bye']", &["log: \"bye\" is not in the log"]),
        ],
    );
}

#[test]
fn fuel_over_the_budget_fails_and_says_by_how_much() {
    let site = folder("echo");
    let used = check_in(&site, &[("echo", "input.text = 'a'", &[])])["cases"][0]["fuel"].as_u64().unwrap();
    let with = |budget| format!("input.text = 'a'\nfuel = {budget}");
    check_in(
        &site,
        &[("echo", &with(used), &[]), ("echo", &with(used - 7), &["fuel: used ", "which is 7 ("])],
    );
}
