//! The examples of `docs/tools.md`.

use crate::harness::Site;

const PAGE: &str = include_str!("../../../docs/tools.md");

fn block<'a>(section: &'a str, language: &str) -> Option<&'a str> {
    section.split_once(&format!("```{language}\n"))?.1.split("```").next()
}

#[test]
fn each_built_in_has_an_example_that_works() {
    // The bridges have their own pages, and no tools without a server.
    let names = toolcell_builtins::ALL.iter().map(|builtin| builtin.name);
    for name in names.filter(|name| !matches!(*name, "mcp" | "openapi")) {
        let section = PAGE.split("\n## ").find(|section| section.starts_with(&format!("{name}\n"))).unwrap();
        let config = block(section, "toml").unwrap();
        let keys = ["EXA_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"];
        let site = keys.iter().fold(Site::new(config), |site, key| site.env(key, "a-test-key"));
        site.run(&["check"]).expect(0);

        // A test may not reach an outside service, so these run without the grant, up to its refusal.
        let is_outward =
            |line: &&str| ["http ", "secrets ", "models "].iter().any(|key| line.starts_with(key));
        let (outward, kept): (Vec<_>, Vec<_>) = config.lines().partition(is_outward);
        site.write("toolcell.toml", kept.join("\n"));
        for line in block(section, "sh").unwrap().lines() {
            let (tool, input) = line.strip_prefix("toolcell call ").unwrap().split_once(' ').unwrap();
            let printed = site.run(&["call", tool, input.trim_matches('\''), "--json"]).stdout;
            let result: serde_json::Value = serde_json::from_str(&printed).unwrap();
            assert_eq!(result["error"]["code"].as_str(), outward.first().map(|_| "denied"), "{printed}");
        }
    }
}
