//! Offers the operations of an OpenAPI service as tools.
//!
//! Discovery reads the document and gives each tool a small binding. A call reads only that binding.

mod binding;
mod call;
mod discover;
mod document;
mod json;
mod media;
mod server;
mod template;
#[cfg(test)]
mod tests;
mod transport;

use toolcell_sdk::discovery::{Call, Finder, Found, Request};
use toolcell_sdk::{Need, Output, Result, plugin};

plugin! {
    name: "openapi",
    tools: [],
    needs: [
        Need::file_setting("document", "The service's OpenAPI document: a URL or a path, in JSON or YAML"),
        Need::config("operations", "The operations to offer, by id or by a pattern with `*`").optional(),
        Need::config("tags", "The tags whose operations to offer").optional(),
        Need::config("server", "The service's URL, in place of the one in the document").optional(),
        Need::http("*", "The document says where the service is"),
        Need::secret("*", "The service's credentials").optional(),
    ],
    finder: OpenApi,
}

struct OpenApi;

impl Finder for OpenApi {
    fn discover(request: Request) -> Result<Found> {
        discover::discover(request)
    }

    fn call(call: Call<'_>) -> Result<Output> {
        call::call(&call)
    }
}
