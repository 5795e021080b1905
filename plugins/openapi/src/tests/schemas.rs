use serde_json::json;

use super::*;

fn post(schema: Value) -> Value {
    json!({"post": {"requestBody": {"required": true, "content": {"application/json": {"schema": schema}}}}})
}

fn to(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

#[test]
fn references_lead_to_path_items_parameters_and_bodies() {
    let mut document = document(json!({
        "/a b": {
            "parameters": [{"name": "p", "in": "query"}, {"name": "q", "in": "query"}],
            "post": {
                "parameters": [{"$ref": "#/components/parameters/q", "description": "Near"}],
                "requestBody": {"$ref": "#/components/requestBodies/b"},
            },
        },
        "/c": {"$ref": "#/paths/~1a%20b", "get": {"parameters": [{"$ref": "#/paths/~1a%20b/parameters/1"}]}},
    }));
    document["components"] = json!({
        "parameters": {"q": {"name": "q", "in": "query", "description": "Far", "schema": {"type": "integer"}}},
        "requestBodies": {"b": {"content": {"text/plain": {}}}},
    });
    let found = discover(&document);
    assert_eq!(names(&found), ["post_a_b", "get_c", "post_c"]);
    assert_eq!(fields(&found.tools[2]), ["p", "q", "body"]);
    assert_eq!(schema(&found.tools[2])["properties"]["q"], json!({"type": "integer", "description": "Near"}));
}

#[test]
fn a_schema_carries_only_its_definitions_and_no_read_only_property() {
    let mut document =
        document(json!({"/a": post(json!({"allOf": [to("Node"), {"required": ["id", "name"]}]}))}));
    document["openapi"] = "3.0.3".into();
    let properties = json!({
        "id": to("Id"),
        "name": {"type": "string", "nullable": true, "example": "x"},
        "children": {"type": "array", "items": to("Node")},
    });
    document["components"] = json!({"schemas": {
        "Node": {"type": "object", "properties": properties, "required": ["id"]},
        "Id": {"type": "integer", "readOnly": true},
        "Unused": {},
    }});
    let children = json!({"type": "array", "items": {"$ref": "#/$defs/Node"}});
    let properties = json!({"name": {"type": ["string", "null"]}, "children": children});
    let definitions = json!({"Node": {"type": "object", "properties": properties}});
    let expected =
        json!({"type": "object", "properties": properties, "required": ["name"], "$defs": definitions});
    assert_eq!(schema(&discover(&document).tools[0]), expected);
}

#[test]
fn an_unusable_operation_is_skipped_with_its_reason() {
    let mut document = document(json!({
        "/fine": post(json!({"properties": {"far": {"$ref": "other.json"}, "loop": to("Loop")}})),
        "/external": post(json!({"$ref": "other.json#/Pet"})),
        "/dangling": {"get": {"parameters": [{"$ref": "#/nowhere"}]}},
        "/looping": {"$ref": "#/paths/~1looping"},
        "/{open": {"get": {}},
        "/a/%2e%2E/b": {"get": {}},
    }));
    document["components"] = json!({"schemas": {"Loop": {"allOf": [to("Loop")], "readOnly": false}}});
    let found = discover(&document);
    assert_eq!(names(&found), ["post_fine"]);
    assert_eq!(found.skipped.len(), 5);
    for ((_, reason), expected) in
        found.skipped.iter().zip(["loops", "bundle", "points at nothing", "`{`", "`..`"])
    {
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn a_body_stands_beside_the_parameters_only_if_it_is_an_object_with_other_names() {
    let object = |name: &str| json!({"type": "object", "properties": {name: {}}});
    for (body, expected) in [
        (object("name"), ["id", "name"]),
        (object("id"), ["id", "body"]),
        (json!({"allOf": [object("name"), {"required": ["id"]}]}), ["id", "body"]),
        (json!({"oneOf": [object("a"), object("b")]}), ["id", "body"]),
        (json!({"type": ["object", "array"], "properties": {"a": {}}}), ["id", "body"]),
        (json!({"type": "object"}), ["id", "body"]),
    ] {
        assert_eq!(fields(&discover(&document(json!({"/{id}": post(body)}))).tools[0]), expected);
    }
}

#[test]
fn an_optional_body_requires_nothing() {
    let mut item = post(json!({"properties": {"a": {"type": "string"}}, "required": ["a"]}));
    item["post"]["requestBody"]["required"] = false.into();
    let tool = discover(&document(json!({"/{id}": item}))).tools.remove(0);
    assert_eq!(schema(&tool)["required"], json!(["id"]));
    assert_eq!(schema(&tool)["properties"]["a"], json!({"type": "string"}));
    assert_eq!(sent(&tool, json!({"id": 1})).header("content-type"), None);
}

#[test]
fn no_change_to_a_document_makes_discovery_or_a_call_panic() {
    fn change(value: &mut Value, random: &mut fastrand::Rng) {
        let odd = [
            json!(null),
            json!(true),
            json!(7),
            json!("{é"),
            json!([[]]),
            json!({}),
            to("A"),
            json!({"$ref": "#"}),
        ];
        match value {
            _ if random.u8(..40) == 0 => *value = odd[random.usize(..odd.len())].clone(),
            Value::Array(items) => items.iter_mut().for_each(|item| change(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| change(field, random)),
            _ => {}
        }
    }
    let parameter =
        json!({"name": "q", "in": "query", "style": "deepObject", "schema": to("A"), "description": "D"});
    let form = json!({"schema": to("A"), "encoding": {"f": {"contentType": "image/png"}}});
    let body = json!({"description": "D", "content": {"multipart/form-data": form}});
    let mut original = document(json!({"/{id}": {"parameters": [parameter], "put": {"requestBody": body}}}));
    let properties = json!({"f": {"format": "binary"}, "r": {"readOnly": true}, "a": {"items": to("A")}});
    original["components"] =
        json!({"schemas": {"A": {"allOf": [{"properties": properties}], "required": ["f"]}}});
    let (mut random, mut called) = (fastrand::Rng::with_seed(3), 0);
    serve(vec![HttpResponse::new(204)]);
    for _ in 0..1000 {
        let (mut document, mut input) =
            (original.clone(), json!({"id": 1, "q": {"a": [1]}, "f": {"text": "t"}}));
        change(&mut document, &mut random);
        change(&mut input, &mut random);
        for tool in discover_file(document.to_string()).unwrap_or_default().tools {
            assert_eq!(schema(&tool)["type"], "object");
            called += usize::from(call(&tool, &input).is_ok());
        }
    }
    assert!(called > 300, "{called}");
}
