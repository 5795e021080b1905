//! The `search` tool.

mod matcher;
mod scan;

use std::fs::File;
use std::path::{Path, PathBuf};

use toolcell_sdk::{Error, Result, tool};

use self::matcher::Matcher;
use self::scan::{ScanError, Scanner};
use crate::budget::{Budget, Stop};
use crate::failure::{At, require_regular};
use crate::gaps::{Gap, Gaps};
use crate::listing::Kind;
use crate::page::{Page, counted};
use crate::paths::{self, shown};
use crate::selection::Selection;
use crate::walk::Walker;

const FUEL_PER_FILE: u64 = 15_000;

/// Finds the lines that match a regular expression, in one file or a whole tree. Each file's path is
/// followed by its matches as `number:line`, and context as `number-line`. Use it to find where
/// something is defined or used. To find files by name, use the glob tool instead. It skips binary
/// files, and unless `path` names them, symlinks, `.git`, `node_modules` and `target`. The result says
/// what it skipped.
#[tool(read_only, idempotent, example = r#"{"pattern": "fn \\w+_test", "glob": "*.rs", "context": 2}"#)]
pub(crate) fn search(
    /// A regular expression in ripgrep's syntax, matched against one line at a time. Put `\` before
    /// a literal `(`, `[`, `{` or `.`. There is no look-around, back-reference or `\p{…}`.
    #[schemars(length(min = 1))]
    pattern: String,
    /// The file or directory to search. Default: every granted directory.
    path: Option<String>,
    /// Searches only the files in the directory that match, such as `*.rs` or `src/**/*.{js,ts}`.
    glob: Option<String>,
    /// Whether upper and lower case match each other. Default: false.
    ignore_case: Option<bool>,
    /// How many lines to show before and after each match. Default: 0.
    #[schemars(range(max = 20))]
    context: Option<u32>,
) -> Result<String> {
    let matcher = Matcher::new(&pattern, ignore_case.unwrap_or(false))?;
    let mut scanner = Scanner::new(matcher, context.unwrap_or(0) as usize);
    if let Some(path) = &path {
        let path = paths::for_reading(path)?;
        let metadata = path.metadata().at(&path)?;
        if !metadata.is_dir() {
            require_regular(&metadata, &path)?;
            return search_file(scanner, &path);
        }
    }
    let selection = Selection::new(path.as_deref(), glob.as_deref())?;
    let mut walker = Walker::new(Budget::new());
    let progress = search_tree(&mut scanner, &selection, &mut walker);
    let mut page = progress.report(scanner, glob.as_deref().filter(|glob| !glob.is_empty()));
    walker.gaps.note(&mut page);
    Ok(page.finish())
}

fn search_file(mut scanner: Scanner, path: &Path) -> Result<String> {
    let mut gaps = Gaps::default();
    let stop = match scanner.scan(&mut File::open(path).at(path)?, path, &mut Budget::new(), &mut gaps) {
        Ok(()) => None,
        Err(ScanError::Stopped(stop)) => Some(stop),
        Err(ScanError::Io(error)) => return Err(error).at(path),
        Err(ScanError::NotText) => {
            return Err(Error::new(format!(
                "{} is binary, or in an encoding that cannot be read. Ask for it as UTF-8 text.",
                shown(path)
            )));
        }
    };
    let mut page = Progress { files: 1, last: path.to_owned(), stop }.report(scanner, None);
    gaps.note(&mut page);
    Ok(page.finish())
}

fn search_tree(scanner: &mut Scanner, selection: &Selection, walker: &mut Walker) -> Progress {
    let (mut files, mut last) = (0, PathBuf::new());
    let outcome = selection.each(walker, &mut |walker, entry| {
        last.clone_from(&entry.path);
        let Walker { budget, gaps, .. } = walker;
        if entry.kind != Kind::File {
            // The selection has recorded the directories that it does not enter.
            if entry.kind != Kind::Directory && !entry.path.is_dir() {
                gaps.record(
                    if entry.kind == Kind::Symlink { Gap::Symlink } else { Gap::NotText },
                    &entry.path,
                );
            }
            return Ok(());
        }
        budget.spend(1, FUEL_PER_FILE)?;
        let file = File::open(&entry.path).map_err(ScanError::Io);
        match file.and_then(|mut file| scanner.scan(&mut file, &entry.path, budget, gaps)) {
            Ok(()) => files += 1,
            Err(ScanError::NotText) => gaps.record(Gap::NotText, &entry.path),
            Err(ScanError::Io(_)) => gaps.record(Gap::Unreadable, &entry.path),
            Err(ScanError::Stopped(stop)) => return Err(stop),
        }
        Ok(())
    });
    Progress { files, last, stop: outcome.err() }
}

/// How far a search got.
struct Progress {
    files: usize,
    last: PathBuf,
    stop: Option<Stop>,
}

impl Progress {
    fn report(self, scanner: Scanner, glob: Option<&str>) -> Page {
        let any_cut = scanner.any_cut();
        let mut page = scanner.into_page();
        match self.stop {
            Some(stop) => page.note(&format!(
                "Stopped early: {}. Nothing after {} was searched, and it may be incomplete. Narrow \
                 `pattern`, `path` or `glob` to get the rest.",
                stop.reason(),
                shown(&self.last)
            )),
            None if self.files == 0 => page.note(&match glob {
                Some(glob) => format!(
                    "Nothing was searched: no text file matches the glob `{glob}`. Leave `glob` out to search all."
                ),
                None => "There is no text file to search. Check `path`.".into(),
            }),
            None if page.is_empty() => page.note(&format!(
                "No match in {}. Try a shorter pattern, or `ignore_case`.",
                counted(self.files, "file")
            )),
            None => {}
        }
        if any_cut {
            page.note("Long lines were cut. View one alone to read all of it.");
        }
        page
    }
}
