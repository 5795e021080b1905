//! The built-in plugins, built from source and embedded.

macro_rules! component {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm"))
    };
}

macro_rules! builtin {
    ($name:literal, needs_grant: $needs_grant:literal) => {
        Builtin {
            name: $name,
            wasm: component!($name),
            sha256: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
            enable: include_str!(concat!("../../../plugins/", $name, "/enable.toml")),
            needs_grant: $needs_grant,
        }
    };
}

/// A plugin that `source = "builtin:NAME"` selects.
pub struct Builtin {
    /// The NAME.
    pub name: &'static str,
    /// Its component.
    pub wasm: &'static [u8],
    /// The hash of `wasm`, in hex. With it, a start that finds the compiled code does not bring `wasm` into memory.
    pub sha256: &'static str,
    /// The config lines that enable it, under a comment that says what it does.
    pub enable: &'static str,
    /// Whether it is of no use until the operator grants it something.
    pub needs_grant: bool,
}

/// Every built-in.
pub static ALL: &[Builtin] = &[
    builtin!("advisor", needs_grant: true),
    builtin!("apply_patch", needs_grant: false),
    builtin!("datetime", needs_grant: false),
    builtin!("files", needs_grant: true),
    builtin!("image_generation", needs_grant: true),
    builtin!("memory", needs_grant: true),
    builtin!("web_fetch", needs_grant: true),
    builtin!("web_search", needs_grant: true),
];

/// Decodes images and PDFs for the host. It is not a tool for models.
pub static MEDIA_CHECK: &[u8] = component!("media_check");

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    #[test]
    fn each_hash_is_of_the_embedded_bytes() {
        for builtin in super::ALL {
            assert_eq!(builtin.sha256, format!("{:x}", Sha256::digest(builtin.wasm)), "{}", builtin.name);
        }
    }
}
