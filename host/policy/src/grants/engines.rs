//! The outside services that the built-in `web_search` and `web_fetch` are set to use.

use url::Url;

use super::{Grants, HttpGrant, HttpRule};
use crate::origins::{Origin, OriginPattern};
use crate::reader::array;

/// Each engine's name, its vendor's address, and the method of its API. The first three also fetch.
const ENGINES: [(&str, Option<&str>, &str); 5] = [
    ("exa", Some("https://api.exa.ai"), "POST"),
    ("parallel", Some("https://api.parallel.ai"), "POST"),
    ("firecrawl", Some("https://api.firecrawl.dev"), "POST"),
    ("tinyfish", Some("https://api.search.tinyfish.ai"), "GET"),
    ("searxng", None, "GET"),
];

/// An engine that a built-in's `engines` setting lists.
pub(crate) struct Engine {
    pub(crate) origin: Origin,
    pub(crate) method: &'static str,
    /// Whether it returns only what is on the public web.
    pub(crate) is_public: bool,
}

impl Grants {
    /// The `http` line with an entry for each search engine that has none. None if no engine lacks one.
    pub(crate) fn line_for_search_engines(&self) -> Option<String> {
        let mut http = self.http.clone();
        for Engine { origin, .. } in self.engines(Some("web_search")) {
            let is_private = OriginPattern::from(origin.clone()).names_private_host();
            // `*` matches any origin, and reaches none that is private.
            let reaches =
                |grant: &HttpGrant| grant.rule.origin.matches(&origin) && (!grant.is_open() || !is_private);
            if !http.iter().any(reaches) {
                http.extend(HttpRule::new(&origin.to_string(), &[], &[]).map(HttpGrant::of));
            }
        }
        (http.len() > self.http.len())
            .then(|| format!("http = {}", array(http.iter().map(HttpGrant::to_toml))))
    }

    /// The engines of the built-in with this name. One whose address is missing or malformed is left out.
    pub(crate) fn engines(&self, builtin: Option<&str>) -> Vec<Engine> {
        let (known, fetches) = match builtin {
            Some("web_search") => (&ENGINES[..], false),
            Some("web_fetch") => (&ENGINES[..3], true),
            _ => return Vec::new(),
        };
        let setting = |name: &str| self.config.iter().find(|it| it.name == name).map(|it| it.value.as_str());
        let engine = |listed: &str| {
            let (name, vendor, method) = known.iter().find(|(name, ..)| name.eq_ignore_ascii_case(listed))?;
            let moved = setting(&format!("{name}_url"));
            let url = Url::parse(moved.or(*vendor)?).ok()?;
            // An engine that fetches from another address may stand inside a private network, and read its pages.
            let is_public = !fetches || moved.is_none();
            Some(Engine { origin: Origin::new(url.scheme(), url.authority())?, method, is_public })
        };
        setting("engines").unwrap_or_default().split([',', ' ']).filter_map(engine).collect()
    }
}
