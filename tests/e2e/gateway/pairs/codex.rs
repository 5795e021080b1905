//! The real Codex CLI, which speaks only Responses, edits a file through a model of each API.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::gateway::client::names;
use crate::gateway::{Api, Stage, assert_has, call};
use crate::harness::{Finished, interpreter};

const PATCH: &str = "*** Begin Patch\n*** Update File: a.txt\n@@\n-old\n+new \"é\"\n*** End Patch\n";

/// Codex compacts its history near the end of a window of 272,000 tokens. Four rounds of this size would pass that.
const ROUND: u64 = 100_000;

/// How Codex's request for a summary starts.
const COMPACTION: &str = "CONTEXT CHECKPOINT COMPACTION";

/// All that would make Codex reach another host is off.
const CONFIG: &str = "
model_provider = 'toolcell'
sandbox_mode = 'workspace-write'
approval_policy = 'never'
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = 'none'

[features]
apps = false
daemon_auto_start = false
daemon_updates = false
plugins = false
remote_plugin = false
shell_snapshot = false
unbounded_connection_retries = false

[model_providers.toolcell]
name = 'toolcell'
env_key = 'TOOLCELL_KEY'
request_max_retries = 0
stream_max_retries = 0
";

/// Has Codex take `upstream`'s model for `model`, which picks its tools. The model calls the host's tools for three
/// rounds, and then `edit` too. Gives the requests that the model got.
fn edit_a_file(upstream: Api, model: &str, edit: Value, tokens: u64, caller: &str) -> Vec<Value> {
    let stage =
        Stage::one_api_each("", &format!("[callers.codex]\nkey = 'made-up'\ntools = ['*']\n{caller}"));
    let table = format!("[upstreams.{}]\n", upstream.only_model());
    let aliased = format!("{table}aliases = {{ '{model}' = '{}' }}\n", upstream.only_model());
    stage.site.write("toolcell.toml", stage.site.read("toolcell.toml").replace(&table, &aliased));
    let server = stage.site.serve();
    let url = format!("http://{}/v1", server.address);
    stage.site.write("codex/config.toml", format!("model = '{model}'{CONFIG}base_url = '{url}'"));
    stage.site.write("data/a.txt", "old\n");

    let hidden =
        |text| json!({"think": true, "text": "Looking.", "tokens": tokens, "calls": [call("echo", text)]});
    let mixed = json!({"think": true, "tokens": tokens, "calls": [call("echo", "waited"), edit]});
    let mut plan = json!([hidden("one"), hidden("two"), hidden("three"), mixed, {"recite": true}]);
    // After each compaction the plan would start again, so its second start ends the run.
    plan[0]["fail"] = json!([null, 400]);
    let mut codex = interpreter("typescript");
    codex.args([
        "node_modules/@openai/codex/bin/codex.js",
        "exec",
        "--strict-config",
        "--skip-git-repo-check",
    ]);
    codex
        .arg("--cd")
        .arg(stage.site.path("data"))
        .arg("--output-last-message")
        .arg(stage.site.path("answer"));
    codex.envs([("HOME", stage.site.path("codex")), ("CODEX_HOME", stage.site.path("codex"))]);
    let finished =
        Finished::of(codex.arg(plan.to_string()).env("TOOLCELL_KEY", "made-up").stdin(Stdio::null()));
    assert_eq!(stage.site.read("data/a.txt"), "new \"é\"\n", "{}", finished.stderr);

    let bodies = stage.vendor.take_bodies();
    if !has_compacted(&bodies) {
        finished.expect(0);
        assert_has(&stage.site.read("answer"), &["\none\n", "\ntwo\n", "\nthree\n", "\nwaited\n"]);
    }
    bodies
}

fn has_compacted(bodies: &[Value]) -> bool {
    bodies.iter().any(|body| body.to_string().contains(COMPACTION))
}

fn apply_patch() -> Value {
    json!(["apply_patch", {"input": PATCH}])
}

#[track_caller]
fn assert_one_unbroken_conversation(bodies: &[Value], tool: &str) {
    assert_eq!((bodies.len(), has_compacted(bodies)), (5, false));
    assert!(names(&bodies[0]["tools"]).contains(&tool), "{:?}", names(&bodies[0]["tools"]));
    assert_eq!(bodies[4].to_string().matches("Hmm").count(), 4, "the model did not get its reasoning back");
}

#[test]
fn codex_patches_a_file_through_a_model_of_each_api_without_compacting() {
    for upstream in Api::ALL {
        let bodies = edit_a_file(upstream, "gpt-5.5", apply_patch(), ROUND, "");
        assert_one_unbroken_conversation(&bodies, "apply_patch");
        assert_has(&bodies[4].to_string(), &["Success. Updated the following files"]);
    }
}

#[test]
fn codex_takes_back_the_calls_that_it_is_shown() {
    let bodies = edit_a_file(Api::Anthropic, "gpt-5.5", apply_patch(), ROUND, "show = 'calls'");
    assert_one_unbroken_conversation(&bodies, "apply_patch");
}

/// For its newer models, Codex lists its tools in an input item, inside namespaces, and patches from a program.
#[test]
fn codex_patches_a_file_from_a_program() {
    let program = json!(["functions__exec", {"input": format!("await tools.apply_patch({})", json!(PATCH))}]);
    for upstream in [Api::Anthropic, Api::Chat] {
        let bodies = edit_a_file(upstream, "gpt-6-sol", program.clone(), ROUND, "");
        assert_one_unbroken_conversation(&bodies, "functions__exec");
    }
}

/// Without this, the tests above could pass because they do not notice a compaction.
#[test]
fn codex_compacts_when_one_round_is_as_large_as_the_four_were_together() {
    assert!(has_compacted(&edit_a_file(Api::Chat, "gpt-5.5", apply_patch(), 4 * ROUND, "")));
}
