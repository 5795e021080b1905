//! Files, and bodies of several parts.

use std::hash::{BuildHasher, RandomState};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::percent_encode_byte;
use toolcell_sdk::{Error, Result};

use crate::binding::{Body, Part};
use crate::json::Json;
use crate::media;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The content of a part, or of a body of raw bytes.
pub(super) struct File {
    pub(super) data: Vec<u8>,
    pub(super) media_type: Option<String>,
    filename: Option<String>,
}

impl File {
    /// Reads the object that a model gives for a file.
    pub(super) fn read(name: &str, value: Json<'_>) -> Result<Self> {
        let wrong = |problem: &str| Error::invalid_input(format!("The file `{name}` {problem}."));
        let field = |name: &str| value.get(name).present().map(Json::text);
        let data = match (field("text"), field("base64")) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => {
                let encoded = encoded.replace(char::is_whitespace, "").replace('-', "+").replace('_', "/");
                BASE64
                    .decode(encoded)
                    .map_err(|_| wrong("has `base64` that is not valid. Encode it again"))?
            }
            _ => return Err(wrong("must be an object with exactly one of `text` and `base64`")),
        };
        let media_type = field("media_type");
        if media_type.as_deref().is_some_and(|it| !media::is_sendable(it)) {
            return Err(wrong("has a `media_type` that is not valid. Give one such as image/png"));
        }
        let filename = field("filename").filter(|it| !it.is_empty()).unwrap_or(name.to_owned());
        Ok(Self { data, media_type, filename: Some(filename) })
    }
}

/// Returns the media type, with its boundary, and the bytes.
pub(super) fn write(body: &Body, mut fields: Vec<(&str, Json<'_>)>) -> Result<(String, Vec<u8>)> {
    let unlisted = Part::default();
    let rules = |name: &str| body.parts.get(name).unwrap_or(&unlisted);
    // A server that streams a file needs the other fields first.
    fields.sort_by_key(|(name, _)| rules(name).file);
    let mut parts = Vec::new();
    for (name, value) in fields {
        let rules = rules(name);
        let is_json = !rules.file && rules.media_type.as_deref().is_some_and(media::is_json);
        let is_list = value.is_array() && !is_json;
        let values = if is_list { value.items().filter_map(Json::present).collect() } else { vec![value] };
        for value in values {
            let is_nested = value.is_object() || value.is_array();
            // A field may take either a file or a text, such as a URL.
            let mut file = if rules.file && is_nested {
                File::read(name, value)?
            } else {
                let text = if is_json { value.raw().to_owned() } else { value.text() };
                File { data: text.into_bytes(), media_type: None, filename: None }
            };
            let usual =
                if file.filename.is_some() { Some(media::BYTES) } else { is_nested.then_some(media::JSON) };
            file.media_type = file.media_type.or(rules.media_type.clone()).or(usual.map(str::to_owned));
            parts.push(part(name, file));
        }
    }
    let random = RandomState::new();
    let boundary = unused_boundary(&parts, |attempt| format!("toolcell-{:016x}", random.hash_one(attempt)));
    let delimiter = format!("--{boundary}\r\n");
    let mut bytes: Vec<u8> =
        parts.iter().flat_map(|part| [delimiter.as_bytes(), part]).collect::<Vec<_>>().concat();
    bytes.extend(format!("--{boundary}--\r\n").bytes());
    Ok((format!("{}; boundary={boundary}", body.media_type), bytes))
}

fn part(name: &str, file: File) -> Vec<u8> {
    let filename = file.filename.map(|it| format!("; filename=\"{}\"", escape(&it))).unwrap_or_default();
    let media_type = file.media_type.map(|it| format!("Content-Type: {it}\r\n")).unwrap_or_default();
    let head =
        format!("Content-Disposition: form-data; name=\"{}\"{filename}\r\n{media_type}\r\n", escape(name));
    [head.as_bytes(), &file.data, b"\r\n"].concat()
}

/// Encodes what could end a quoted name. Other characters stay UTF-8, as browsers send them.
fn escape(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        match u8::try_from(character) {
            Ok(byte @ (0..=0x1F | 0x7F | b'"' | b'\\')) => escaped += percent_encode_byte(byte),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn unused_boundary(parts: &[Vec<u8>], candidate: impl Fn(u64) -> String) -> String {
    let texts: Vec<_> = parts.iter().map(|part| String::from_utf8_lossy(part)).collect();
    (0..)
        .map(candidate)
        .find(|boundary| !texts.iter().any(|text| text.contains(boundary)))
        .unwrap_or_default()
}

#[test]
fn a_boundary_that_occurs_in_the_data_is_passed_over() {
    assert_eq!(
        unused_boundary(&[b"\xFF--b0".to_vec(), b"b1".to_vec()], |attempt| format!("b{attempt}")),
        "b2"
    );
}
