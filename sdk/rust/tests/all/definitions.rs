use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::definition;
use toolcell_sdk::{Context, Counted, Json, Result, data, tool};

/// Shows a file,
/// line by line.
///
/// - Not for
///   directories.
#[tool(read_only, idempotent, name = "show", example = r#"{"path": "a"}"#, example = r#"{"path": "b"}"#)]
pub(crate) fn view(
    /// Where the file
    /// is.
    path: String,
    #[schemars(range(min = 1))] limit: Option<u32>,
    _context: &Context,
) -> String {
    format!("{path} {limit:?}")
}

#[test]
fn the_doc_comment_and_options_describe_the_tool() {
    let tool = definition::<view>();
    assert_eq!(tool.name, "show");
    assert_eq!(tool.description, "Shows a file, line by line.\n\n- Not for directories.");
    assert_eq!((tool.read_only, tool.idempotent, tool.destructive), (true, true, false));
    assert_eq!(tool.input_examples, [json!({"path": "a"}), json!({"path": "b"})]);
    assert_eq!((tool.output_schema, tool.parameters_schema), (None, None));
}

#[test]
fn arguments_become_properties_without_noise() {
    assert_eq!(
        definition::<view>().input_schema,
        json!({
            "type": "object",
            "properties": {
                "path": {"type": "string", "description": "Where the file is."},
                "limit": {"type": "integer", "minimum": 1, "maximum": u32::MAX},
            },
            "required": ["path"],
        })
    );
}

#[test]
fn a_tool_without_arguments_takes_an_empty_object() {
    /// Does nothing.
    #[tool]
    fn idle() {}
    assert_eq!(definition::<idle>().input_schema, json!({"type": "object", "properties": {}}));
}

#[test]
fn properties_named_like_keywords_survive() {
    /// Publishes.
    #[tool]
    #[serde(deny_unknown_fields)]
    fn publish(title: String, format: f32, r#type: i8) -> String {
        format!("{title}{format}{type}")
    }
    let schema = definition::<publish>().input_schema;
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(
        schema["properties"],
        json!({
            "title": {"type": "string"},
            "format": {"type": "number"},
            "type": {"type": "integer", "minimum": -128, "maximum": 127},
        })
    );
}

#[data]
#[serde(rename_all = "lowercase")]
enum Order {
    Up,
    Down,
}

/// How to match.
#[data]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// As written.
    Exact,
    /// As a pattern.
    Regex,
}

#[test]
fn optional_enums_are_inlined_and_offer_no_null() {
    /// Sorts.
    #[tool]
    fn sort(
        order: Option<Order>,
        /// The mode to use.
        mode: Option<Mode>,
    ) -> bool {
        order.is_some() && mode.is_some()
    }
    assert_eq!(
        definition::<sort>().input_schema["properties"],
        json!({
            "order": {"type": "string", "enum": ["up", "down"]},
            "mode": {"description": "The mode to use.", "oneOf": [
                {"type": "string", "const": "exact", "description": "As written."},
                {"type": "string", "const": "regex", "description": "As a pattern."},
            ]},
        })
    );
}

#[test]
fn a_recursive_type_refers_to_a_tidy_definition() {
    #[data]
    struct Tree {
        weight: f64,
        children: Vec<Tree>,
    }
    /// Weighs the root.
    #[tool]
    fn weigh(tree: Tree) -> f64 {
        tree.weight
    }
    let schema = definition::<weigh>().input_schema;
    assert_eq!(
        schema["properties"]["tree"]["properties"]["children"]["items"],
        json!({"$ref": "#/$defs/Tree"})
    );
    assert_eq!(schema["$defs"]["Tree"]["properties"]["weight"], json!({"type": "number"}));
}

#[data]
struct Note {
    text: Option<String>,
}

#[test]
fn parameters_and_counted_results_have_schemas() {
    /// Copies the note.
    #[tool]
    fn copy(context: &Context<Note>) -> Result<Counted<Note>> {
        Ok(Json(Note { text: context.parameters().text.clone() }).count("copies", 1))
    }
    let tool = definition::<copy>();
    let properties = json!({"text": {"type": ["string", "null"]}});
    assert_eq!(
        tool.parameters_schema,
        Some(json!({"type": "object", "properties": properties, "additionalProperties": false}))
    );
    assert_eq!(
        tool.output_schema,
        Some(json!({"type": "object", "properties": properties, "required": ["text"]}))
    );
}
