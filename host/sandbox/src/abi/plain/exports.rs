//! Finds the exported functions that are meant to be called as tools.

use std::sync::Arc;

use wasmtime::component::Component;
use wasmtime::component::types::{ComponentFunc, ComponentItem};

use crate::error::LoadError;

/// This is twice the number of tools that a plugin may have, since some functions are skipped.
const MAX_FUNCTIONS: usize = 2000;
/// Export names are truncated to this. A tool's name must be far shorter, so no usable tool is affected.
const MAX_NAME_BYTES: usize = 256;

pub(super) struct Export {
    /// The interface's name, such as `acme:shop/cart@1.0.0`, or `cart` if the world defines it in place.
    pub(super) interface: Option<Arc<str>>,
    /// The function's name in WIT, such as `add-item` or `[static]cart.limit`.
    pub(super) name: String,
    pub(super) ty: ComponentFunc,
    /// The whole names that lead to it.
    pub(super) path: Vec<Arc<str>>,
}

impl Export {
    pub(super) fn version(&self) -> Option<&str> {
        Some(self.interface.as_ref()?.split_once('@')?.1)
    }
}

/// An interface's name without its package and version: `cart` for `acme:shop/cart@1.0.0`.
pub(super) fn short_name(interface: &str) -> &str {
    interface.split('@').next().and_then(|path| path.rsplit('/').next()).unwrap_or(interface)
}

pub(super) fn functions(component: &Component) -> Result<Vec<Export>, LoadError> {
    let (engine, shape) = (component.engine(), component.component_type());
    let cut = |name: &str| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    let mut found = Vec::new();
    let mut add = |interface: Option<&Arc<str>>, parent: Option<&Arc<str>>, name: &str, ty| {
        if is_for_a_runtime(interface.map(|interface| &**interface), name) {
            return Ok(());
        }
        if found.len() == MAX_FUNCTIONS {
            return Err(LoadError::TooManyFunctions(MAX_FUNCTIONS));
        }
        let path = parent.cloned().into_iter().chain([name.into()]).collect();
        found.push(Export { interface: interface.cloned(), name: cut(name), ty, path });
        Ok(())
    };
    for (name, export) in shape.exports(engine) {
        match export.ty {
            ComponentItem::ComponentFunc(ty) => add(None, None, name, ty)?,
            ComponentItem::ComponentInstance(instance) => {
                let (interface, parent) = (cut(name).into(), name.into());
                for (name, export) in instance.exports(engine) {
                    if let ComponentItem::ComponentFunc(ty) = export.ty {
                        add(Some(&interface), Some(&parent), name, ty)?;
                    }
                }
            }
            _ => {}
        }
    }
    Ok(found)
}

/// Whether a function is an entry point such as `wasi:cli/run`, or a toolchain's hook for a build-time snapshot.
fn is_for_a_runtime(interface: Option<&str>, function: &str) -> bool {
    match (interface, function) {
        (None, "wizer-initialize" | "wizer-resume" | "component-init") | (Some("exports"), "init") => true,
        _ => interface.is_some_and(|interface| interface.starts_with("wasi:")),
    }
}
