//! Reads and decompresses a response, up to a bound.

use std::io::{self, Read};

use brotli_decompressor::Decompressor;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use toolcell_sdk::http::Response;
use toolcell_sdk::{Error, Result};

use crate::document::{MAX_BYTES, one_line};

/// The most layers of compression. Each may inflate to the size limit, so their number is limited too.
const MAX_CODINGS: usize = 2;

pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    pub(super) is_cut: bool,
}

pub(super) fn read(response: Response) -> Result<Body> {
    let codings: Vec<_> = response
        .headers()
        .filter(|(name, _)| *name == "content-encoding")
        .flat_map(|(_, value)| value.split(','))
        .map(|coding| coding.trim().to_ascii_lowercase())
        // Some servers put a charset here.
        .filter(|coding| !matches!(coding.as_str(), "" | "identity" | "none" | "utf-8"))
        .collect();
    if codings.len() > MAX_CODINGS {
        return Err(unreadable("is compressed too many times"));
    }
    let (body, outcome) = bounded(response);
    outcome?;
    codings.iter().rev().try_fold(body, |body, coding| inflate(body, coding))
}

fn inflate(packed: Body, coding: &str) -> Result<Body> {
    let bytes = packed.bytes.as_slice();
    let (body, outcome) = match coding {
        _ if bytes.is_empty() => return Ok(packed),
        "gzip" | "x-gzip" => bounded(MultiGzDecoder::new(bytes)),
        "deflate" if has_zlib_header(bytes) => bounded(ZlibDecoder::new(bytes)),
        // Many servers send raw deflate, although the standard asks for a zlib wrapper.
        "deflate" => bounded(DeflateDecoder::new(bytes)),
        "br" => bounded(Decompressor::new(bytes, 32 << 10)),
        _ => return Err(unreadable(&format!("has the unknown compression {:?}", one_line(coding, 40)))),
    };
    if outcome.is_err() && !packed.is_cut {
        return Err(unreadable(&format!("is not valid {coding} data")));
    }
    Ok(Body { is_cut: body.is_cut || packed.is_cut, ..body })
}

/// Reads up to the size limit, and returns what came before any failure as well as the failure.
fn bounded(source: impl Read) -> (Body, io::Result<usize>) {
    let mut bytes = Vec::new();
    let outcome = source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    let is_cut = bytes.len() > MAX_BYTES;
    bytes.truncate(MAX_BYTES);
    bytes.shrink_to_fit();
    (Body { bytes, is_cut }, outcome)
}

fn has_zlib_header(bytes: &[u8]) -> bool {
    matches!(*bytes, [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}

fn unreadable(problem: &str) -> Error {
    Error::new(format!("The response {problem}. Use another source."))
}
