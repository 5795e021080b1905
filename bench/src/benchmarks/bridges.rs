//! One OpenAPI operation, called among all of GitHub's and from a document that has only that one.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use axum::routing::get;
use serde_json::{Value, json};

use super::{print_table_head, verdict};
use crate::Result;
use crate::host::Host;
use crate::load::{Job, take_turns, tool_call};
use crate::stand_ins::serve;

const GITHUB: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/clients/typescript/node_modules/@octokit/openapi/generated/api.github.com.json"
);
const PATH: &str = "/repos/{owner}/{repo}/issues/{issue_number}";
const TITLE: &str = "Found a bug";
const ROUNDS: usize = 5;
/// Two hosts that do the same differ by this much.
const TARGET: f64 = 1.05;

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let text = std::fs::read_to_string(GITHUB).map_err(|error| format!("{error}; run `make clients`"))?;
    let mut one: Value = serde_json::from_str(&text)?;
    one["paths"] = json!({PATH: {"get": one["paths"][PATH]["get"]}});
    let (api, _runtime) =
        serve(axum::Router::new().route(PATH, get(async || axum::Json(json!({"title": TITLE})))))?;
    let start = |document: &str| -> Result<_> {
        let directory = tempfile::tempdir()?;
        std::fs::write(directory.path().join("api.json"), document)?;
        std::fs::write(directory.path().join("toolcell.toml"), "")?;
        let mut add = Command::new(toolcell);
        add.args(["add", "openapi:api.json", "--name", "github", "--grant", "all", "--setting"]);
        let began = Instant::now();
        let added = add.arg(format!("server=http://{api}")).current_dir(&directory).output()?;
        let adding = began.elapsed();
        if !added.status.success() {
            return Err(String::from_utf8_lossy(&added.stderr).into());
        }
        let config = std::fs::read_to_string(directory.path().join("toolcell.toml"))?;
        let tools = String::from_utf8_lossy(&added.stdout).matches("\n  tool ").count();
        Ok((Host::toolcell(toolcell, directory.path(), &config)?, tools, adding, directory))
    };
    let hosts = [start(&one.to_string())?, start(&text)?];
    let call = tool_call("github_issues_get", json!({"owner": "a", "repo": "b", "issue_number": 1}));
    let [mut small, mut large] = [0, 1].map(|at| Job::new(&hosts[at].0, vec![call.clone()], TITLE));
    let medians =
        take_turns([&mut small, &mut large], ROUNDS)?.map(|mut it| it.samples.percentile(50) / 1000.0);

    println!("`GET {PATH}` over `/v1/tools`, one connection, {ROUNDS} s each\n");
    print_table_head(&["Tools", "`toolcell add`, with compiling", "Start", "Median call", "Ratio", "Target"]);
    for ((host, tools, adding, _), median) in hosts.iter().zip(medians) {
        let ratio = median / medians[0];
        let judged = if *tools > 1 { verdict("≤ 1.05×", ratio <= TARGET) } else { String::new() };
        println!(
            "| {tools} | {adding:.2?} | {:.0?} | {median:.3} ms | {ratio:.2}× | {judged} |",
            host.startup
        );
    }
    println!();
    Ok(())
}
