//! The two tools that a model is given in place of the catalog.
//!
//! Nothing in them depends on the catalog, so the list stays the same as plugins come and go.

use std::sync::LazyLock;

use serde_json::{Value, json};
use toolcell_policy::ToolSearch;

use crate::catalog::{Definition, Hints};
use crate::schema::{Allowance, Schema};

pub(super) const DEFAULT_LIMIT: u64 = 5;

pub(crate) static SEARCH: LazyLock<Definition> = LazyLock::new(|| {
    let description = "Finds tools. Many more are available than are listed here, so search before you decide that you \
                       cannot do something. Gives the name, description and input schema of the best matches, one on \
                       each line. Call one with `toolcell_call`.";
    let properties = json!({
        "query": {
            "type": "string",
            "maxLength": 500,
            "description": "Keywords for what the tool should do, such as \"create calendar event\", or a \
                            tool's name. Leave it empty to see which groups of tools there are.",
        },
        "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": DEFAULT_LIMIT, "description": "The most matches to give."},
    });
    let hints = Hints { is_read_only: true, is_idempotent: true, is_destructive: Some(false) };
    Definition { hints, ..Definition::new(ToolSearch::SEARCH, description, schema("query", properties)) }
});

pub(crate) static CALL: LazyLock<Definition> = LazyLock::new(|| {
    let description = "Calls a tool that `toolcell_search` found, and gives its result. Those tools can be called only \
                       through this one.";
    let properties = json!({
        "name": {"type": "string", "description": "The tool's exact name."},
        "input": {
            "type": "object",
            "additionalProperties": true,
            "description": "The tool's input, which must fit its input schema.",
        },
    });
    Definition::new(ToolSearch::CALL, description, schema("name", properties))
});

fn schema(required: &str, properties: Value) -> Schema {
    let schema = json!({"type": "object", "properties": properties, "required": [required], "additionalProperties": false});
    Schema::compile(&schema.to_string(), &mut Allowance::default()).expect("our own schema")
}
