//! Tells HTML, other text and binary files apart.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use mime::Mime;
use toolcell_sdk::{Error, Result};

use crate::document::one_line;

const SNIFFED_BYTES: usize = 1024;

/// Subtypes and suffixes that are text, though their type is not `text`.
const TEXT_SUBTYPES: &str = "json xml yaml toml javascript ecmascript typescript ndjson jsonl json-seq sql \
                             graphql sh shellscript tex latex csv markdown python perl ruby httpd-php";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Html,
    Text,
}

pub(super) struct MediaType {
    /// `None` if the server does not know either.
    stated: Option<Format>,
    pub(super) charset: Option<&'static Encoding>,
}

impl MediaType {
    /// Refuses a binary type, so that its body is never downloaded.
    pub(super) fn accept(header: Option<&str>) -> Result<Self> {
        let header = header.unwrap_or_default();
        let essence = header.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase();
        let stated = match essence.split_once('/') {
            Some(("text", "html") | ("application", "xhtml+xml")) => Some(Format::Html),
            Some(("text", _)) => Some(Format::Text),
            None | Some((_, "octet-stream" | "unknown" | "*")) => None,
            Some((_, subtype)) if is_text(subtype) => Some(Format::Text),
            Some(_) => return Err(binary(&one_line(&essence, 100))),
        };
        let mime = header.split(',').next().and_then(|first| first.parse::<Mime>().ok());
        let label = mime.as_ref().and_then(|mime| mime.get_param(mime::CHARSET));
        let charset = label.and_then(|label| Encoding::for_label_no_replacement(label.as_str().as_bytes()));
        Ok(Self { stated, charset })
    }

    /// Servers mislabel files, so the first bytes have the last word.
    pub(super) fn format(&self, bytes: &[u8]) -> Result<Format> {
        let start = &bytes[..bytes.len().min(SNIFFED_BYTES)];
        if start.starts_with(b"%PDF-") {
            return Err(binary("application/pdf"));
        }
        let encoding = Encoding::for_bom(start).map(|(encoding, _)| encoding).or(self.charset);
        let is_wide = encoding == Some(UTF_16LE) || encoding == Some(UTF_16BE);
        // Text may hold a stray control character, but in compressed data about one byte in ten is one.
        let controls = start.iter().filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count();
        if !is_wide && controls * 25 > start.len() {
            return Err(binary("binary data"));
        }
        Ok(self.stated.unwrap_or_else(|| sniff(start)))
    }
}

fn is_text(subtype: &str) -> bool {
    let last = subtype.rsplit('+').next().unwrap_or_default().trim_start_matches("x-");
    TEXT_SUBTYPES.split(' ').any(|known| known == last)
}

fn sniff(start: &[u8]) -> Format {
    let start = String::from_utf8_lossy(start).to_ascii_lowercase();
    let is_markup = start.trim_start_matches('\u{feff}').trim_start().starts_with('<');
    let is_html = ["<!doctype html", "<html", "<head>", "<body"].iter().any(|tag| start.contains(tag));
    if is_markup && is_html { Format::Html } else { Format::Text }
}

fn binary(what: &str) -> Error {
    Error::new(format!(
        "The URL holds {what}, and this tool reads only HTML and text. Look for an HTML or text version."
    ))
}
