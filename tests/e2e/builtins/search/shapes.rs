//! What each engine takes and gives, as its provider's SDK has it, or SearXNG's documentation.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Engine {
    Exa,
    Parallel,
    Firecrawl,
    Tinyfish,
    Searxng,
}

impl Engine {
    pub(super) const ALL: [Self; 5] =
        [Self::Exa, Self::Parallel, Self::Firecrawl, Self::Tinyfish, Self::Searxng];

    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(super) fn route(self) -> (&'static str, &'static str) {
        match self {
            Self::Exa => ("POST", "/search"),
            Self::Parallel => ("POST", "/v1/search"),
            Self::Firecrawl => ("POST", "/v2/search"),
            Self::Tinyfish => ("GET", "/"),
            Self::Searxng => ("GET", "/search"),
        }
    }

    /// The header, and what comes before the key. For SearXNG, they are those of a proxy in front of it.
    pub(super) fn credential(self) -> (&'static str, &'static str) {
        match self {
            Self::Exa | Self::Parallel | Self::Tinyfish => ("x-api-key", ""),
            Self::Firecrawl | Self::Searxng => ("authorization", "Bearer "),
        }
    }

    /// Where the query is in a request.
    pub(super) fn query_pointer(self) -> &'static str {
        match self {
            Self::Parallel => "/search_queries/0",
            Self::Searxng => "/q",
            _ => "/query",
        }
    }

    /// Of the JSON body, or of the URL's query as an object of strings.
    pub(super) fn request_schema(self) -> Value {
        let closed = |properties: Value, required: &[&str]| {
            json!({
                "type": "object", "properties": properties, "required": required,
                "additionalProperties": false,
            })
        };
        let like = |pattern: &str| json!({"type": "string", "pattern": pattern});
        let text = like(r"\S");
        let texts = json!({"type": "array", "items": text, "minItems": 1});
        let positive = json!({"type": "integer", "minimum": 1});
        let count = json!({"type": "integer", "minimum": 1, "maximum": 100});
        match self {
            Self::Exa => {
                let size = closed(json!({"maxCharacters": positive}), &[]);
                let fields = json!({
                    "query": text, "numResults": count, "includeDomains": texts, "excludeDomains": texts,
                    "startPublishedDate": like(r"^\d{4}-\d\d-\d\d(T.+Z)?$"),
                    "contents": closed(json!({"highlights": size, "text": size}), &[]),
                });
                closed(fields, &["query"])
            }
            Self::Parallel => {
                let policy = json!({
                    "include_domains": texts, "exclude_domains": texts,
                    "after_date": like(r"^\d{4}-\d\d-\d\d$"),
                });
                let settings = json!({
                    "max_results": positive, "source_policy": closed(policy, &[]),
                    "excerpt_settings": closed(json!({"max_chars_per_result": positive}), &[]),
                });
                let fields = json!({
                    "search_queries": texts, "objective": text, "advanced_settings": closed(settings, &[]),
                });
                closed(fields, &["search_queries"])
            }
            Self::Firecrawl => {
                let fields = json!({
                    "query": text, "limit": count, "includeDomains": texts, "excludeDomains": texts,
                    "tbs": like("^qdr:[hdwmy]$"), "highlights": {"type": "boolean"},
                    "scrapeOptions": closed(json!({"formats": texts}), &[]),
                });
                let mut schema = closed(fields, &["query"]);
                schema["not"] = json!({"required": ["includeDomains", "excludeDomains"]});
                schema
            }
            Self::Tinyfish => {
                let fields = json!({
                    "query": text, "language": text, "include_domains": text, "exclude_domains": text,
                    "recency_minutes": like(r"^[1-9]\d*$"), "page": like(r"^(\d|10)$"),
                });
                closed(fields, &["query"])
            }
            Self::Searxng => {
                let fields = json!({
                    "q": text, "format": {"const": "json"}, "language": text, "pageno": like(r"^[1-9]\d*$"),
                    "time_range": {"enum": ["day", "week", "month", "year"]},
                });
                closed(fields, &["q", "format"])
            }
        }
    }

    /// Each page is its URL, title and passage.
    pub(super) fn reply(self, query: &str, pages: &[[String; 3]]) -> Value {
        let page = |(index, [url, title, passage]): (usize, &[String; 3])| match self {
            Self::Exa => json!({
                "id": url, "url": url, "title": title, "author": null, "highlights": [passage],
                "highlightScores": [0.5], "publishedDate": "2026-03-01T00:00:00.000Z",
            }),
            Self::Parallel => {
                json!({"url": url, "title": title, "excerpts": [passage], "publish_date": "2026-03-01"})
            }
            Self::Firecrawl => {
                json!({"url": url, "title": title, "description": passage, "position": index + 1})
            }
            Self::Tinyfish => json!({
                "position": index + 1, "site_name": "site", "url": url, "title": title, "snippet": passage,
                "date": "2026-03-01",
            }),
            Self::Searxng => json!({
                "url": url, "title": title, "content": passage, "engine": "brave", "score": 1.0,
                "publishedDate": "2026-03-01T00:00:00",
            }),
        };
        let pages: Vec<_> = pages.iter().enumerate().map(page).collect();
        match self {
            Self::Exa => json!({"requestId": "r", "results": pages, "costDollars": {"total": 0.007}}),
            Self::Parallel => {
                json!({"search_id": "s", "session_id": "s", "results": pages, "warnings": null})
            }
            Self::Firecrawl if pages.is_empty() => json!({"success": true, "data": {}}),
            Self::Firecrawl => json!({"success": true, "data": {"web": pages}}),
            Self::Tinyfish => {
                json!({"query": query, "total_results": pages.len(), "results": pages, "page": 0})
            }
            Self::Searxng => json!({
                "query": query, "results": pages, "answers": [], "corrections": [], "infoboxes": [],
                "suggestions": [], "unresponsive_engines": [],
            }),
        }
    }

    pub(super) fn error(self, message: &str) -> Value {
        match self {
            Self::Exa => json!({"requestId": "r", "error": message}),
            Self::Parallel => json!({"type": "error", "error": {"ref_id": "r", "message": message}}),
            Self::Firecrawl => json!({"success": false, "error": message}),
            Self::Tinyfish => json!({"error": {"code": "ERROR", "message": message}}),
            Self::Searxng => json!({"error": message}),
        }
    }
}
