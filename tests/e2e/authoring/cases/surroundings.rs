//! What a case sets up around its call.

use super::{check, check_in, folder};

#[test]
fn input_is_a_table_or_json_text_and_passes_the_real_checks() {
    let exact = r#"'{"a":null,"b":18446744073709551615}'"#;
    let table = r#"input = { a = [0x10, 1_0.5, true, 2030-01-01], b = '${HOME}' }
        expect.text = '{"a":[16,10.5,true,"2030-01-01"],"b":"${HOME}"}'"#;
    check("raw", &[("say", &format!("input = {exact}\nexpect.text = {exact}"), &[]), ("say", table, &[])]);
    check(
        "echo",
        &[
            ("echo", "expect = { error = 'invalid_input', contains = '`text`' }", &[]),
            (
                "echo",
                "input = { text = 'a', times = 300_000 }\nexpect.contains = 'cut at its limit of 256KiB'",
                &[],
            ),
        ],
    );
}

#[test]
fn the_clock_is_fixed_and_parameters_arrive_checked() {
    check(
        "datetime",
        &[
            ("datetime", "expect.contains = '2025-01-01T00:00:00'", &[]),
            ("datetime", "now = 2030-06-01T12:00:00+02:00\nexpect.contains = '2030-06-01T10:00:00'", &[]),
            (
                "datetime",
                "parameters.timezones = ['Asia/Tokyo']\nexpect.contains = '2025-01-01T09:00:00+09:00'",
                &[],
            ),
            ("datetime", "parameters.timezones = 1", &["invalid_input", "the `parameters` do not fit"]),
        ],
    );
}

#[test]
fn variables_and_settings_arrive_unless_withheld() {
    check(
        "probe",
        &[
            ("env", "env.UNITS = 'si'\nexpect.text = '[(\"UNITS\", \"si\")] [] None'", &[]),
            ("env", "env.UNITS = 'si'\nwithout = ['env']\nexpect.text = '[] [] None'", &[]),
        ],
    );
    check(
        "net",
        &[
            ("setting", "input.name = 'region'\nconfig.region = 'eu'\nexpect.text = 'eu'", &[]),
            (
                "setting",
                "input.name = 'region'\nconfig.region = 'eu'\nwithout = 'config'\nexpect.text = 'absent'",
                &[],
            ),
        ],
    );
}

#[test]
fn each_case_has_fresh_files_and_storage() {
    let site = folder("probe");
    site.write("tests/given.txt", "from beside");
    let read = |keys| format!("input = {{ op = 'read', path = 'in/a' }}\n{keys}");
    check_in(
        &site,
        &[
            ("file", &read("files.'/work/in/a' = 'text'\nexpect.text = 'text'"), &[]),
            ("file", &read("files.'/work/in/a' = { base64 = 'YQ==' }\nexpect.text = 'a'"), &[]),
            (
                "file",
                &read("files.'/work/in/a' = { file = 'given.txt' }\nexpect.text.file = 'given.txt'"),
                &[],
            ),
            ("file", &read("dirs = ['/work/in']\nexpect.error = 'tool_error'"), &[]),
            ("file", "input = { op = 'list', path = 'in' }\ndirs = ['/work/in']\nexpect.text = '0'", &[]),
            (
                "file",
                &read("without = ['dirs']\nexpect = { error = 'tool_error', text = 'no directory' }"),
                &[],
            ),
        ],
    );
    let first = "input.key = 'n'\nexpect.text = '1'";
    check("net", &[("count", first, &[]), ("count", first, &[])]);
}

#[test]
fn setting_up_what_the_plugin_cannot_see_fails() {
    check(
        "raw",
        &[
            ("say", "files.'/data/a' = ''", &[]),
            ("say", "files.'/database/a' = ''", &["setup: the case sets up the directory /database, which"]),
            ("say", "env.A = ''\nconfig.b = ''", &["the variable A and the setting b"]),
            ("say", "kv.a = ''", &["key-value storage"]),
            ("say", "transcript = []", &["a transcript"]),
        ],
    );
}

#[test]
fn a_plain_component_is_granted_what_the_case_sets_up() {
    let fetch = "input.authority = '127.0.0.1:PORT'";
    check(
        "plain_reach",
        &[
            ("read-file", "input.path = '/in/a'\nfiles.'/in/a' = 'x'\nexpect.text = 'x'", &[]),
            ("write_file", "input = { path = '/out/a', text = 'x' }\nexpect.files.'/out/a' = 'x'", &[]),
            ("variables", "env.A = 'b'\nexpect.structured.result = [['A', 'b']]", &[]),
            ("setting", "input.key = 'a'\nconfig.a = 'b'\nexpect.structured.result = ['b', 'b', 'b']", &[]),
            (
                "fetch",
                &format!(
                    "{fetch}\nhttp = [{{ url = 'http://127.0.0.1:PORT', status = 204 }}]\nexpect.contains = '204'"
                ),
                &[],
            ),
            ("fetch", &format!("{fetch}\nexpect = {{ error = 'denied', refused = 'http' }}"), &[]),
        ],
    );
}
