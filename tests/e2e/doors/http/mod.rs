//! The HTTP door: keys, bodies, the tool routes, and stopping.

mod auth;
mod bodies;
mod lifecycle;
mod listing;
mod turns;
