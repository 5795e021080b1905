//! The `toolcell:plugin` contract as Rust types.

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]
pub mod generated {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_provider",
    });
}

pub(crate) use generated::toolcell::plugin::types;
