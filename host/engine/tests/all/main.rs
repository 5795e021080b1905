//! The pipeline, on a fake tool.

mod batches;
mod fake;
mod narrowing;
mod steps;
