use toolcell_sdk::Content;

use super::*;

const WITH_SCHEMA: &str = r#"{"stateless":true,"has_output_schema":true}"#;

fn answering(result: impl ToString) {
    let result = result.to_string();
    stateless(move |seen| seen.result(&result));
}

#[test]
fn every_kind_of_content_is_carried_or_noted() {
    let blob = |kind: &str, blob: &str| {
        let resource = json!({"uri": "a:b", "mimeType": kind, "blob": blob});
        json!({"type": "resource", "resource": resource})
    };
    let text = Content::text;
    for (block, part) in [
        (json!({"type": "text", "text": "plain"}), text("plain")),
        (
            json!({"type": "image", "mimeType": "IMAGE/PNG; a=b", "data": "YW\nI"}),
            Content::image("image/png", "ab"),
        ),
        (
            json!({"type": "image", "mimeType": "image/jpg", "data": "YWI="}),
            Content::image("image/jpeg", "ab"),
        ),
        (
            json!({"type": "image", "data": "%"}),
            text("[An image was left out, because its data is not base64.]"),
        ),
        (
            json!({"type": "audio", "mimeType": "audio/wav", "data": "YWI="}),
            text("[Audio (audio/wav, 2 bytes) was left out, because it cannot be shown.]"),
        ),
        (
            json!({"type": "resource_link", "uri": "a:b", "name": "Notes", "description": "Old ones"}),
            text("[Link to the resource a:b | Notes | Old ones]"),
        ),
        (
            json!({"type": "resource", "resource": {"uri": "a:b", "text": "ab"}}),
            text("[The resource a:b]\nab"),
        ),
        (blob("application/ld+json", "e30="), text("[The resource a:b]\n{}")),
        (blob("application/pdf", "YWI="), Content::document("application/pdf", "ab", "a:b")),
        (blob("image/gif", "YWI="), Content::image("image/gif", "ab")),
        (
            blob("text/plain", "/w=="),
            text("[The resource a:b (text/plain, 1 bytes) was left out, because it cannot be shown.]"),
        ),
        (json!({"type": "video"}), text("[A part of the unknown kind \"video\" was left out.]")),
        (json!({"type": "text", "text": 7}), text("[A malformed part was left out.]")),
        (json!(null), text("[A malformed part was left out.]")),
    ] {
        answering(json!({"content": [block]}));
        assert_eq!(call(STATELESS).unwrap().content(), [part]);
    }
}

#[test]
fn parts_beyond_the_limit_are_counted() {
    answering(json!({"content": vec![json!({"type": "text", "text": "a"}); 2000]}));
    assert!(call_text(STATELESS).ends_with("a\n[1010 more parts were left out.]"));
}

#[test]
fn structured_output_is_exact_and_always_reaches_the_model() {
    let value = r#"{"id":123456789012345678901234567890,"ratio":0.10000000000000000000001}"#;
    answering(format!(r#"{{"structuredContent":{value}}}"#));
    assert_eq!(call(STATELESS).unwrap(), Output::new().with_structured(value));
    answering(format!(r#"{{"content":[{{"type":"text","text":"Two."}}],"structuredContent":{value}}}"#));
    assert_eq!(
        call(STATELESS).unwrap(),
        Output::text("Two.").with(Content::text(value)).with_structured(value)
    );
    answering(format!(r#"{{"content":[{{"type":"video"}}],"structuredContent":{value}}}"#));
    assert!(call_text(STATELESS).starts_with(value));
}

#[test]
fn a_structured_result_that_the_text_already_holds_is_not_repeated() {
    let long = json!({"a": "a".repeat(300_000)});
    for (texts, structured) in [
        (vec!["Two.", "{ \"b\": 2, \"a\": 1 }"], json!({"a": 1, "b": 2})),
        (vec!["Lamp"], json!({"result": "Lamp"})),
        (vec!["7"], json!({"result": 7})),
        (vec!["Lamp", "{\"a\": 1}"], json!({"result": ["Lamp", {"a": 1}]})),
        (vec![&long.to_string()], long.clone()),
    ] {
        let content = Vec::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
        answering(json!({"content": content, "structuredContent": structured}));
        assert_eq!(call_text(STATELESS), texts.join("\n"));
    }
    answering(json!({"content": [{"type": "text", "text": "Long."}], "structuredContent": long}));
    assert_eq!(call_text(STATELESS), format!("Long.\n{long}"));
}

#[test]
fn text_stands_in_for_a_structured_result_only_under_a_schema() {
    stateless(|seen| seen.result(json!({"tools": [{"name": "a", "outputSchema": {"type": "integer"}}]})));
    let tool = discover().unwrap().tools.remove(0);
    assert_eq!((tool.output_schema.as_deref(), &*tool.binding), (Some(r#"{"type":"integer"}"#), WITH_SCHEMA));

    answering(json!({"content": [{"type": "text", "text": "7"}], "structuredContent": null}));
    assert_eq!(call(WITH_SCHEMA).unwrap().structured(), Some(json!(7)));
    assert_eq!(call(STATELESS).unwrap().structured(), None);
    answering(json!({"structuredContent": null}));
    assert_eq!(call(WITH_SCHEMA).unwrap().structured(), Some(json!(null)));
}

#[test]
fn a_tools_error_keeps_its_words() {
    let image = json!({"type": "image", "mimeType": "image/png", "data": ""});
    answering(json!({"isError": true, "content": [{"type": "text", "text": "No such note."}, image]}));
    assert!(call_error(WITH_SCHEMA).starts_with("No such note.\n[An image or a file was left out"));
    answering(json!({"isError": true, "structuredContent": {"why": "gone"}}));
    assert_eq!(call_error(STATELESS), r#"{"why":"gone"}"#);
}

#[test]
fn what_is_no_result_is_an_error() {
    for result in [r#""text""#, r#"{"content":"text"}"#] {
        answering(result);
        assert_has(&call_error(STATELESS), "not a tool's result");
    }
}

#[test]
fn half_an_emoji_and_a_bom_spoil_nothing() {
    stateless(|seen| {
        let result = r#"{"content":[{"type":"text","text":"\ud83d\ude00 \\ud83d \uDE00 \ud83d"}]}"#;
        HttpResponse::new(200).body(format!("\u{feff}{}\r\n", seen.answer(result)))
    });
    assert_eq!(call_text(STATELESS), "😀 \\ud83d \u{fffd} \u{fffd}");
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let deep = format!("{}{}", "[".repeat(500_000), "]".repeat(500_000));
    answering(format!(r#"{{"content":[{deep}],"_meta":{deep}}}"#));
    assert_eq!(call_text(STATELESS), "[A malformed part was left out.]");
}
