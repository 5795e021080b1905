//! What a later request finds of earlier replies.

mod journal;
mod numbers;
mod references;
