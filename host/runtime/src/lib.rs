//! The tool catalog and the call pipeline.
