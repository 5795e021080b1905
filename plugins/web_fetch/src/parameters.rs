//! What the caller may set.

use toolcell_sdk::data;

const DEFAULT_CHARS: u32 = 40_000;
const CHARS_PER_TOKEN: u32 = 4;

/// A name with an optional `*.` or `.` before it, or an IP address: no scheme, port or path.
const DOMAIN: &str = r"^((\*?\.)?[^\s/\\:@?#*%<>^|\[\].][^\s/\\:@?#*%<>^|\[\]]*|\[[0-9A-Fa-f:.]+\])$";

#[data]
pub(crate) struct Parameters {
    /// Who fetches the page. `auto`, the default, is the operator's first engine, or else `direct`.
    pub(crate) engine: Option<Engine>,
    /// The most characters of the document in one result. 40,000 by default.
    #[schemars(range(min = 1, max = 10_000_000))]
    max_chars: Option<u32>,
    /// The same in tokens, at four characters each. Used when `max_chars` is absent.
    #[schemars(range(min = 1, max = 2_500_000))]
    max_content_tokens: Option<u32>,
    /// If there are any, only these domains and their subdomains may be fetched.
    #[schemars(length(max = 1000), inner(length(max = 255), pattern(DOMAIN)))]
    pub(crate) allowed_domains: Option<Vec<String>>,
    /// These domains and their subdomains may not be fetched, even if they are allowed.
    #[schemars(length(max = 1000), inner(length(max = 255), pattern(DOMAIN)))]
    pub(crate) blocked_domains: Option<Vec<String>>,
}

#[data]
#[derive(Clone, Copy, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Engine {
    #[default]
    Auto,
    Direct,
    Exa,
    Parallel,
    Firecrawl,
    Native,
}

impl Parameters {
    /// The size of one part of the document, in characters.
    pub(crate) fn part_size(&self) -> usize {
        self.given_part_size().unwrap_or(DEFAULT_CHARS) as usize
    }

    pub(crate) fn given_part_size(&self) -> Option<u32> {
        let from_tokens = self.max_content_tokens.map(|tokens| tokens.saturating_mul(CHARS_PER_TOKEN));
        self.max_chars.or(from_tokens)
    }
}

impl Engine {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Direct => "direct",
            Self::Exa => "exa",
            Self::Parallel => "parallel",
            Self::Firecrawl => "firecrawl",
            Self::Native => "native",
        }
    }
}
