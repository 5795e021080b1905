//! Media types.

pub(crate) const JSON: &str = "application/json";
pub(crate) const BYTES: &str = "application/octet-stream";

/// The type without its parameters, in lower case.
pub(crate) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(crate) fn charset(media_type: &str) -> Option<&str> {
    let mut parameters = media_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(value.trim().trim_matches('"'))
}

pub(crate) fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}

pub(crate) fn is_text(media_type: &str) -> bool {
    let essence = essence(media_type);
    let endings = ["/xml", "+xml", "yaml", "ndjson", "/jsonl", "/graphql", "/sql", "/javascript"];
    essence.starts_with("text/") || endings.iter().any(|ending| essence.ends_with(ending))
}

/// Whether it names one type, and can stand in a header.
pub(crate) fn is_sendable(media_type: &str) -> bool {
    media_type.contains('/')
        && media_type.bytes().all(|byte| (byte.is_ascii_graphic() || byte == b' ') && !b"*,".contains(&byte))
}
