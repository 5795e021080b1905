//! The official conformance suite's client scenarios. Only those that `docs/mcp-servers.md` explains are left out.

use std::fs;

use serde_json::Value;

use crate::bridges::servers::site;
use crate::harness::{Site, interpreter, succeed};

const PAGE: &str = include_str!("../../../../docs/mcp-servers.md");
const SUITE: &str = "node_modules/.bin/conformance";

/// Each scenario's name, and the versions of the protocol that it is for.
fn scenarios() -> Vec<(String, Vec<String>)> {
    let list = succeed(interpreter("typescript").args([SUITE, "list", "--client"]));
    let scenario = |line: &str| {
        let (name, versions) = line.strip_suffix(']').and_then(|line| line.split_once(" [")).unwrap();
        (name.to_owned(), versions.split(',').map(str::to_owned).collect())
    };
    list.lines().filter_map(|line| line.trim().strip_prefix("- ")).map(scenario).collect()
}

/// The names in the first column of the table after `heading`.
fn listed(heading: &str) -> Vec<&'static str> {
    let section = PAGE.split_once(heading).unwrap().1.split("\n#").next().unwrap();
    let cells = section.lines().filter_map(|row| row.strip_prefix("| ")?.split(" |").next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

fn covers(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

/// Gives each check that failed or warned, as `scenario:check`.
fn run(site: &Site, scenario: &str, version: &str) -> Vec<String> {
    let python = interpreter("python").get_program().to_owned().into_string().unwrap();
    let client = format!("{python} -B ../servers/conformance_client.py {}", env!("CARGO_BIN_EXE_toolcell"));
    let results = site.path(&format!("{}-{version}", scenario.replace('/', "-")));
    let mut suite = interpreter("typescript");
    suite.args([SUITE, "client", "--command", &client, "--scenario", scenario, "--spec-version", version]);
    suite.args(["--timeout", "120000", "-o"]).arg(&results);
    // Hard links need the client's folder on the same file system.
    suite.env("TOOLCELL_COMPILED", site.path(".toolcell/compiled")).env("TMPDIR", site.path("data"));
    let output = suite.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{printed}");

    // A scenario such as `auth/…` has its folder one level further down.
    let first_in =
        |folder: std::path::PathBuf, _| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let folder = scenario.split('/').fold(results, first_in);
    let checks: Vec<Value> = serde_json::from_slice(&fs::read(folder.join("checks.json")).unwrap()).unwrap();
    assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario} checked nothing");
    let failed = checks.iter().filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
    let failed: Vec<_> =
        failed.map(|check| format!("{scenario}:{}", check["id"].as_str().unwrap())).collect();
    assert!(output.status.success() || !failed.is_empty(), "the client failed in {scenario}");
    failed
}

#[test]
fn every_client_scenario_that_applies_passes() {
    let (site, scenarios) = (site(""), scenarios());
    let (passing, excused) = (listed("### Scenarios that pass"), listed("### Scenarios that do not apply"));
    let mut not_passed = Vec::new();
    for (scenario, versions) in &scenarios {
        if passing.contains(&scenario.as_str()) {
            not_passed.extend(versions.iter().flat_map(|version| run(&site, scenario, version)));
        } else {
            not_passed.push(scenario.clone());
        }
    }
    let unexplained: Vec<_> =
        not_passed.iter().filter(|name| !excused.iter().any(|pattern| covers(pattern, name))).collect();
    assert!(unexplained.is_empty(), "{unexplained:#?}");
    for pattern in excused {
        assert!(not_passed.iter().any(|name| covers(pattern, name)), "{pattern} needs no excuse");
    }
    for name in passing {
        assert!(scenarios.iter().any(|(scenario, _)| scenario == name), "the suite has no {name}");
    }
}
