//! Builds the plugins that the host embeds, and hashes them.

use std::path::Path;
use std::{env, fs};

use sha2::{Digest, Sha256};

const PLUGINS: &[(&str, &str)] = &[
    ("toolcell-plugin-advisor", "plugins/advisor"),
    ("toolcell-plugin-apply-patch", "plugins/apply_patch"),
    ("toolcell-plugin-datetime", "plugins/datetime"),
    ("toolcell-plugin-files", "plugins/files"),
    ("toolcell-plugin-image-generation", "plugins/image_generation"),
    ("toolcell-plugin-mcp", "plugins/mcp"),
    ("toolcell-plugin-media-check", "plugins/media_check"),
    ("toolcell-plugin-memory", "plugins/memory"),
    ("toolcell-plugin-openapi", "plugins/openapi"),
    ("toolcell-plugin-web-fetch", "plugins/web_fetch"),
    ("toolcell-plugin-web-search", "plugins/web_search"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../plugins/bridging");
    toolcell_guest_build::build(PLUGINS)?;
    let out = env::var("OUT_DIR")?;
    for (_, folder) in PLUGINS {
        let built = Path::new(&out).join(folder.trim_start_matches("plugins/"));
        let hash = Sha256::digest(fs::read(built.with_extension("wasm"))?);
        fs::write(built.with_extension("sha256"), format!("{hash:x}"))?;
    }
    build_code(Path::new(&out))
}

/// Only `builtin:code` needs Python, so the build goes on without it, unless `TOOLCELL_REQUIRE_CODE` is set.
fn build_code(out: &Path) -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=TOOLCELL_REQUIRE_CODE");
    let Err(error) = toolcell_guest_build::build_python("plugins/code") else { return Ok(()) };
    if env::var_os("TOOLCELL_REQUIRE_CODE").is_some() {
        return Err(format!("`builtin:code` could not be built: {error}").into());
    }
    println!(
        "cargo::warning=this build has no `builtin:code`, which needs Python 3.11 or later with venv and pip:"
    );
    error.to_string().lines().for_each(|line| println!("cargo::warning={line}"));
    println!("cargo::warning=once that is put right, build with TOOLCELL_REQUIRE_CODE=1");
    Ok(["code.wasm.gz", "code.sha256"].iter().try_for_each(|name| fs::write(out.join(name), ""))?)
}
