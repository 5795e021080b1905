//! The directories that the operator granted. Read in them with [`std::fs`].
//!
//! Write with [`write()`] or [`Changes`]: a call that is stopped in the middle of [`std::fs::write`]
//! leaves half a file.

mod changes;
#[cfg(not(target_arch = "wasm32"))]
mod double;
#[cfg(target_arch = "wasm32")]
mod wasi;

use std::path::{Path, PathBuf};

pub use self::changes::{Changes, CommitError, Expected};
#[cfg(not(target_arch = "wasm32"))]
use self::double as host;
#[cfg(target_arch = "wasm32")]
use self::wasi as host;
use crate::Result;

/// Makes or replaces a file, whole or not at all, as [`Changes::write`] does.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(Changes::new().write(path.as_ref(), contents.as_ref(), Expected::Anything).commit()?)
}

/// A directory that the plugin may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrantedDir {
    /// Where the plugin sees it.
    pub path: PathBuf,
    /// Whether the plugin may change what is in it.
    pub writable: bool,
}

#[cfg(not(target_arch = "wasm32"))]
thread_local! {
    pub(crate) static TEST_GRANTS: std::cell::RefCell<Vec<GrantedDir>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// The directories granted to this call.
///
/// Natively, those that [`testing::grant_dirs`](crate::testing::grant_dirs) set for this thread.
pub fn granted_dirs() -> Vec<GrantedDir> {
    #[cfg(target_arch = "wasm32")]
    {
        use wasip2::filesystem::preopens::get_directories;
        use wasip2::filesystem::types::{Descriptor, DescriptorFlags};

        let granted = |(directory, path): (Descriptor, String)| GrantedDir {
            path: path.into(),
            writable: directory
                .get_flags()
                .is_ok_and(|flags| flags.contains(DescriptorFlags::MUTATE_DIRECTORY)),
        };
        get_directories().into_iter().map(granted).collect()
    }
    #[cfg(not(target_arch = "wasm32"))]
    TEST_GRANTS.with_borrow(Vec::clone)
}
