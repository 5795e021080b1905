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
    ("toolcell-plugin-media-check", "plugins/media_check"),
    ("toolcell-plugin-memory", "plugins/memory"),
    ("toolcell-plugin-web-fetch", "plugins/web_fetch"),
    ("toolcell-plugin-web-search", "plugins/web_search"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    toolcell_guest_build::build(PLUGINS)?;
    let out = env::var("OUT_DIR")?;
    for (_, folder) in PLUGINS {
        let built = Path::new(&out).join(folder.trim_start_matches("plugins/"));
        let hash = Sha256::digest(fs::read(built.with_extension("wasm"))?);
        fs::write(built.with_extension("sha256"), format!("{hash:x}"))?;
    }
    Ok(())
}
