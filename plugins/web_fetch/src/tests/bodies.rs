use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use toolcell_sdk::Result;
use toolcell_sdk::testing::HttpResponse;

use super::{fails, read, typed};
use crate::document::MAX_BYTES;

const BROTLI_40_AS: &[u8] = b"\x1b\x27\x00\xf8\x25\xc2\xa2\x8c\x00\xc0";
const BROTLI_16_MIB_OF_AS: &[u8] = b"\xcb\xff\xff\x3f\xf8\x25\xc2\xe2\xb1\x40\x20\xf7\xfe\x2f\xff\xff\xff\xf0\x4b\x00\xc4\x61\x11\x80\xee\xfd\x1f";

fn all(mut source: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    all(GzEncoder::new(bytes, Compression::fast()))
}

fn packed(coding: &str, bytes: &[u8]) -> Result<String> {
    read(typed("text/plain", bytes).header("content-encoding", coding))
}

#[test]
fn each_compression_is_undone() {
    let plain = &[b'a'; 40][..];
    for (coding, bytes) in [
        ("GZIP", gzip(plain)),
        ("deflate", all(ZlibEncoder::new(plain, Compression::fast()))),
        ("deflate", all(DeflateEncoder::new(plain, Compression::fast()))),
        ("br", BROTLI_40_AS.into()),
        ("br, gzip", gzip(BROTLI_40_AS)),
        ("identity", plain.into()),
    ] {
        assert_eq!(packed(coding, &bytes).unwrap().as_bytes(), plain, "{coding}");
    }
}

#[test]
fn a_body_is_read_and_inflated_only_to_the_bound() {
    let long = vec![b'a'; MAX_BYTES + 9];
    for (coding, bytes) in [("br", BROTLI_16_MIB_OF_AS), ("gzip", &gzip(&long)), ("identity", &long)] {
        assert!(packed(coding, bytes).unwrap().contains(&format!(" of {MAX_BYTES}.")), "{coding}");
    }
}

#[test]
fn a_damaged_body_is_an_error() {
    fails(packed("gzip", &gzip(b"some text")[..14]), "not valid gzip");
    fails(packed("zstd", b"x"), "unknown compression");
    fails(packed("gzip, gzip, gzip", &gzip(&gzip(&gzip(b"x")))), "too many times");
    fails(read(typed("text/plain", "half").cut_short()), "ended before");
}

#[test]
fn the_charset_comes_from_the_mark_then_the_header_then_the_page() {
    let cases: [(&str, &[u8], &str); 12] = [
        ("text/html; charset=koi8-r", b"\xef\xbb\xbf\xc3\xa9", "é"),
        ("text/plain", b"\xff\xfeh\0\xe9\0", "hé"),
        ("text/html; Charset=\"Shift_JIS\"", b"<meta charset=utf-8>\x93\xfa\x96\x7b", "日本"),
        ("text/html", b"<!-- <meta charset=gbk> --><meta charset=windows-1251>\xe4\xe0", "да"),
        (
            "text/html; charset=x",
            b"<meta http-equiv=Content-Type content='text/html; charset=koi8-r'>\xc4\xc1",
            "да",
        ),
        ("text/html", b"<meta charset=utf-16>\xc3\xa9", "é"),
        ("text/xml", b"<?xml encoding='koi8-r'?>\xc4\xc1", "<?xml encoding='koi8-r'?>да"),
        ("text/html; charset=koi8-r, text/html", b"\xc4\xc1", "да"),
        ("text/html", b"\xc3\xa9\xff\xc3\xa9", "é\u{fffd}é"),
        ("text/html", b"cut \xe6\x97", "cut \u{fffd}"),
        ("text/html", b"caf\xe9s", "cafés"),
        ("text/html", b"caf\xc3\xa9", "café"),
    ];
    for (media_type, bytes, text) in cases {
        assert_eq!(read(typed(media_type, bytes)).unwrap(), text);
    }
}

#[test]
fn text_types_pass_unchanged() {
    for media_type in ["text/csv", "application/json", "application/atom+xml", "application/x-yaml", ""] {
        assert_eq!(read(typed(media_type, "<b>a</b>  b")).unwrap(), "<b>a</b>  b");
    }
}

#[test]
fn html_without_a_type_is_recognised() {
    assert_eq!(read(HttpResponse::new(200).body("\n<!DOCTYPE html><h1>A")).unwrap(), "# A");
}

#[test]
fn binary_files_are_refused_whatever_their_label() {
    fails(read(typed("image/png", "").cut_short()), "holds image/png");
    fails(read(typed("text/html", "%PDF-1.7")), "holds application/pdf");
    fails(read(typed("application/octet-stream", *b"PK\x03\x04\0\0")), "holds binary data");
}

#[test]
fn a_failing_status_says_what_to_do() {
    fails(read(HttpResponse::new(404)), "Check the URL");
    fails(read(HttpResponse::new(403)), "needs a sign-in");
    fails(read(HttpResponse::new(302)), "status 302");
    fails(read(HttpResponse::new(429).header("retry-after", "7")), "in 7 s");
    let date = "Fri, 01 Jan 2027 00:00:00 GMT";
    fails(read(HttpResponse::new(503).header("retry-after", date)), &format!("after {date}"));
    assert_eq!(read(HttpResponse::new(500)).unwrap_err().usage()["web_fetch_requests"], 1);
}
