//! The built-in plugins, built from source and embedded.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::GzDecoder;

macro_rules! component {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm"))
    };
}

macro_rules! builtin {
    ($name:literal, is_default: $is_default:literal) => {
        builtin!($name, Embedded::Plain(component!($name)), $is_default)
    };
    ($name:literal, $embedded:expr, $is_default:literal) => {
        Builtin {
            name: $name,
            embedded: $embedded,
            sha256: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
            enable: include_str!(concat!("../../../plugins/", $name, "/enable.toml")),
            is_default: $is_default,
        }
    };
}

/// A plugin that `source = "builtin:NAME"` selects.
pub struct Builtin {
    /// The NAME.
    pub name: &'static str,
    embedded: Embedded,
    /// The hash of its component, in hex. With it, a start that finds the compiled code does not read the component.
    pub sha256: &'static str,
    /// The config lines that enable it, under a comment that says what it does.
    pub enable: &'static str,
    /// Whether it is served when there is no config file. Such a plugin is of use with no grant.
    pub is_default: bool,
}

enum Embedded {
    Plain(&'static [u8]),
    /// It is empty if the build had no Python.
    Gzip(&'static [u8]),
}

impl Builtin {
    /// Its component. The error says how to get a host that has it.
    pub fn wasm(&self) -> Result<Cow<'static, [u8]>, String> {
        match self.embedded {
            Embedded::Plain(wasm) => Ok(wasm.into()),
            Embedded::Gzip([]) => Err(format!(
                "this toolcell was built without `builtin:{}`; install Python 3.11 or later with venv and pip (on \
                 Debian, `apt install python3-venv`), and build toolcell with TOOLCELL_REQUIRE_CODE=1",
                self.name
            )),
            Embedded::Gzip(packed) => {
                let mut wasm = Vec::new();
                GzDecoder::new(packed).read_to_end(&mut wasm).map_err(|error| error.to_string())?;
                Ok(wasm.into())
            }
        }
    }
}

/// Every built-in.
pub static ALL: &[Builtin] = &[
    builtin!("advisor", is_default: false),
    builtin!("apply_patch", is_default: true),
    builtin!("code", Embedded::Gzip(include_bytes!(concat!(env!("OUT_DIR"), "/code.wasm.gz"))), false),
    builtin!("datetime", is_default: true),
    builtin!("files", is_default: false),
    builtin!("image_generation", is_default: false),
    builtin!("mcp", is_default: false),
    builtin!("memory", is_default: false),
    builtin!("openapi", is_default: false),
    builtin!("web_fetch", is_default: false),
    builtin!("web_search", is_default: false),
];

/// Decodes images and PDFs for the host. It is not a tool for models.
pub static MEDIA_CHECK: &[u8] = component!("media_check");

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    #[test]
    fn each_hash_is_of_the_embedded_bytes() {
        for builtin in super::ALL {
            // A built-in that the build left out has no hash.
            let hash = builtin.wasm().map(|wasm| format!("{:x}", Sha256::digest(wasm)));
            assert_eq!(builtin.sha256, hash.unwrap_or_default(), "{}", builtin.name);
        }
    }

    #[test]
    fn a_built_in_that_the_build_left_out_says_what_to_install() {
        let left_out = super::Builtin { embedded: super::Embedded::Gzip(&[]), ..super::ALL[2] };
        let error = left_out.wasm().unwrap_err();
        assert!(error.contains("without `builtin:code`; install Python 3.11"), "{error}");
    }
}
