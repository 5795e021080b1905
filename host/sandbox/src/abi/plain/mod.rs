//! Components that know nothing of this host: each exported function is a tool.
//!
//! Such a component gets the manifest and the outcomes that a native plugin would give, so
//! everything after the sandbox treats the two alike.

mod call;
mod docs;
mod exports;
mod from_json;
#[cfg(test)]
mod fuzz;
mod names;
mod schema;
mod shape;
mod to_json;

use std::collections::HashMap;
use std::sync::Arc;

use wasmtime::component::Component;

use self::docs::Docs;
use self::exports::Export;
use self::shape::{Returns, Signature};
use super::MAX_MANIFEST_BYTES;
use crate::contract::{Hints, Manifest, Tool};
use crate::error::{LoadError, Skipped};

/// The tools of a plain component, and how to call each.
pub(crate) struct Plain {
    functions: HashMap<String, Arc<Function>>,
    pub(crate) skipped: Vec<Skipped>,
}

struct Function {
    /// An export's index would hold for only one of the two engines.
    path: Vec<Arc<str>>,
    signature: Signature,
}

impl Plain {
    /// Makes a manifest from the component's types, without running it. `code` was compiled from `wasm`.
    pub(crate) fn read(plugin: &str, code: &Component, wasm: &[u8]) -> Result<(Self, Manifest), LoadError> {
        let exports = exports::functions(code)?;
        let docs = Docs::read(plugin, wasm, code, &exports);
        let (mut usable, mut skipped) = (Vec::new(), Vec::new());
        let mut room = MAX_MANIFEST_BYTES as usize;
        for export in &exports {
            match describe(export, &docs, &mut room) {
                Ok(described) => usable.push((export, described)),
                Err(reason) => skipped.push(Skipped { name: names::bare(export), reason }),
            }
        }

        let names = names::distinct(&usable.iter().map(|(export, _)| *export).collect::<Vec<_>>());
        let (mut functions, mut tools) = (HashMap::new(), Vec::new());
        for ((export, (signature, tool)), name) in usable.into_iter().zip(names) {
            let Some(name) = name else {
                let reason = "another function would have the same name; rename one of them".to_owned();
                skipped.push(Skipped { name: names::bare(export), reason });
                continue;
            };
            let function = Function { path: export.path.clone(), signature };
            functions.insert(name.clone(), Arc::new(function));
            tools.push(Tool { name, ..tool });
        }
        if tools.is_empty() {
            return Err(LoadError::NoTools(skipped));
        }
        let manifest = Manifest {
            name: plugin.to_owned(),
            version: exports.iter().find_map(Export::version).unwrap_or_default().to_owned(),
            description: String::new(),
            tools,
            needs: Vec::new(),
            extensions: Vec::new(),
        };
        Ok((Self { functions, skipped }, manifest))
    }
}

/// Describes `export` as a tool with no name yet. `room` is the bytes left for the component's definitions.
fn describe(export: &Export, docs: &Docs, room: &mut usize) -> Result<(Signature, Tool), String> {
    let signature = Signature::of(export, docs).map_err(|unfit| unfit.to_string())?;
    let description = docs.of_function(export);
    let input_schema = schema::of_input(&signature).to_string();
    let output_schema = match &signature.ok {
        Returns::Nothing | Returns::Text => None,
        Returns::Json(shape) => Some(schema::of_output(shape, signature.has_docs).to_string()),
    };
    let size = description.len() + input_schema.len() + output_schema.as_ref().map_or(0, String::len);
    // The signature counts too, since it stays in memory and its error type is in neither schema.
    *room = room.checked_sub(size.max(signature.size)).ok_or(
        "the functions before it fill the 4 MiB that a plugin's definitions may take; split the component",
    )?;
    let tool = Tool {
        name: String::new(),
        description,
        input_schema,
        input_examples: Vec::new(),
        output_schema,
        parameters_schema: None,
        hints: Hints { read_only: false, idempotent: false, destructive: false },
        extensions: Vec::new(),
    };
    Ok((signature, tool))
}
