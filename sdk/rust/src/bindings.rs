//! The `toolcell:plugin` contract and the host's interfaces, as Rust types.

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]
pub mod generated {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_provider",
    });
}

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]
pub mod discovery {
    wit_bindgen::generate!({
        path: ["../../wit", "../../wit/discovery"],
        world: "toolcell:discovery/discovery",
        with: { "toolcell:plugin/types@1.0.0": crate::bindings::types },
        pub_export_macro: true,
        export_macro_name: "export_finder",
    });
}

pub(crate) use discovery::exports::toolcell::discovery::finder;
pub(crate) use generated::toolcell::plugin::types;

/// The interfaces that the `wasip2` crate lacks. A component imports only those it calls.
#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
pub(crate) mod imports {
    wit_bindgen::generate!({
        path: ["../../wit", "../../wit/host"],
        inline: "
            package toolcell:sdk;

            world imports {
                import toolcell:host/conversation-state@1.0.0;
                import toolcell:host/files@1.0.0;
                import toolcell:host/storage@1.0.0;
                import toolcell:host/tools@1.0.0;
                import wasi:config/store@0.2.0-rc.1;
                import wasi:keyvalue/atomics@0.2.0-draft;
                import wasi:keyvalue/store@0.2.0-draft;
                import wasi:logging/logging@0.1.0-draft;
            }
        ",
        world: "toolcell:sdk/imports",
        generate_all,
    });
}
