//! Adds secrets to a request, and keeps its response in a form that the mask can read.

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, InvalidHeaderValue, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue};
use toolcell_policy::{
    Access, AccessKind, Placement, Refusal, RequestSecrets, Secret, SecretValue, Target, Template,
};
use url::form_urlencoded;

use super::mask::Mask;
use super::reads_as;

/// Headers with which a guest could get a secret echoed past the mask: in ranges, compressed, or in UTF-16.
const RESHAPING_HEADERS: [&str; 6] =
    ["accept-charset", "accept-encoding", "if-range", "range", "request-range", "te"];

fn text_of(secret: &Secret) -> Option<&Template> {
    if let SecretValue::Text(text) = secret.value() { Some(text) } else { None }
}

/// Refuses a request that takes a secret which the client did not give. It is never sent without.
pub(super) fn check_given(access: &Access, target: &Target, given: &RequestSecrets) -> Result<(), Refusal> {
    let mut filled = access.secrets_for(target).filter_map(text_of).map(|text| text.fill(given));
    filled
        .find_map(Result::err)
        .map_or(Ok(()), |missing| Err(Refusal::new(AccessKind::Http, target, missing)))
}

/// Masks those of the client's secrets that the plugin's requests can carry.
pub(super) fn mask_of_given(access: &Access, given: &RequestSecrets) -> Mask {
    let parts =
        Vec::from_iter(access.secrets().iter().filter_map(text_of).flat_map(|text| text.parts_from(given)));
    Mask::new(parts.iter().map(String::as_str))
}

/// Adds a secret, and removes each of the guest's headers or parameters that a server could mistake for it.
pub(super) fn add(
    placement: &Placement,
    text: &str,
    headers: &mut HeaderMap,
    query: &mut Option<String>,
) -> Result<(), InvalidHeaderValue> {
    match placement {
        Placement::Header(name) => {
            let mut value = HeaderValue::from_str(text)?;
            value.set_sensitive(true);
            remove(headers, &[name.as_str()]);
            headers.insert(name, value);
        }
        Placement::Query(name) => *query = Some(with_parameter(query.as_deref(), name, text)),
    }
    Ok(())
}

pub(super) fn ask_for_plain_response(headers: &mut HeaderMap) {
    remove(headers, &RESHAPING_HEADERS);
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}

pub(super) fn is_encoded(headers: &HeaderMap) -> bool {
    let is_other_than = |name, plain: &str| {
        headers
            .get_all(name)
            .iter()
            .any(|value| !value.is_empty() && !value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    is_other_than(CONTENT_ENCODING, "identity") || is_other_than(TRANSFER_ENCODING, "chunked")
}

fn remove(headers: &mut HeaderMap, names: &[&str]) {
    let found: Vec<_> =
        headers.keys().filter(|found| names.iter().any(|name| reads_as(found, name))).cloned().collect();
    for name in found {
        headers.remove(name);
    }
}

fn with_parameter(query: Option<&str>, name: &str, value: &str) -> String {
    let is_another = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| !key.eq_ignore_ascii_case(name))
    };
    let others: Vec<_> = query.unwrap_or_default().split('&').filter(is_another).collect();
    form_urlencoded::Serializer::for_suffix(others.join("&"), 0).append_pair(name, value).finish()
}
