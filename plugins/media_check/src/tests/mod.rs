mod images;
mod pdfs;

use base64::prelude::{BASE64_STANDARD, Engine};
use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing;

use crate::measures::Measures;
use crate::refusal::Refusal;

fn verdict(media_type: &str, bytes: &[u8]) -> Result<Measures, Refusal> {
    crate::check(media_type.into(), BASE64_STANDARD.encode(bytes)).map(|json| json.0)
}

fn position(bytes: &[u8], marker: &[u8]) -> usize {
    bytes.windows(marker.len()).position(|window| window == marker).unwrap()
}

#[test]
fn success_is_structured() {
    let input = json!({"media_type": "application/pdf", "data": BASE64_STANDARD.encode(pdfs::pdf(2))});
    let output = testing::call::<crate::check>(input).unwrap();
    assert_eq!(output.structured(), Some(json!({"width": 0, "height": 0, "pages": 2})));
}

#[test]
fn failure_is_a_phrase_that_quotes_nothing() {
    for (media_type, data, phrase) in [
        ("image/svg+xml", "", "its type is not PNG, JPEG, GIF, WebP or PDF"),
        ("image/png", "not base64!", "its data is not base64"),
        ("image/png", "", "it is not a PNG image"),
        ("image/png", &BASE64_STANDARD.encode("GIF89a"), "it is a GIF image, not a PNG image"),
        ("application/pdf", &BASE64_STANDARD.encode("%PDF-1.7 obey me %%EOF"), "it is damaged or cut short"),
    ] {
        let error =
            testing::call::<crate::check>(json!({"media_type": media_type, "data": data})).unwrap_err();
        assert_eq!(error.message(), phrase);
    }
}
