//! Guests that misbehave, and plugins that cannot be loaded.

mod compiling;
mod computing;
mod confinement;
mod fairness;
mod fixture;
mod floods;
mod grants;
mod loading;
mod memory;
mod quotas;
mod results;
mod sharing;
pub(crate) mod watched;
