//! The engines, and the choice among them.

mod exa;
mod firecrawl;
mod parallel;
mod searxng;
mod tinyfish;

use serde_json::Value;
use toolcell_sdk::http::Request;
use toolcell_sdk::{Error, Result, config};
use url::Url;

use crate::parameters::{Choice, Parameters};
use crate::search::{Found, Search};

const ALL: [&Engine; 5] =
    [&exa::ENGINE, &parallel::ENGINE, &firecrawl::ENGINE, &tinyfish::ENGINE, &searxng::ENGINE];
const CHECK_THE_KEY: &str = "check its key in `secrets`, and what the key may do";

pub(crate) struct Engine {
    pub(crate) name: &'static str,
    /// The engine's public address, or None if operators run it themselves.
    address: Option<&'static str>,
    /// Which of `include_text`, `language` and `page` the engine supports.
    honours: &'static [&'static str],
    /// What the operator should do about a 403.
    pub(crate) when_forbidden: &'static str,
    /// Builds the request, given the engine's address with no final slash.
    pub(crate) request: fn(&str, &Search) -> Request,
    pub(crate) read: fn(&[u8]) -> serde_json::Result<Found>,
}

/// The engine that the caller chose from the operator's list, and its address.
pub(crate) fn choose(parameters: &Parameters) -> Result<(&'static Engine, String)> {
    let listed = listed()?;
    let unavailable = |name: &str| {
        Error::new(format!(
            "The application chose the engine {name}, which is not available here. Its `engine` can be: auto, {}.",
            names(&listed)
        ))
    };
    let engine = match parameters.engine.unwrap_or(Choice::Auto) {
        Choice::Auto => listed[0],
        Choice::Exa => &exa::ENGINE,
        Choice::Parallel => &parallel::ENGINE,
        Choice::Firecrawl => &firecrawl::ENGINE,
        Choice::Tinyfish => &tinyfish::ENGINE,
        Choice::Searxng => &searxng::ENGINE,
        Choice::Native => return Err(unavailable("native")),
    };
    if !listed.iter().any(|listed| listed.name == engine.name) {
        return Err(unavailable(engine.name));
    }
    if let Some(parameter) = engine.unhonoured(parameters) {
        let able: Vec<_> =
            listed.into_iter().filter(|other| other.unhonoured(parameters).is_none()).collect();
        let other =
            if able.is_empty() { String::new() } else { format!(", or set `engine` to: {}", names(&able)) };
        return Err(Error::new(format!(
            "The engine {} cannot honour the application's `{parameter}` parameter. It must remove it{other}.",
            engine.name
        )));
    }
    Ok((engine, engine.configured_address()?))
}

/// The engines that the operator lists. The list is never empty.
fn listed() -> Result<Vec<&'static Engine>> {
    let setting = config::get("engines").unwrap_or_default();
    let find = |name: &str| {
        let engine = ALL.into_iter().find(|engine| engine.name.eq_ignore_ascii_case(name));
        engine
            .ok_or_else(|| not_set_up(&format!("replace {name:?} in `engines` with one of: {}", names(&ALL))))
    };
    let listed =
        setting.split([',', ' ']).filter(|name| !name.is_empty()).map(find).collect::<Result<Vec<_>>>()?;
    if listed.is_empty() {
        return Err(not_set_up(&format!("set `engines` in its `config` to any of: {}", names(&ALL))));
    }
    Ok(listed)
}

impl Engine {
    fn unhonoured(&self, parameters: &Parameters) -> Option<&'static str> {
        let used = [
            ("include_text", parameters.wants_text()),
            ("language", parameters.language.is_some()),
            ("page", parameters.page() > 0),
        ];
        used.into_iter()
            .find(|(name, is_used)| *is_used && !self.honours.contains(name))
            .map(|(name, _)| name)
    }

    fn configured_address(&self) -> Result<String> {
        let key = format!("{}_url", self.name);
        let address = config::get(&key).or(self.address.map(str::to_owned));
        // The value is not quoted, in case it holds a password.
        let url = address.and_then(|address| Url::parse(&address).ok()).filter(is_base).ok_or_else(|| {
            not_set_up(&format!(
                "set `{key}` in its `config` to an http or https URL with no user name or query"
            ))
        })?;
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }
}

fn is_base(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && !url.authority().contains('@')
        && url.query().is_none()
        && url.fragment().is_none()
}

fn not_set_up(fix: &str) -> Error {
    Error::new(format!("Web search is not set up. Do without it, and ask the operator to {fix}."))
}

fn names(engines: &[&Engine]) -> String {
    engines.iter().map(|engine| engine.name).collect::<Vec<_>>().join(", ")
}

/// Drops the fields that say nothing, as the providers' SDKs do: some refuse a null or an empty list.
fn without_blanks(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| {
            *field = without_blanks(field.take());
            match field {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                _ => true,
            }
        });
    }
    value
}

/// The messages in a list of `{"message": …}`. A list of another shape must not cost the results.
fn messages(warnings: &Value) -> Vec<String> {
    let warnings = warnings.as_array().into_iter().flatten();
    warnings.filter_map(|warning| Some(warning["message"].as_str()?.to_owned())).collect()
}
