use serde_json::{Value, json};
use toolcell_wire::{Definition, Format, ImageType, tool_list};

fn listed(format: Format, schema: Value, examples: &[Value]) -> Value {
    let tool =
        Definition { name: "find", description: "Finds.", input_schema: &schema, input_examples: examples };
    tool_list(format, &[tool], false).remove(0)
}

#[test]
fn each_format_has_its_own_envelope() {
    let schema = json!({"type": "object", "properties": {"q": {"type": "string"}}});
    let examples = [json!({"q": "cats"})];
    let description = "Finds.\n\nExample inputs:\n{\"q\":\"cats\"}";
    assert_eq!(
        Format::ALL.map(|format| listed(format, schema.clone(), &examples)),
        [
            json!({"name": "find", "description": "Finds.", "input_schema": schema, "input_examples": examples}),
            json!({"type": "function", "function": {"name": "find", "description": description, "parameters": schema}}),
            json!({"type": "function", "name": "find", "description": description, "parameters": schema, "strict": false}),
        ]
    );
}

#[test]
fn a_loose_schema_loses_only_its_dialect_and_gains_properties() {
    let schema = json!({"$schema": "draft", "type": "object", "$defs": {"a": true}, "minProperties": 1});
    let tool = listed(Format::Anthropic, schema, &[]);
    assert_eq!(
        tool["input_schema"],
        json!({"type": "object", "$defs": {"a": true}, "minProperties": 1, "properties": {}})
    );
    assert_eq!(tool.get("input_examples"), None);
}

#[test]
fn every_array_gets_items_for_openai_and_data_is_left_alone() {
    let schema = |bare: Value| {
        let with_type = |kind: Value| {
            let mut schema = bare.clone();
            schema["type"] = kind;
            schema
        };
        let array = with_type(json!("array"));
        json!({"type": "object", "$defs": {"list": array}, "properties": {
            "type": with_type(json!(["array", "null"])),
            "nested": {"type": "array", "items": {"anyOf": [array, {"type": "string"}]}},
            "map": {"type": "object", "additionalProperties": array, "default": {"type": "array"}},
        }})
    };
    let (bare, filled) = (schema(json!({})), schema(json!({"items": {}})));
    assert_eq!(listed(Format::OpenAiResponses, bare.clone(), &[])["parameters"], filled);
    assert_eq!(listed(Format::OpenAiChat, bare.clone(), &[])["function"]["parameters"], filled);
    assert_eq!(listed(Format::Anthropic, bare.clone(), &[])["input_schema"], bare);
}

#[test]
fn a_format_has_one_name_everywhere() {
    for format in Format::ALL {
        assert_eq!(format.to_string().parse(), Ok(format));
        assert_eq!(json!(format), format.to_string());
    }
    assert_eq!(
        "openai".parse::<Format>().unwrap_err().to_string(),
        "unknown format \"openai\"; use one of anthropic, openai-chat, openai-responses"
    );
}

#[test]
fn media_types_are_read_without_case_or_parameters() {
    assert_eq!(ImageType::from_media_type("Image/JPEG; q=1"), Some(ImageType::Jpeg));
    assert_eq!(ImageType::from_media_type("image/svg+xml"), None);
}
