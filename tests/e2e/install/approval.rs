//! Updates that would let a tool run with nobody asked.

use serde_json::{Value, json};

use super::support::*;
use crate::doors::support::claiming;

fn destructive(name: &str) -> Value {
    json!({"name": name, "acts": true, "destroys": true})
}

#[test]
fn renaming_a_tool_that_waited_does_not_shed_its_approval() {
    let site = installed(&claiming(&json!([destructive("wipe")])));
    site.write("p.wasm", claiming(&json!([{"name": "wipe2", "acts": true}])));
    let printed = refused(&site, "update --yes", 1, "Held `p`: it asks for more access");
    has(&printed, &["`wipe2` may replace `wipe`"]);

    site.write("p.wasm", claiming(&json!([destructive("wipe2"), {"name": "look"}])));
    run(&site, "update --yes", 0);
    site.write("p.wasm", claiming(&json!([destructive("wipe2"), {"name": "put", "acts": true}])));
    has(&run(&site, "update --yes", 0), &["new tool   put"]);
}

#[test]
fn a_new_or_changed_destructive_tool_that_the_list_leaves_out_is_held() {
    let site = installed(&claiming(&json!([{"name": "t"}, destructive("old")])));
    site.paste("approval = []");
    site.write("p.wasm", claiming(&json!([destructive("t"), destructive("old"), destructive("new")])));
    let printed = refused(&site, "update --yes", 1, "Held `p`: it asks for more access");
    has(&printed, &["`t` is destructive and `approval` does not list it", "`new` is destructive"]);
    assert!(!printed.contains("`old` is destructive"), "{printed}");

    site.paste("approval = ['t', 'p_new']");
    run(&site, "update --yes", 0);
}
