//! The caller's settings, and their defaults.

use toolcell_sdk::{Error, Result, data};

const DEFAULT_RESULTS: u32 = 5;
/// A host name alone. Other scripts pass here, and become Punycode later.
const DOMAIN: &str = r"^(\*?\.)?([A-Za-z0-9_-]|[^\x00-\x7F])+(\.([A-Za-z0-9_-]|[^\x00-\x7F])+)*\.?$";

#[data]
pub(crate) struct Parameters {
    /// One of the engines that the operator lists. `auto`, the default, is the first of them.
    pub(crate) engine: Option<Choice>,
    /// The most results for one search. 5 by default.
    #[schemars(range(min = 1, max = 25))]
    max_results: Option<u32>,
    /// The most results for the whole request, over all its rounds.
    #[schemars(range(min = 1, max = 1000), extend("x-spans-request" = true))]
    max_total_results: Option<u32>,
    /// The most searches for the whole request, over all its rounds.
    #[schemars(range(min = 1, max = 1000), extend("x-spans-request" = true))]
    max_uses: Option<u32>,
    /// At most 1,000, 3,000 (the default) or 8,000 characters for each result.
    search_context_size: Option<ContextSize>,
    /// The most characters for each result, in place of `search_context_size`.
    #[schemars(range(min = 1, max = 50_000))]
    max_characters: Option<u32>,
    /// Only results from these domains and their subdomains.
    #[schemars(length(max = 100), inner(length(max = 253), pattern(DOMAIN)))]
    pub(crate) allowed_domains: Option<Vec<String>>,
    /// No results from these domains or their subdomains, even if they are allowed.
    #[schemars(length(max = 100), inner(length(max = 253), pattern(DOMAIN)))]
    pub(crate) excluded_domains: Option<Vec<String>>,
    /// Whether results have the passages that match the query. True by default.
    pub(crate) include_highlights: Option<bool>,
    /// Whether results have the start of the page's text. Only with `exa` and `firecrawl`.
    include_text: Option<bool>,
    /// A language code such as `de` or `pt-BR`. Only with `tinyfish` and `searxng`.
    #[schemars(pattern(r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$"))]
    pub(crate) language: Option<String>,
    /// The engine's page of results, from 0. Above 0 only with `tinyfish` and `searxng`.
    #[schemars(range(min = 0, max = 10))]
    page: Option<u32>,
}

#[data]
#[derive(Clone, Copy)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Choice {
    Auto,
    Exa,
    Parallel,
    Firecrawl,
    Tinyfish,
    Searxng,
    Native,
}

#[data]
#[serde(rename_all = "lowercase")]
enum ContextSize {
    Low,
    Medium,
    High,
}

impl Parameters {
    pub(crate) fn characters(&self) -> u32 {
        self.max_characters.unwrap_or(match self.search_context_size {
            Some(ContextSize::Low) => 1000,
            Some(ContextSize::Medium) | None => 3000,
            Some(ContextSize::High) => 8000,
        })
    }

    pub(crate) fn wants_text(&self) -> bool {
        self.include_text.unwrap_or(false)
    }

    pub(crate) fn page(&self) -> u32 {
        self.page.unwrap_or(0)
    }

    /// How many results this search may give, after the request's earlier searches and results.
    pub(crate) fn results_allowed(&self, searches: u32, results: u32) -> Result<u32> {
        let spent = |name: &str, limit: u32| {
            Error::new(format!(
                "This request has reached its limit (`{name}` is {limit}). Do not search again: answer from \
                 the results that you have."
            ))
        };
        if let Some(limit) = self.max_uses.filter(|limit| searches >= *limit) {
            return Err(spent("max_uses", limit));
        }
        let wanted = self.max_results.unwrap_or(DEFAULT_RESULTS);
        match self.max_total_results {
            Some(limit) if results >= limit => Err(spent("max_total_results", limit)),
            Some(limit) => Ok(wanted.min(limit - results)),
            None => Ok(wanted),
        }
    }
}
