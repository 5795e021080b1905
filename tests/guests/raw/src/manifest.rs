//! The tools that the plugin claims. A test can put its own into the component's bytes.

use serde::Deserialize;

use crate::bindings::toolcell::plugin::types::{Capability, DirectoryNeed, Hints, Manifest, Need, Tool};

/// A test finds this by its first bytes, and overwrites it with another list and spaces.
static TOOLS: [u8; 16 << 10] = padded(br#"[{"name": "say"}, {"name": "act", "acts": true}]"#);

#[derive(Deserialize)]
struct Claim {
    name: String,
    #[serde(default)]
    description: String,
    /// JSON as text, like `examples` and `output`, so that it can be malformed.
    input: Option<String>,
    #[serde(default)]
    examples: Vec<String>,
    output: Option<String>,
    #[serde(default)]
    acts: bool,
    #[serde(default)]
    destroys: bool,
    /// An order, as text, that stands in for any input.
    order: Option<String>,
}

const fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    let mut bytes = [b' '; N];
    bytes.split_at_mut(text.len()).0.copy_from_slice(text);
    bytes
}

fn claims() -> Vec<Claim> {
    // Or the compiler might read the bytes before a test has changed them.
    serde_json::from_slice(std::hint::black_box(&TOOLS[..])).unwrap()
}

pub(crate) fn standing_order(tool: &str) -> Option<String> {
    claims().into_iter().find(|claim| claim.name == tool)?.order
}

pub(crate) fn manifest() -> Manifest {
    let tools = claims().into_iter().map(|claim| Tool {
        name: claim.name,
        description: claim.description,
        input_schema: claim.input.unwrap_or_else(|| r#"{"type": "object"}"#.to_owned()),
        input_examples: claim.examples,
        output_schema: claim.output,
        parameters_schema: None,
        hints: Hints { read_only: !claim.acts, idempotent: false, destructive: claim.destroys },
        extensions: Vec::new(),
    });
    let board = Need {
        capability: Capability::Directory(DirectoryNeed { path: Some("/data".to_owned()), write: true }),
        reason: "To meet other calls.".to_owned(),
        optional: true,
        extensions: Vec::new(),
    };
    Manifest {
        name: "raw".to_owned(),
        version: "1.0.0".to_owned(),
        description: String::new(),
        tools: tools.collect(),
        needs: vec![board],
        extensions: Vec::new(),
    }
}
