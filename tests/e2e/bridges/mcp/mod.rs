//! `builtin:mcp`, against servers on the official SDKs, the conformance suite and a server that misbehaves.

mod adding;
mod conformance;
mod containment;
mod driving;
mod oversight;
mod protocol;
mod sessions;
