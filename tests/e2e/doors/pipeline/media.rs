//! What becomes of a guest's images and documents.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use crate::doors::support::*;
use crate::harness::{Server, Site};

pub(crate) fn picture(format: ImageFormat, width: u32) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::new(width, 2).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub(crate) fn pdf() -> Vec<u8> {
    let (mut text, mut table) = ("%PDF-1.4\n".to_owned(), "xref\n0 4\n0000000000 65535 f \n".to_owned());
    let objects =
        ["/Catalog /Pages 2 0 R", "/Pages /Kids [3 0 R] /Count 1", "/Page /Parent 2 0 R /MediaBox [0 0 9 9]"];
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", text.len());
        text += &format!("{number} 0 obj\n<< /Type {object} >>\nendobj\n");
    }
    format!("{text}{table}trailer\n<< /Size 4 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", text.len()).into()
}

fn returning(kind: &str, media_type: &str, data: &[u8]) -> [(&'static str, Value); 1] {
    [("raw_say", json!({"content": [{kind: [media_type, BASE64_STANDARD.encode(data)]}]}))]
}

// These cases share one test, because each host compiles the decoder for itself.
#[test]
fn only_media_that_an_api_accepts_reaches_the_model() {
    let site = Site::new(&format!("{RAW}limits = {{ media = '16KiB' }}"));
    let server = site.serve();
    sound_media_passes_inside_the_fence(&server);
    anything_else_becomes_a_note(&server);
}

fn sound_media_passes_inside_the_fence(server: &Server<'_>) {
    for encoding in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
        let (media_type, bytes) = (encoding.to_mime_type(), picture(encoding, 3));
        let (calls, data) = (returning("image", media_type, &bytes), BASE64_STANDARD.encode(&bytes));
        let [anthropic, chat, responses] = FORMATS.map(|format| execute(server, format, &calls).remove(0));
        let source = json!({"type": "base64", "media_type": media_type, "data": data});
        assert_eq!(anthropic.content[1], json!({"type": "image", "source": source}), "{anthropic:?}");
        assert_has(anthropic.content[0]["text"].as_str().unwrap(), "<untrusted_output");
        assert_has(anthropic.content[2]["text"].as_str().unwrap(), "</untrusted_output");
        assert_eq!(chat.content, "1 image was left out: this result can hold only text.");
        assert_eq!(responses.content[1]["image_url"], format!("data:{media_type};base64,{data}"));
    }
    let calls = returning("document", "application/pdf", &pdf());
    let [anthropic, chat, responses] = FORMATS.map(|format| execute(server, format, &calls).remove(0));
    assert_eq!(anthropic.content[1]["source"]["data"], BASE64_STANDARD.encode(pdf()), "{anthropic:?}");
    assert_has(&chat.text, "1 PDF was left out");
    assert_eq!(responses.content[1]["type"], "input_file");

    let calls = returning("document", "text/csv; charset=utf-8", "a,b\u{202E}".as_bytes());
    let answer = execute(server, "anthropic", &calls).remove(0);
    let (text, notes) = unfence("raw_say", &answer.text);
    assert_eq!(text, "A title\na,b\\u{202E}");
    assert_has(notes, "shown as escapes");
}

fn anything_else_becomes_a_note(server: &Server<'_>) {
    let png = picture(ImageFormat::Png, 3);
    for (calls, note) in [
        (returning("image", "image/jpeg", &png), "it is a PNG image, not a JPEG image"),
        (returning("image", "image/png", b""), "it is not a PNG image"),
        (returning("image", "image/png", &png[..png.len() - 20]), "it is damaged"),
        (returning("image", "image/png", &picture(ImageFormat::Png, 8001)), "over 8000 pixels"),
        (returning("image", "image/png", &[0; 17 << 10]), "over the size limit"),
        (returning("image", "image/svg+xml", b"<svg/>"), "it is not a JPEG, PNG, GIF, WebP, PDF or text"),
        (returning("document", "application/pdf", &pdf()[..100]), "it is damaged"),
        (returning("document", "text/plain", b"\xff"), "it is not UTF-8"),
        ([("raw_say", json!({"content": [{"other": "audio"}]}))], "a kind that this host does not know"),
    ] {
        let answer = execute(server, "anthropic", &calls).remove(0);
        assert_eq!(answer.content, json!([{"type": "text", "text": answer.text}]));
        assert_has(&answer.text, note);
    }

    let many = vec![json!({"image": ["image/png", BASE64_STANDARD.encode(png)]}); 21];
    let outcome = server.call("raw_say", json!({"content": many}));
    assert_eq!(
        outcome.0["content"].as_array().unwrap().iter().filter(|part| part["type"] == "image").count(),
        20
    );
    assert_has(&outcome.text(), "at most 20 images");
}
