//! The types of `toolcell:plugin`. Every value of them comes from a guest, or goes to one.

use toolcell_policy::{self as policy, HttpRule, ToolPatterns};

#[expect(missing_docs, reason = "generated")]
mod generated {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "toolcell:plugin/plugin",
        exports: { default: async },
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}

pub(crate) use generated::PluginPre as GuestPre;
pub use generated::toolcell::plugin::types;
pub use generated::toolcell::plugin::types::*;

/// The export that makes a component a native plugin.
pub(crate) const PROVIDER: &str = "toolcell:plugin/provider@1.0.0";
/// The export of a native plugin that finds tools.
pub(crate) const FINDER: &str = "toolcell:discovery/finder@1.0.0";

impl Need {
    pub(crate) fn to_policy(&self, max_paths: usize) -> Result<policy::Need, String> {
        let capability = match &self.capability {
            Capability::Directory(need) => {
                policy::Capability::Directory { path: need.path.clone(), write: need.write }
            }
            Capability::Env(name) => policy::Capability::Env(name.clone()),
            Capability::Config(name) => policy::Capability::Config(name.clone()),
            Capability::Http(need) if need.methods.len() > 64 || need.paths.len() > max_paths => {
                return Err(format!("a need lists at most 64 methods and {max_paths} paths"));
            }
            Capability::Http(need) => {
                policy::Capability::Http(HttpRule::new(&need.origin, &need.methods, &need.paths)?)
            }
            Capability::Secret(origin) => policy::Capability::Secret(HttpRule::new(origin, &[], &[])?),
            Capability::KeyValue => policy::Capability::KeyValue,
            Capability::Transcript => policy::Capability::Transcript,
            Capability::Models => policy::Capability::Models,
            Capability::Other(Extension { name, value }) if name == "calls" => {
                let patterns: Vec<String> = serde_json::from_str(value).unwrap_or_default();
                policy::Capability::Calls(ToolPatterns::declared(&patterns)?)
            }
            Capability::Other(Extension { name, value }) if name == "file-setting" => {
                let setting =
                    serde_json::from_str(value).map_err(|_| "a `file-setting` is a name, as JSON")?;
                policy::Capability::FileSetting(setting)
            }
            Capability::Other(extension) if extension.name == "conversation-state" => {
                policy::Capability::ConversationState
            }
            Capability::Other(extension) => policy::Capability::Unknown(extension.name.clone()),
        };
        Ok(policy::Need { capability, reason: self.reason.clone(), optional: self.optional })
    }
}
