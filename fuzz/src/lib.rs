//! What the targets for `toolcell.toml` and for grants share.

use std::path::Path;

use toolcell_policy::{Capability, Config, Need, PluginConfig};

/// What `${TOKEN}` holds.
pub const TOKEN: &str = "hunter2-9f8e7d";

/// Reads `text` as a file beside the seeds' directories, which it can therefore grant.
pub fn parse(text: &str) -> Result<Config, String> {
    let file = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds/toolcell.toml"));
    let env = |name: &str| match name {
        "TOKEN" => Some(TOKEN.to_owned()),
        "PORT" => Some("9000".to_owned()),
        "EMPTY" => Some(String::new()),
        _ => None,
    };
    Config::parse(text, file, &env).map_err(|error| error.to_string())
}

/// The plugin whose table holds `line`, which must be valid.
pub fn pasted(line: &str) -> PluginConfig {
    assert!(!line.contains(['\r', '\n']), "{line:?} is not one line");
    let config = parse(&format!("[plugins.p]\nsource = 'builtin:files'\n{line}"));
    config.unwrap_or_else(|error| panic!("{error}\n{line}")).plugins.remove(0)
}

pub fn needing(capability: Capability) -> Vec<Need> {
    vec![Need { capability, reason: String::new(), optional: false }]
}
