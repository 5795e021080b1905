//! `add`, `update`, `remove`, `sign` and `push`, the lock file, and trusted keys.

mod adding;
mod editing;
mod pins;
mod registries;
mod registry;
mod signatures;
mod support;
mod updating;
mod web;
