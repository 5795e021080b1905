//! The pipeline and its doors: HTTP and the command line.

mod bodies;
mod cli;
mod definitions;
mod gate;
mod input;
mod lifecycle;
mod listing;
mod media;
mod seal;
mod starting;
mod support;
mod turns;
