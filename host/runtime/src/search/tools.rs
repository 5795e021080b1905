//! The two tools that a model is given in place of the catalog.
//!
//! Nothing in them depends on the catalog, so the list stays the same as plugins come and go.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolcell_policy::ToolSearch;
use toolcell_wire::Definition;

use crate::listing::{Hints, Listing};
use crate::schema::{Allowance, Faults, Reading, Schema};

pub(super) const DEFAULT_LIMIT: u64 = 5;

pub(super) struct HostTool {
    name: &'static str,
    description: &'static str,
    input: Arc<Schema>,
    hints: Hints,
}

pub(super) static SEARCH: LazyLock<HostTool> = LazyLock::new(|| HostTool {
    name: ToolSearch::SEARCH,
    description: "Finds tools. Many more are available than are listed here, so search before you decide that you \
                  cannot do something. Gives the name, description and input schema of the best matches, one on \
                  each line. Call one with `toolcell_call`.",
    input: schema(
        "query",
        json!({
            "query": {
                "type": "string",
                "maxLength": 500,
                "description": "Keywords for what the tool should do, such as \"create calendar event\", or a \
                                tool's name. Leave it empty to see which groups of tools there are.",
            },
            "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": DEFAULT_LIMIT, "description": "The most matches to give."},
        }),
    ),
    hints: Hints {
        is_read_only: true,
        is_idempotent: true,
        is_destructive: Some(false),
        is_open_world: false,
    },
});

pub(super) static CALL: LazyLock<HostTool> = LazyLock::new(|| HostTool {
    name: ToolSearch::CALL,
    description: "Calls a tool that `toolcell_search` found, and gives its result. Those tools can be called only \
                  through this one.",
    input: schema(
        "name",
        json!({
            "name": {"type": "string", "description": "The tool's exact name."},
            "input": {
                "type": "object",
                "additionalProperties": true,
                "description": "The tool's input, which must fit its input schema.",
            },
        }),
    ),
    hints: Hints { is_read_only: false, is_idempotent: false, is_destructive: None, is_open_world: true },
});

fn schema(required: &str, properties: Value) -> Arc<Schema> {
    let schema = json!({"type": "object", "properties": properties, "required": [required], "additionalProperties": false});
    Arc::new(Schema::compile(&schema.to_string(), &mut Allowance::default()).expect("our own schema"))
}

impl HostTool {
    pub(super) fn listing(&self) -> Listing<'_> {
        let Self { name, description, input, hints } = self;
        let definition =
            Definition { name, description, input_schema: input.document(), input_examples: &[] };
        Listing { definition, output_schema: None, hints: *hints }
    }

    pub(super) async fn read(&self, input: Value, heavy_work: &Arc<Semaphore>) -> Result<Value, Faults> {
        self.input.check(input, Reading::Forgiving, heavy_work).await
    }
}
