//! The reference page stays true.

use crate::support::*;

const PAGE: &str = include_str!("../../../../../docs/configuration.md");
const CREDENTIALS: &str = include_str!("../../../../../docs/credentials.md");

#[test]
fn every_example_parses() {
    let site = Site::with_dirs(&["data", "out"]);
    let pages = [
        PAGE,
        include_str!("../../../../../docs/flow.md"),
        include_str!("../../../../../docs/users.md"),
        include_str!("../../../../../docs/scheduling.md"),
        include_str!("../../../../../docs/budgets.md"),
        CREDENTIALS,
    ];
    std::fs::create_dir(site.root.join("secrets")).unwrap();
    for name in ["token", "client-secret", "refresh-token"] {
        std::fs::write(site.root.join("secrets").join(name), TOKEN).unwrap();
    }
    let starts = pages.into_iter().flat_map(|page| page.split("```toml\n").skip(1));
    let blocks: Vec<_> = starts.map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        assert_eq!(site.parse(block).err(), None, "{block}");
    }
}

#[test]
fn every_key_has_a_row() {
    let top = [
        "? = 1",
        "admin.? = 1",
        "compile.? = 1",
        "callers.c.? = 1",
        "upstreams.u.? = 1",
        "gateway.? = 1",
        "tool_search.? = 1",
        "audit.? = 1",
        "approvals.? = 1",
        "flow.? = 1",
        "proxy.? = 1",
        "upstreams.u.oauth.? = 1",
    ]
    .map(str::to_owned);
    let inner = [
        "? = 1",
        "limits.? = 1",
        "kv.? = 1",
        "models = [{ ? = 1 }]",
        "dirs = [{ ? = 1 }]",
        "http = [{ ? = 1 }]",
        "secrets = [{ ? = 1 }]",
        "http = ['*']\nsecrets = [{ origin = 'https://a.test', oauth = { login = true, ? = 1 } }]",
    ];
    for text in top.into_iter().chain(inner.map(with_plugin)) {
        let error = parse(&text.replace('?', "unknown")).unwrap_err();
        for key in error.split_once("valid here: ").unwrap().1.trim_end_matches(')').split(", ") {
            assert!([PAGE, CREDENTIALS].concat().contains(&format!("\n| `{key}` |")), "no row for {key}");
        }
    }
}
