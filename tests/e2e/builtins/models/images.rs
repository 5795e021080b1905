//! `image_generation`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Provider;
use crate::gateway::{Api, Client, assert_has, drive};

const IMAGES: &str = "[plugins.image_generation]\nsource = 'builtin:image_generation'\n";

fn png() -> Vec<u8> {
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(3, 2).write_to(&mut png, image::ImageFormat::Png).unwrap();
    png.into_inner()
}

pub(super) fn drawn_by(model: &str) -> Value {
    match model {
        "openai-chat-link" => json!({"url": "https://images.example.com/1.png"}),
        "openai-chat-junk" => json!({"b64_json": "anVuaw=="}),
        _ => json!({"b64_json": BASE64_STANDARD.encode(png())}),
    }
}

#[test]
fn the_official_sdks_get_an_image_made_to_their_parameters_and_kept_as_a_file() {
    let provider = Provider::start();
    let dirs = "dirs = [{ host = 'data', guest = '/images', access = 'write' }]";
    let stage = provider.stage(&format!("{IMAGES}models = ['openai-responses']\n{dirs}"));
    let parameters = json!({"quality": "high", "aspect_ratio": "16:9", "output_format": "webp"});
    let tools = json!([{"type": "toolcell:image_generation", "parameters": parameters}]);
    let plan = json!([{"calls": [["image_generation", {"description": "A cat"}]]}, {"recite": true}]);
    for driven in drive(&stage.site.serve(), tools, plan) {
        let name =
            driven.text.split("saved as /images/").nth(1).unwrap().split_inclusive(".png").next().unwrap();
        assert_eq!(std::fs::read(stage.site.path("data").join(name)).unwrap(), png());
        let counted = ["requests", "input_tokens", "output_tokens"]
            .map(|name| &driven.counters[format!("image_generation_{name}")]);
        assert_eq!(counted, [1, 20, 5]);
    }
    let expected = json!({"model": "openai-responses", "prompt": "A cat", "size": "1536x1024", "quality": "high", "output_format": "webp"});
    assert_eq!(provider.take_bodies(), vec![expected; 6]);
    assert_has(&stage.vendor.bodies()[1].to_string(), &[r#""media_type":"image/png""#]);
}

#[test]
fn a_link_is_passed_on_and_what_cannot_work_is_explained() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{IMAGES}models = ['openai-chat*', 'anthropic']"));
    let server = stage.site.serve();
    let draw = |model: &str| server.call("image_generation", json!({"prompt": "A cat", "model": model}));
    assert_eq!(draw("openai-chat").expect("ok").0["content"][1]["type"], "image");
    assert_has(&draw("openai-chat-link").expect("ok").text(), &["https://images.example.com/1.png"]);
    assert_has(&draw("openai-chat-junk").expect("tool_error").text(), &["not an image"]);
    assert_has(&draw("anthropic").expect("denied").text(), &["in an API that can do this"]);
    draw("openai-responses").expect("denied");
    server.call("image_generation", json!({})).expect("invalid_input");
    assert_eq!(provider.take_bodies().len(), 3);

    for (field, value) in [("aspect_ratio", "wide"), ("output_format", "tiff")] {
        let tools = json!([{"type": "toolcell:image_generation", "parameters": {field: value}}]);
        Client::new(&server, Api::Chat, false).with("tools", tools).write(json!([])).send().fails(400, field);
    }
}
