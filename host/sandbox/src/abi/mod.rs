//! How a component's exports are called: by the `toolcell:plugin` contract, or as plain WIT functions.

pub(crate) mod native;
pub(crate) mod plain;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;
