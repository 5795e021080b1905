//! Gives each function the shortest name that no other has.

use std::collections::HashMap;

use super::exports::Export;

/// Replaces `-` with `_`. WIT names hold no `_`, so different names stay different.
pub(super) fn json_name(wit: &str) -> String {
    wit.replace('-', "_")
}

/// The tool name of `export`, without its interface as a prefix.
pub(super) fn bare(export: &Export) -> String {
    let (kind, name) = export.name.split_once(']').unwrap_or(("", &export.name));
    let name = name.replace(['-', '.'], "_");
    if kind == "[constructor" { name + "_new" } else { name }
}

/// A unique name for each of `exports`, or None where even its longest name collides with another's.
pub(super) fn distinct(exports: &[&Export]) -> Vec<Option<String>> {
    let mut choices: Vec<_> = exports.iter().map(|export| longest_first(export)).collect();
    loop {
        let mut claims = HashMap::<String, usize>::new();
        for name in choices.iter().filter_map(|names| names.last()) {
            *claims.entry(name.clone()).or_default() += 1;
        }
        let is_contested = |name: &String| claims[name] > 1;
        let mut is_settled = true;
        for names in choices.iter_mut().filter(|names| names.len() > 1) {
            is_settled &= names.pop_if(|name| is_contested(name)).is_none();
        }
        if is_settled {
            return choices.into_iter().map(|mut names| names.pop().filter(|n| !is_contested(n))).collect();
        }
    }
}

/// The names that `export` could have: from `acme_shop_cart_1_0_0_add`, through `shop_cart_add`, to `add`.
fn longest_first(export: &Export) -> Vec<String> {
    let function = bare(export);
    let Some(interface) = &export.interface else { return vec![function] };
    let path = interface.split('@').next().unwrap_or_default();
    let parts: Vec<_> = path.split([':', '/']).collect();
    let prefixes = (0..parts.len()).map(|skip| parts[skip..].join("_"));
    let prefixes = export.version().map(|_| interface.to_string()).into_iter().chain(prefixes);
    let joined = |prefix: String| prefix.replace(|c: char| !c.is_ascii_alphanumeric(), "_") + "_" + &function;
    prefixes.map(joined).chain([function.clone()]).collect()
}
