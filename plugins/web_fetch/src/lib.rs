//! Reads web pages as Markdown.

mod direct;
mod document;
mod engine;
mod html;
mod parameters;
mod scope;
#[cfg(test)]
mod tests;

use toolcell_sdk::{Context, Need, Output, Result, plugin, tool};

use crate::document::Document;
use crate::engine::Engines;
use crate::html::Extent;
use crate::parameters::Parameters;
use crate::scope::Scope;

const COUNTER: &str = "web_fetch_requests";
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; toolcell/", env!("CARGO_PKG_VERSION"), ")");

plugin! {
    name: "web_fetch",
    tools: [web_fetch],
    needs: [
        Need::http("*", "Pages may be anywhere, and engines take a POST").methods(["GET", "POST"]),
        Need::secret("*", "An engine's key, at whichever address the engine has").optional(),
        Need::config("engines", "The engines to offer, of which the first is the default").optional(),
        Need::config("exa_url", "Another address for Exa").optional(),
        Need::config("parallel_url", "Another address for Parallel").optional(),
        Need::config("firecrawl_url", "Another address for Firecrawl").optional(),
    ],
}

/// Reads the web page or text file at a URL. HTML comes back as Markdown: the title and main
/// content, with its links, tables and code. JSON, XML, CSV and other text come back as they are.
/// A long document comes in parts, and each part says which `offset` gives the next.
///
/// Use it when you have a URL, from the user, a search or another page, and need what it says. Do
/// not use it to search, to sign in or send forms, or for images and other binary files. Content
/// that a page builds with JavaScript may be missing.
#[tool(
    read_only,
    check = check,
    example = r#"{"url": "https://example.com/guide"}"#,
    example = r#"{"url": "https://example.com/guide", "offset": 39870}"#
)]
fn web_fetch(
    /// An `http` or `https` URL.
    #[schemars(length(min = 1, max = 8192))]
    url: String,
    /// How many characters of the document to skip. Leave it out to read from the start.
    offset: Option<u32>,
    /// True keeps the menus, sidebars and footers, such as to find a site's other pages.
    whole_page: Option<bool>,
    /// True keeps those, and also text that the page hides, such as until its scripts have run.
    include_hidden: Option<bool>,
    context: &Context<Parameters>,
) -> Result<Output> {
    let parameters = context.parameters();
    let engines = Engines::configured()?;
    let service = engines.choose(parameters.engine.unwrap_or_default())?;
    let scope = Scope::new(parameters, &engines)?;
    let url = scope.admit(&url)?;
    let extent = match (include_hidden, whole_page) {
        (Some(true), _) => Extent::WithHidden,
        (_, Some(true)) => Extent::WholePage,
        _ => Extent::MainContent,
    };
    let document = match service {
        Some(service) => service.fetch(url, &scope, extent),
        None => direct::fetch(url, &scope, extent),
    };
    let is_whole = context.is_read_by_code() && offset.is_none() && parameters.given_part_size().is_none();
    let part =
        |document: Document| document.part(offset.unwrap_or(0) as usize, parameters.part_size(), extent);
    match document.and_then(|document| if is_whole { document.whole() } else { part(document) }) {
        Ok(text) => Ok(Output::text(text).count(COUNTER, 1)),
        Err(error) => Err(error.count(COUNTER, 1)),
    }
}

fn check(context: &Context<Parameters>) -> Result<()> {
    let (parameters, engines) = (context.parameters(), Engines::configured()?);
    engines.choose(parameters.engine.unwrap_or_default())?;
    Scope::new(parameters, &engines).map(drop)
}
