//! Where the service is. The settings are read each time, since a URL may hold a token that must not be pinned.

use toolcell_sdk::config;
use url::Url;

/// A setting that is not blank.
pub(crate) fn setting(name: &str) -> Option<String> {
    config::get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The URL that the setting `name` holds. The error does not quote it.
pub(crate) fn url_setting(name: &str) -> Result<Option<Url>, String> {
    let wrong = || format!("the setting `{name}` must be an http or https URL with no user name or password");
    setting(name).map(|text| Url::parse(&text).ok().filter(is_requestable).ok_or_else(wrong)).transpose()
}

/// The URL that an operation's path is appended to. `declared` is the document's.
pub(crate) fn base(declared: &str) -> Result<Url, String> {
    if let Some(url) = url_setting("server")? {
        return Ok(url);
    }
    let fix = "set `server` to the service's URL";
    if declared.contains(['{', '}']) {
        return Err(format!("the document's server URL has a variable with no default; {fix}"));
    }
    let url = match Url::parse(declared) {
        Err(url::ParseError::RelativeUrlWithoutBase) => {
            let document = url_setting("document").ok().flatten();
            let document = document.ok_or(format!("the document gives no absolute server URL; {fix}"))?;
            document.join(declared)
        }
        parsed => parsed,
    };
    let url = url.ok().filter(is_requestable);
    let mut url = url.ok_or(format!("the document's server is not a plain http or https URL; {fix}"))?;
    url.set_query(None);
    Ok(url)
}

/// A relative server starts from where the document was `found`, but a call knows only the setting `document`.
pub(crate) fn check_unmoved(declared: &str, base: &Url, found: Option<&Url>) -> Result<(), String> {
    let place = |url: &Url| (url.origin(), url.path().to_owned());
    match found.filter(|_| setting("server").is_none()).and_then(|found| found.join(declared).ok()) {
        Some(meant) if place(&meant) != place(base) => {
            Err("the document was redirected, and its server is relative; give the URL that it moved to, or set `server`"
                .into())
        }
        _ => Ok(()),
    }
}

pub(crate) fn is_requestable(url: &Url) -> bool {
    // In a grant, a star would stand for any host.
    let is_one_host = url.host_str().is_some_and(|host| !host.contains('*'));
    is_one_host
        && matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
}
