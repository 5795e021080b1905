//! JSON-RPC over Streamable HTTP, in both generations.

mod client;
mod endpoint;
mod events;
mod handshake;
mod reply;

pub(crate) use self::client::{Client, Message, Session, header_value};
pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::events::has_only_old_transport;
pub(crate) use self::handshake::{Server, open_session, probe_stateless};
