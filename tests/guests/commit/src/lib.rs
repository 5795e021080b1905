//! A plugin that commits files, and checks nothing itself.

use toolcell_sdk::fs::{Changes, Expected};
use toolcell_sdk::{Need, Result, plugin, tool};

plugin! { name: "commit", tools: [commit, in_place], needs: [Need::write_dirs("To commit files")] }

/// Writes a file of each size at each path, in one commit.
#[tool]
fn commit(files: Vec<(String, usize)>, held_open: Vec<String>) -> Result<()> {
    let _open = held_open.iter().map(std::fs::File::open).collect::<Result<Vec<_>, _>>()?;
    let add = |changes: Changes, (path, size)| changes.write(path, vec![b'x'; size], Expected::Anything);
    Ok(files.into_iter().fold(Changes::new(), add).commit()?)
}

/// Writes a file through WASI.
#[tool]
fn in_place(path: String) -> Result<()> {
    Ok(std::fs::write(path, "{}")?)
}
