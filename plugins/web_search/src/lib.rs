//! Searches the web through the engines that the operator lists.

mod domains;
mod engine;
mod exchange;
mod parameters;
mod results;
mod search;
#[cfg(test)]
mod tests;

use toolcell_sdk::{Context, Error, Need, Output, Result, log, plugin, tool};

use crate::domains::Domains;
use crate::parameters::Parameters;
use crate::search::{Recency, Search};

const REQUESTS: &str = "web_search_requests";
const RESULTS: &str = "web_search_results";
const EXTRA_RESULTS: &str = "web_search_extra_results";
/// The Phaseo gateway, whose counters these are, prices each result beyond this many apart.
const INCLUDED_RESULTS: u32 = 10;

plugin! {
    name: "web_search",
    tools: [web_search],
    needs: [
        Need::config("engines", "The engines to search with, the default first"),
        Need::config("exa_url", "Another address for Exa").optional(),
        Need::config("parallel_url", "Another address for Parallel").optional(),
        Need::config("firecrawl_url", "Another address for Firecrawl").optional(),
        Need::config("tinyfish_url", "Another address for TinyFish").optional(),
        Need::config("searxng_url", "The address of a SearXNG instance").optional(),
        Need::http("*", "Grant only the origins of the listed engines").methods(["GET", "POST"]),
        Need::secret("*", "The keys of the listed engines").optional(),
    ],
}

/// Searches the web, and gives the best pages, each with its URL, title and relevant passages.
///
/// Use it for recent events, for facts that may have changed or that need a source, and to find a
/// page whose address you do not know. Do not use it to read a page whose URL you have, or for
/// private data: the query goes to an outside service. Search for one thing in each call. Passages
/// are excerpts, so read the page itself when its details matter.
#[tool(
    read_only,
    check = check,
    example = r#"{"query": "PostgreSQL logical replication of sequences"}"#,
    example = r#"{"query": "Rust release announcement", "domains": ["rust-lang.org"], "recency": "month"}"#
)]
fn web_search(
    /// What to find, as specific keywords or a short question. Put sites in `domains`, not here.
    #[schemars(length(min = 1, max = 1000))]
    query: String,
    /// Search only these sites and their subdomains, such as `python.org`. Usually left out.
    #[schemars(length(max = 20))]
    domains: Option<Vec<String>>,
    /// Only pages from the past day, week, month or year. It can hide pages that have no date, so
    /// leave it out unless older ones are of no use.
    recency: Option<Recency>,
    context: &Context<Parameters>,
) -> Result<Output> {
    let query = query.trim();
    if query.is_empty() {
        return Err(Error::invalid_input("The query is blank. Give the words to search for."));
    }
    let parameters = context.parameters();
    let (engine, address) = engine::choose(parameters)?;
    let uses = context.prior_usage(REQUESTS).saturating_add(context.prior_usage("stopped_calls"));
    let search = Search {
        query,
        domains: Domains::of_caller(parameters)?.narrowed_to(&domains.unwrap_or_default())?,
        recency,
        count: parameters.results_allowed(uses, context.prior_usage(RESULTS))?,
        characters: parameters.characters(),
        wants_highlights: parameters.include_highlights.unwrap_or(true),
        wants_text: parameters.wants_text(),
        language: parameters.language.as_deref(),
        page: parameters.page(),
    };

    let found = exchange::run(engine, &address, &search)?;
    for warning in &found.warnings {
        log::warn(format_args!("{}: {warning}", engine.name));
    }
    let (output, count) = results::present(found, &search);
    Ok(output
        .count(REQUESTS, 1)
        .count(RESULTS, count)
        .count(EXTRA_RESULTS, count.saturating_sub(INCLUDED_RESULTS)))
}

fn check(context: &Context<Parameters>) -> Result<()> {
    engine::choose(context.parameters())?;
    Domains::of_caller(context.parameters()).map(drop)
}
