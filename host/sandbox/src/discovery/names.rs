//! Makes names that every model API takes from those that a plugin found.

use std::collections::HashSet;

use toolcell_policy::Digest;

const MAX_EXPOSED_BYTES: usize = 64;
const HASH_DIGITS: usize = 6;

/// A name for each of `found`, or None for one that repeats an earlier name. `own` are those of the manifest.
///
/// A name that must be cut, or told from another, ends in a hash of itself. So it stays when other tools come and go.
pub(super) fn choose<'a>(
    plugin: &str,
    own: impl Iterator<Item = &'a str>,
    found: &[&str],
) -> Vec<Option<String>> {
    let room = MAX_EXPOSED_BYTES.saturating_sub(plugin.len() + 1);
    let mut taken: HashSet<_> = own.map(|name| name.replace('-', "_")).collect();
    let mut names = vec![None; found.len()];
    // Names that need no change choose first, so that `a.b` cannot take the name of `a_b`.
    let mut order = Vec::from_iter(0..found.len());
    order.sort_by_cached_key(|at| plain(found[*at]) != found[*at]);
    let mut seen = HashSet::new();
    for at in order.into_iter().filter(|at| seen.insert(found[*at])) {
        let name = plain(found[at]);
        let hashed = || {
            let start = &name[..name.len().min(room.saturating_sub(HASH_DIGITS + 1))];
            let start = if start.is_empty() { "tool" } else { start.trim_end_matches('_') };
            format!("{start}_{:.HASH_DIGITS$}", Digest::of(found[at].as_bytes()).hex())
        };
        let is_fit = (1..=room).contains(&name.len()) && !taken.contains(&name);
        names[at] =
            Some(if is_fit { name.clone() } else { hashed() }).filter(|name| taken.insert(name.clone()));
    }
    names
}

fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

#[test]
fn every_name_becomes_a_valid_one_of_its_own() {
    let long = "a".repeat(80);
    let found = ["a.b", "a_b", "repos/get-content", "天気", "own", &long, &(long.clone() + "b"), "a_b"];
    let names = choose("github", ["own"].into_iter(), &found);
    let [dotted, plain, path, foreign, own, long, longer, twice] = &names[..] else { panic!("{names:?}") };
    assert_eq!((plain.as_deref(), path.as_deref(), twice), (Some("a_b"), Some("repos_get_content"), &None));
    for (name, start) in [(dotted, "a_b_"), (foreign, "tool_"), (own, "own_"), (long, "aaa"), (longer, "aaa")]
    {
        let name = name.as_deref().unwrap();
        assert!(name.starts_with(start) && "github_".len() + name.len() <= 64, "{name}");
    }
    assert_ne!(long, longer);
    assert_eq!(&choose("github", [].into_iter(), &[found[5]])[0], long);
}
