//! The HTTP routes of toolcell, and its MCP server.
//!
//! A request goes from `listen` through the checks of `service` and the router of `routes` to a handler.
//! To add a route, write its handler in `http::api` and list it in `routes`. A door with a protocol
//! of its own gets a folder beside `mcp`, and is listed there too. A route without an OpenAPI
//! annotation also needs its label for metrics there.

mod admin;
mod console;
mod http;
mod listen;
mod mcp;
mod metrics;
mod routes;
mod service;

pub use self::http::operator::{TokenError, console_link};
pub use self::listen::{ListenError, Listener, check_address};
pub use self::mcp::stdio::serve_mcp_on_stdio;
