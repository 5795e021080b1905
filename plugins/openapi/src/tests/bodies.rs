use serde_json::json;

use super::*;

fn post(content: Value) -> FoundTool {
    let parameters = json!([{"name": "q", "in": "query"}]);
    tool(
        "post",
        "/",
        json!({"parameters": parameters, "requestBody": {"required": true, "content": content}}),
    )
}

fn body(tool: &FoundTool, input: impl ToString) -> (String, String) {
    let request = sent(tool, input);
    (request.header("content-type").unwrap().to_owned(), String::from_utf8_lossy(&request.body).into_owned())
}

#[test]
fn json_is_preferred_and_keeps_its_numbers_and_nulls() {
    let schema = json!({"properties": {"a b": {}, "c": {}}});
    let tool = post(json!({"application/xml": {}, "application/merge-patch+json": {"schema": schema}}));
    let (media_type, text) = body(&tool, r#"{"a_b": 0.10000000000000000000001, "c": null, "q": 1}"#);
    assert_eq!(media_type, "application/merge-patch+json");
    assert_eq!(text, r#"{"a b":0.10000000000000000000001,"c":null}"#);
    assert_eq!(body(&tool, "{}").1, "{}");
    let list = post(json!({"*/*": {"schema": {"type": "array"}}}));
    assert_eq!(body(&list, r#"{"body": [1.0]}"#), ("application/json".into(), "[1.0]".into()));
}

#[test]
fn a_form_follows_its_encoding_and_keeps_each_value_in_its_field() {
    let schema = json!({"properties": {"a": {}, "deep": {}, "json": {}, "free": {}}});
    let encoding = json!({"deep": {"style": "deepObject"}, "json": {"contentType": "application/json"}});
    let tool = post(json!({"application/x-www-form-urlencoded": {"schema": schema, "encoding": encoding}}));
    let input = json!({"a": ["x&y=", 2], "deep": {"k": 1}, "json": [1], "free": null});
    assert_eq!(body(&tool, input).1, "a=x%26y%3D&a=2&deep%5Bk%5D=1&json=%5B1%5D");
    for input in [json!({"free": {"a": 1}}), json!({"free": {"q": 1}}), json!({"_method": "DELETE"})] {
        assert!(refusal(&tool, input).contains("another parameter"));
    }
}

#[test]
fn a_multipart_body_carries_files_as_text_or_base64() {
    let file = json!({"type": "string", "format": "binary"});
    let optional = json!({"anyOf": [{"type": "string", "contentMediaType": "image/png"}, {"type": "null"}]});
    let properties =
        json!({"files": {"type": "array", "items": file}, "icon": optional, "tags": {}, "meta": {}});
    let content =
        json!({"schema": {"properties": properties}, "encoding": {"icon": {"contentType": "image/png"}}});
    let tool = post(json!({"multipart/form-data": content}));
    assert_eq!(
        schema(&tool)["properties"]["files"]["items"]["properties"]["base64"],
        json!({"type": "string"})
    );
    let files = json!([{"text": "one", "filename": "a\"\r\nb.txt", "media_type": "text/plain"}]);
    let input = json!({"files": files, "icon": {"base64": "dHdv"}, "tags": ["x", 1], "meta": {"k": 1}});
    let (media_type, text) = body(&tool, input);
    let boundary = media_type.strip_prefix("multipart/form-data; boundary=").unwrap();
    let parts = [
        "\"tags\"\n\nx",
        "\"tags\"\n\n1",
        "\"meta\"\nContent-Type: application/json\n\n{\"k\":1}",
        "\"files\"; filename=\"a%22%0D%0Ab.txt\"\nContent-Type: text/plain\n\none",
        "\"icon\"; filename=\"icon\"\nContent-Type: image/png\n\ntwo",
    ];
    let parts =
        parts.map(|part| format!("--{boundary}\nContent-Disposition: form-data; name={part}\n")).concat();
    assert_eq!(text, format!("{parts}--{boundary}--\n").replace('\n', "\r\n"));
    for file in [json!({}), json!({"base64": "!"}), json!({"text": "", "media_type": "a/b\r\nx: y"})] {
        assert!(refusal(&tool, json!({"icon": file})).contains("The file `icon`"));
    }
}

#[test]
fn text_and_bytes_are_sent_as_they_are() {
    assert_eq!(
        body(&post(json!({"text/csv": {}})), json!({"body": "a,b"})),
        ("text/csv".into(), "a,b".into())
    );
    let input = json!({"body": {"base64": "AP8", "media_type": "image/gif"}});
    for (declared, expected) in [("image/png", "image/png"), ("image/*", "image/gif")] {
        let request = sent(&post(json!({declared: {}})), &input);
        assert_eq!((request.header("content-type"), &*request.body), (Some(expected), &[0, 255][..]));
    }
}

#[test]
fn a_merge_patch_can_remove_a_field() {
    let inner = json!({"type": "object", "properties": {"b": {"type": "string"}}});
    let content = json!({"application/merge-patch+json": {"schema": {"properties": {"a": inner}}}});
    let patch = tool("patch", "/a", json!({"requestBody": {"content": content}}));
    let a = &schema(&patch)["properties"]["a"];
    assert_eq!([&a["type"][1], &a["properties"]["b"]["type"][1]], ["null"; 2]);
    assert_eq!(sent(&patch, json!({"a": null})).body, br#"{"a":null}"#);
}

#[test]
fn multipart_is_chosen_over_json_only_for_a_file() {
    for (format, media_type) in [("binary", "multipart/form-data"), ("date", "application/json")] {
        let schema = json!({"schema": {"properties": {"a": {"type": "string", "format": format}, "b": {}}}});
        let content = json!({"application/json": schema, "multipart/form-data": schema});
        let request =
            sent(&tool("post", "/a", json!({"requestBody": {"content": content}})), json!({"b": 1}));
        assert!(request.header("content-type").unwrap().starts_with(media_type));
    }
}

#[test]
fn two_objects_of_a_form_cannot_write_the_same_key() {
    let schema = json!({"properties": {"home": {"type": "object"}, "work": {"type": "object"}}});
    let content = json!({"application/x-www-form-urlencoded": {"schema": schema}});
    let form = tool("post", "/a", json!({"requestBody": {"content": content}}));
    assert!(
        refusal(&form, json!({"home": {"city": "A"}, "work": {"city": "B"}})).contains("would set `city`")
    );
    assert_eq!(sent(&form, json!({"home": {"city": "A"}, "work": {"zip": 1}})).body, b"city=A&zip=1");
}
