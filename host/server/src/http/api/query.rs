//! The query parameters of the tool routes.

use axum::extract::Query;
use axum::http::Uri;
use toolcell_wire::Format;

use crate::http::rejection::Rejection;

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) format: Format,
    pub(crate) strict: bool,
    pub(crate) skip_unknown: bool,
}

impl Options {
    /// The format in which the model was given the strict tool list, if it was.
    pub(crate) fn strict_format(&self) -> Option<Format> {
        self.strict.then_some(self.format)
    }

    /// Refuses a parameter outside `accepted`. If a misspelt `format` were ignored, the answer would have the wrong format.
    pub(crate) fn read(uri: &Uri, accepted: &[&str]) -> Result<Self, Rejection> {
        let mut options = Self::default();
        if uri.query().is_none() {
            return Ok(options);
        }
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|error| Rejection::BadQuery(error.body_text()))?;
        for (name, value) in pairs {
            let bad =
                |expected| Rejection::BadQuery(format!("`{name}` must be {expected}, not `{value:.64}`."));
            let is_accepted = accepted.contains(&name.as_str());
            match (is_accepted.then_some(name.as_str()), value.to_lowercase().as_str()) {
                (Some(_), "") => {}
                (Some("format"), format) => {
                    options.format =
                        format.parse().map_err(|_| bad("anthropic, openai-chat or openai-responses"))?;
                }
                (Some("strict"), "true" | "1") => options.strict = true,
                (Some("strict"), "false" | "0") => options.strict = false,
                (Some("strict"), _) => return Err(bad("true or false")),
                (Some("unknown"), value @ ("skip" | "error")) => options.skip_unknown = value == "skip",
                (Some("unknown"), _) => return Err(bad("skip or error")),
                _ => {
                    let accepted = accepted.join(", ");
                    let advice = format!("This route has no `{name:.64}` parameter. It takes: {accepted}.");
                    return Err(Rejection::BadQuery(advice));
                }
            }
        }
        Ok(options)
    }
}
