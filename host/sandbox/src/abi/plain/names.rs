//! Gives each function the shortest name that no other has.

use std::collections::HashMap;

use super::exports::Export;

/// WIT names hold no `_`, so two of them never become one.
pub(super) fn json_name(wit: &str) -> String {
    wit.replace('-', "_")
}

/// Without its interface's name.
pub(super) fn bare(export: &Export) -> String {
    let (kind, name) = export.name.split_once(']').unwrap_or(("", &export.name));
    let name = name.replace(['-', '.'], "_");
    if kind == "[constructor" { name + "_new" } else { name }
}

/// A name for each of `exports`, or none where even the longest is another's too.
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

/// From `acme_shop_cart_1_0_0_add`, through `shop_cart_add`, to `add`.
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
