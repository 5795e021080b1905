//! What a client can see and choose of the host's work.

mod keep_alives;
mod narrowing;
mod shown;
mod usage;
