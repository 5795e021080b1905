//! The `glob` tool.

use toolcell_sdk::{Result, tool};

use crate::budget::Budget;
use crate::page::Page;
use crate::paths::shown;
use crate::selection::Selection;
use crate::walk::Walker;

/// Finds files and directories by name, and returns their absolute paths in name order. Use it when
/// you know all or part of a name. To find files by what they contain, use the search tool instead.
/// It does not follow symlinks, and skips `.git`, `node_modules` and `target` unless `path` or the
/// start of the pattern names them.
#[tool(read_only, idempotent, example = r#"{"pattern": "src/**/*.{js,ts}"}"#)]
pub(crate) fn glob(
    /// A case-sensitive glob, with `*`, `?`, `[a-z]`, `{a,b}` and `**` for any number of directories.
    /// Without a `/` it matches names at any depth; with one, paths from `path`.
    #[schemars(length(min = 1))]
    pattern: String,
    /// The directory to look in. Default: every granted directory.
    path: Option<String>,
) -> Result<String> {
    let selection = Selection::new(path.as_deref(), Some(&pattern))?;
    let mut walker = Walker::new(Budget::new());
    let mut page = Page::for_findings();
    let outcome = selection
        .each(&mut walker, &mut |_, entry| page.push(&format!("{}{}", shown(&entry.path), entry.suffix())));
    match outcome {
        Err(stop) => page
            .note(&format!("Stopped early: {}. Narrow `pattern` or `path` to get the rest.", stop.reason())),
        Ok(()) if page.is_empty() => {
            page.note("No path matches. Try a looser pattern such as `*name*`, or the list tool.");
        }
        Ok(()) => {}
    }
    walker.gaps.note(&mut page);
    Ok(page.finish())
}
