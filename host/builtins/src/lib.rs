//! The built-in plugins, built from source and embedded.

macro_rules! component {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm"))
    };
}

/// A plugin that `source = "builtin:NAME"` selects.
pub struct Builtin {
    /// The NAME.
    pub name: &'static str,
    /// Its component.
    pub wasm: &'static [u8],
    /// Whether it is of no use until the operator grants it something.
    pub needs_grant: bool,
}

/// Every built-in.
pub static ALL: &[Builtin] = &[
    Builtin { name: "datetime", wasm: component!("datetime"), needs_grant: false },
    Builtin { name: "files", wasm: component!("files"), needs_grant: true },
];

/// Decodes images and PDFs for the host. It is not a tool for models.
pub static MEDIA_CHECK: &[u8] = component!("media_check");
