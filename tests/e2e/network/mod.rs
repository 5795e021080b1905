//! Outbound HTTP, secrets, storage, settings and logging.

pub(crate) mod authority;
mod connections;
mod fixes;
mod grants;
mod limits;
pub(crate) mod origin;
mod sdk;
mod secrets;
mod storage;
mod support;
