//! What a plugin's author runs: `new`, `build`, `test`, `replay` and `inspect`.

mod cases;
mod checking;
mod folder;
mod inspect;
mod languages;
mod libraries;
mod replay;
mod scaffolding;
mod watching;
