//! What a plugin's author runs: `new`, `build`, `test` and `inspect`.

mod cases;
mod checking;
mod folder;
mod inspect;
mod languages;
mod libraries;
mod scaffolding;
