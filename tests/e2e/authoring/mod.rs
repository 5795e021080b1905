//! What a plugin's author runs: `new`, `build`, `test` and `inspect`.

mod folder;
mod languages;
mod scaffolding;
