//! toolcell.toml, limits, grants and their matching.
