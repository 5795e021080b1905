//! A change to a file, a patch or a note happens whole or not at all.

mod concurrent;
mod guards;
mod interrupted;
mod targets;

/// The tables of `files`, `apply_patch` and `memory`, named with `suffix` and each ending in `more`.
fn editors(suffix: &str, more: &str) -> String {
    let dirs = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]";
    format!(
        "[plugins.files{suffix}]\nsource = 'builtin:files'\n{dirs}\n{more}\n\
         [plugins.patch{suffix}]\nsource = 'builtin:apply_patch'\napproval = []\n{dirs}\n{more}\n\
         [plugins.notes{suffix}]\nsource = 'builtin:memory'\nkv = true\n{more}\n"
    )
}
