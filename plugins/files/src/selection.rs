//! Picks the paths that a `path` and a glob name together.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use toolcell_sdk::{Error, Result, escapes};

use crate::budget::Stop;
use crate::failure::{At, explain};
use crate::gaps::Gap;
use crate::listing::Kind;
use crate::paths;
use crate::walk::{Entry, Walker};

const FUEL_PER_PATH_BYTE: u64 = 50;

pub(crate) struct Selection {
    roots: Vec<PathBuf>,
    glob: Option<GlobSet>,
    max_depth: usize,
}

impl Selection {
    pub(crate) fn new(path: Option<&str>, glob: Option<&str>) -> Result<Self> {
        let path = path.filter(|path| !path.is_empty());
        let mut roots = paths::roots(path)?;
        if path.is_some() && !roots[0].metadata().at(&roots[0])?.is_dir() {
            return Err(explain(&std::io::ErrorKind::NotADirectory.into(), &roots[0]));
        }
        let Some(glob) = glob.map(|glob| glob.trim_end_matches('/')).filter(|glob| !glob.is_empty()) else {
            return Ok(Self { roots, glob: None, max_depth: usize::MAX });
        };
        let glob = &*escapes::read_text(glob)?;
        // Starting at the glob's own directory saves the walk, and lets it name a skipped one.
        let (dir, rest) = split_literal_dir(glob);
        if !dir.is_empty() {
            let descend = |root: &PathBuf| paths::for_reading(&paths::shown(&root.join(dir)));
            roots = roots.iter().map(descend).collect::<Result<_>>()?;
            roots.dedup();
            roots.retain(|root| root.try_exists().unwrap_or(true));
        }
        let rest = if glob.contains('/') { rest.to_owned() } else { format!("**/{rest}") };
        let max_depth = if rest.contains("**") { usize::MAX } else { rest.split('/').count() };
        Ok(Self { roots, glob: Some(compile(&rest)?), max_depth })
    }

    pub(crate) fn each(
        &self,
        walker: &mut Walker,
        visit: &mut dyn FnMut(&mut Walker, &Entry) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.roots.iter().try_for_each(|root| {
            walker.walk(root, self.max_depth, &mut |walker, entry| {
                let may_hold_matches = entry.depth < self.max_depth;
                if may_hold_matches && entry.skipped {
                    walker.gaps.record(Gap::SkippedDirectory, &entry.path);
                } else if may_hold_matches && entry.kind == Kind::Symlink && entry.path.is_dir() {
                    walker.gaps.record(Gap::Symlink, &entry.path);
                }
                if let Some(glob) = &self.glob {
                    walker.budget.spend(entry.relative.len(), FUEL_PER_PATH_BYTE)?;
                    if !glob.is_match(Path::new(&entry.relative)) {
                        return Ok(());
                    }
                }
                visit(walker, entry)
            })
        })
    }
}

/// Splits `src/bin/*.rs` into `src/bin/` and `*.rs`.
fn split_literal_dir(glob: &str) -> (&str, &str) {
    let literal = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
    glob.split_at(literal.rfind('/').map_or(0, |slash| slash + 1))
}

fn compile(glob: &str) -> Result<GlobSet> {
    let glob = GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
    glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| {
        Error::invalid_input(format!(
            "The glob is not valid: {}. Write one such as `*.rs` or `src/**/*.{{js,ts}}`.",
            error.kind()
        ))
    })
}
