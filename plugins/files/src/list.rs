//! The `list` tool.

use std::path::{Path, PathBuf};

use toolcell_sdk::{Error, Result, escapes, tool};

use crate::budget::{Budget, Stop};
use crate::failure::At;
use crate::page::{Page, counted};
use crate::paths::{self, shown};
use crate::walk::{Hidden, Walker};

const DEFAULT_DEPTH: usize = 2;

/// Lists what a directory holds, in name order, with `/` after directories. Call it with no `path`
/// first, to learn which directories you may use and which are writable. To find a name in a large
/// tree, use the glob tool instead. It does not follow symlinks, and does not enter `.git`,
/// `node_modules` or `target` unless `path` names them.
#[tool(read_only, idempotent, example = r#"{"path": "src", "depth": 1}"#)]
pub(crate) fn list(
    /// The directory: absolute, or relative to a granted directory. Default: every granted directory.
    path: Option<String>,
    /// How many levels to show. Default: 2.
    #[schemars(range(min = 1, max = 10))]
    depth: Option<u32>,
) -> Result<String> {
    let depth = depth.map_or(DEFAULT_DEPTH, |depth| depth as usize);
    let Some(path) = path.filter(|path| !path.is_empty()) else {
        let grants = paths::grants()?;
        let roots: Vec<_> = grants.iter().map(|grant| (paths::label(grant), grant.path.clone())).collect();
        // The grants are also named at the top, so that a listing that is cut short cannot hide one.
        let summary = if grants.len() > 1 { paths::describe(&grants) + "\n" } else { String::new() };
        return Ok(summary + &listing(&roots, depth, Hidden::Shown));
    };
    let path = paths::for_reading(&path)?;
    if !path.metadata().at(&path)?.is_dir() {
        let message = format!("{} is not a directory. Read it with the view tool.", shown(&path));
        return Err(Error::invalid_input(message));
    }
    Ok(listing(&[(shown(&path), path)], depth, Hidden::Shown))
}

/// What viewing a directory gives. Anthropic's text editor leaves hidden entries out.
pub(crate) fn overview(dir: &Path) -> String {
    listing(&[(shown(dir), dir.to_owned())], DEFAULT_DEPTH, Hidden::LeftOut)
}

/// Lists the roots, with fewer levels if need be: cutting a full-depth listing would hide the later top-level
/// entries.
fn listing(roots: &[(String, PathBuf)], wanted_depth: usize, hidden: Hidden) -> String {
    let mut budget = Budget::new();
    let mut depth = wanted_depth;
    loop {
        let mut walker = Walker::new(budget);
        walker.hidden = hidden;
        let mut page = Page::for_findings();
        let outcome = roots.iter().try_for_each(|(heading, root)| {
            page.push(&format!("{heading}:"))?;
            list_root(root, depth, &mut walker, &mut page)
        });
        match outcome {
            Err(Stop::PageFull) if depth > 1 => {
                (budget, depth) = (walker.budget, depth - 1);
                continue;
            }
            Err(stop) => page.note(&format!(
                "Stopped early: {}. Use the glob tool with a pattern to get the rest.",
                stop.reason()
            )),
            Ok(()) if depth < wanted_depth => page.note(&format!(
                "Only {} would fit. List a subdirectory to see deeper.",
                counted(depth, "level")
            )),
            Ok(()) => {}
        }
        if walker.any_left_out {
            page.note("Names that start with `.` are left out. The list tool shows them.");
        }
        walker.gaps.note(&mut page);
        return page.finish();
    }
}

fn list_root(root: &Path, depth: usize, walker: &mut Walker, page: &mut Page) -> Result<(), Stop> {
    let mut empty = true;
    walker.walk(root, depth, &mut |_, entry| {
        empty = false;
        page.push(&format!("  {}{}", escapes::show(&entry.relative), entry.suffix()))
    })?;
    if empty { page.push("  (no entries)") } else { Ok(()) }
}
