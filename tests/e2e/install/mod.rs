//! `add`, `update`, `remove`, `sign` and `push`, the lock file, and trusted keys.

mod adding;
mod approval;
mod clashes;
mod editing;
mod examples;
mod labels;
mod pins;
mod registries;
mod registry;
mod signatures;
pub(crate) mod support;
mod updating;
mod web;
