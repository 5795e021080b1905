//! Offers the tools of an MCP server, over Streamable HTTP.
//!
//! The protocol has two generations. In the *stateless* one, each request stands alone. In the older one,
//! `initialize` opens a *session*.

mod call;
mod definition;
mod discover;
mod failure;
mod json;
mod output;
mod parameter_headers;
mod saved_session;
#[cfg(test)]
mod tests;
mod transport;

use toolcell_sdk::discovery::{Call, Finder, Found, Request};
use toolcell_sdk::{Need, Output, Result, plugin};

struct Bridge;

impl Finder for Bridge {
    fn discover(_: Request) -> Result<Found> {
        discover::discover()
    }

    fn call(call: Call<'_>) -> Result<Output> {
        call::call(&call)
    }
}

plugin! {
    name: "mcp",
    tools: [],
    needs: [
        Need::config("url", "The address of the server's Streamable HTTP endpoint"),
        Need::http("*", "Lists and calls the server's tools"),
        Need::secret("*", "A token, if the server takes one").optional(),
        Need::conversation_state("Keeps the server's session from one call to the next").optional(),
    ],
    finder: Bridge,
}
