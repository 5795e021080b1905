//! `toolcell chat`.

use serde_json::json;

use super::client::assert_has;
use super::vendor::{KEY, Vendor};
use super::{Stage, call};
use crate::harness::{Finished, Site};
use crate::network::origin::Origin;
use crate::operating::{records, waiting};

#[test]
fn a_conversation_shows_each_call_remembers_it_and_outlives_an_error() {
    let stage = Stage::new("");
    for format in ["anthropic", "openai-chat", "openai-responses"] {
        let plans = [
            json!([{"think": true, "text": "Look\u{1b}[2J.", "calls": [call("echo", format), ["echo", {}]]}]),
            json!([{"fail": [500], "text": format}]),
            json!([{"recite": true}]),
        ];
        stage.site.write("input", plans.map(|plan| format!("{plan}\r\n\r\n")).concat());
        let input = std::fs::File::open(stage.site.path("input")).unwrap();
        let arguments = ["chat", "--model", "m", "--format", format, "--system", "Be brief."];
        let output = stage.site.command().args(arguments).stdin(input).output().unwrap();
        let [said, noted] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_has(&said, &["Look", "[2J.\n", "Done.\nResults: ", &format!("\n{format}\n")]);
        assert_has(
            &noted,
            &[
                &format!("→ echo {{\"text\":\"{format}\"}}\n    ok\n    call_"),
                " fuel, ",
                "invalid_input: ",
                "error: Overloaded",
            ],
        );
        assert_eq!((output.status.code(), said.contains('\u{1b}')), (Some(1), false));
        assert_has(&stage.vendor.take_bodies()[0].to_string(), &["Be brief."]);
    }
}

#[test]
fn a_key_is_all_that_it_needs() {
    let vendor = Vendor::start();
    let plan = json!([{"calls": [["datetime", {}]]}, {"recite": true}]).to_string();
    for (name, model) in [("ANTHROPIC", "claude-sonnet"), ("OPENAI", "gpt-6")] {
        let site = Site::cold("").env(&format!("{name}_BASE_URL"), &vendor.origin.url);
        std::fs::remove_file(site.path("toolcell.toml")).unwrap();
        assert_has(&site.run(&["chat"]).expect(2).stderr, &["set ANTHROPIC_API_KEY or OPENAI_API_KEY"]);
        assert_has(
            &site.env(&format!("{name}_API_KEY"), KEY).run(&["chat", &plan]).expect(0).stdout,
            &["+00:00"],
        );
        assert_eq!(vendor.take_bodies()[0]["model"], model);
    }
}

#[test]
fn a_chat_is_one_conversation_of_its_user_and_says_how_to_release_what_is_held() {
    let site = Origin::plain(|_, peer| peer.reply(200, "content-type: text/plain\r\n", "A page."));
    let stage = Stage::new(
        "retries = 0\n[approvals]\ntimeout = '1ms'\n[plugins.web_fetch]\nsource = 'builtin:web_fetch'\n\
         http = [{ origin = 'http://127.0.0.1:*', public = true }]",
    );
    // The first message fails and leaves the history. The second is escaped, so that the user has not written its link.
    let fetch = json!([{"calls": [["web_fetch", {"url": site.at("/page")}]]}]).to_string();
    let fetch = fetch.replace("http://127", r"\u0068ttp:\/\/\u003127");
    stage.site.write(
        "input",
        format!("{}\n{fetch}\n", json!([{"calls": [call("net_count", "a")]}, {"fail": [500]}])),
    );
    let input = std::fs::File::open(stage.site.path("input")).unwrap();
    let noted =
        Finished::of(stage.site.command().args(["chat", "--model", "m", "--user", "user-1"]).stdin(input))
            .stderr;

    let (audit, approval) = (records(&stage.site, &["--user", "user-1"]), waiting(&stage.site, 1).remove(0));
    assert_eq!(
        (audit.len(), &audit[0]["conversation"], site.connections()),
        (2, &audit[1]["conversation"], 0)
    );
    assert_has(
        &noted,
        &[
            &format!("conversation: {}.", audit[0]["conversation"].as_str().unwrap()),
            "/page (undecided): ",
            &format!("to approve it: toolcell approvals approve {}", approval["id"].as_str().unwrap()),
            "to allow it, in [plugins.web_fetch]: http = ",
        ],
    );
    assert!(!noted.contains("    refused GET"), "{noted}");
}
