//! The pipeline, on a fake tool.

mod batches;
mod fake;
mod steps;
