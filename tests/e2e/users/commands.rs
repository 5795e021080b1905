//! `toolcell call` with `--caller`, `--user` and `--parameters`.

use serde_json::{Value, json};

use super::door::{Door, Who, stage};
use super::{NO_WAITING, READ_AND_SEND};
use crate::doors::support::{ECHO, assert_has};
use crate::harness::Site;
use crate::network::origin::Origin;
use crate::operating::records;

const DATETIME: &str = "[plugins.datetime]\nsource = 'builtin:datetime'\n";

#[test]
fn call_acts_as_a_caller_with_its_tools_only() {
    let site = Site::new(&format!("{ECHO}{DATETIME}[callers.one]\nkey = 'one'\ntools = ['datetime']\n"));
    site.run(&["call", "datetime", "--caller", "one", "--user", "user-1"]).expect(0);
    for (arguments, cause) in [
        (&["call", "echo", "--caller", "one"][..], "no tool named `echo`"),
        (&["call", "echo", "--caller", "one", "--parameters", "{}"], "no tool named `echo`"),
        (&["call", "echo", "--caller", "two"], "no caller `two`; it has one"),
        (&["call", "echo", "--user", ""], "1 to 1,024 bytes"),
        (&["mcp", "--user", &"u".repeat(1025)], "1 to 1,024 bytes"),
        (&["audit", "--user", ""], "1 to 1,024 bytes"),
        (&["audit", "--conversation", ""], "1 to 256 bytes"),
    ] {
        assert_has(&site.run(arguments).expect(2).stderr, cause);
    }
    let brief = |record: &Value| json!([record["caller"], record["user"], record["outcome"]]);
    assert_eq!(
        records(&site, &[]).iter().map(brief).collect::<Value>(),
        json!([["one", "user-1", "ok"], ["one", null, "denied"], ["one", null, "denied"]])
    );
}

#[test]
fn call_gives_a_tool_parameters_that_fit_its_schema() {
    let site = Site::new(&format!("{ECHO}{DATETIME}[tool_search]\n"));
    let printed =
        site.run(&["call", "datetime", "--parameters", r#"{"timezones": ["Asia/Tokyo"]}"#]).expect(0);
    assert_has(&printed.stdout, "+09:00");
    let refused = [
        ("datetime", r#"{"timezone": "UTC"}"#, "do not fit `datetime`"),
        ("datetime", r#"{"timezones": "[\"UTC\"]"}"#, "timezones"),
        ("echo", r#"{"a": 1}"#, "takes no `parameters`"),
        ("toolcell_call", r#"{"a": 1}"#, "takes no `parameters`"),
    ];
    let unread =
        [("datetime", "[]", "not a JSON object"), ("datetime", r#"{"a": 1, "a": 2}"#, "cannot be read")];
    for (tool, parameters, cause) in refused.into_iter().chain(unread) {
        assert_has(&site.run(&["call", tool, "--parameters", parameters]).expect(2).stderr, cause);
    }
    assert_eq!(records(&site, &["--outcome", "invalid_input"]).len(), refused.len());
}

#[test]
fn each_call_command_is_a_conversation_whose_marks_are_stored_before_it_exits() {
    let stage = stage(&format!("{NO_WAITING}{READ_AND_SEND}"));
    let (site, sink) = (&stage.site, Origin::plain(|_, peer| peer.reply(200, "", "taken")));
    site.write("data/secret", "the plans");
    let call =
        |tool, input: &Value| site.run(&["call", tool, &input.to_string(), "--caller", "one"]).expect(0);
    let send = json!({"url": sink.url});
    call("files_view", &json!({"path": "/data/secret"}));
    call("net_fetch", &send);
    let recorded = records(site, &[]);
    assert_eq!(recorded[0]["marks"], json!(["untrusted", "private"]));
    assert_ne!(recorded[0]["conversation"], recorded[1]["conversation"]);

    let marked = Who::NOBODY.within(recorded[0]["conversation"].as_str().unwrap());
    Door::Tool.call(site, &site.serve(), marked, "net_fetch", &send).has("approval_required");
    assert_eq!(sink.requests().len(), 1);
}
