//! LiteLLM's proxy, the gateway's peer.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::Result;
use crate::host::Host;
use crate::stand_ins::{CHAT_MODEL, MESSAGES_MODEL, Upstream};

const ENVIRONMENT: [(&str, &str); 8] = [
    // In its default mode it reads any `.env` file above the virtual environment.
    ("LITELLM_MODE", "PRODUCTION"),
    ("LITELLM_LOG", "ERROR"),
    ("LITELLM_TELEMETRY_DISABLED", "True"),
    // Without these it downloads each of the lists.
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True"),
    ("LITELLM_LOCAL_AUTOROUTER_PRESETS", "True"),
    ("LITELLM_LOCAL_BLOG_POSTS", "True"),
    ("LITELLM_LOCAL_POLICY_TEMPLATES", "True"),
];

/// Starts one worker with no database, installing it first if need be. Also gives the header with its key.
pub(super) fn start(directory: &Path, upstream: &Upstream) -> Result<(Host, String)> {
    let venv = std::env::current_exe()?.with_file_name("../tmp/litellm");
    if !Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/peer/litellm.sh")).arg(&venv).status()?.success() {
        return Err("LiteLLM could not be set up".into());
    }
    // It refuses to start without a key.
    let key = format!("sk-{:032x}", fastrand::u128(..));
    let model = |provider: &str, name: &str, path: &str| {
        let base = format!("http://{}{path}", upstream.address);
        let parameters = json!({"model": format!("{provider}/{name}"), "api_base": base, "api_key": "none"});
        json!({"model_name": name, "litellm_params": parameters})
    };
    let config = json!({
        "model_list": [model("anthropic", MESSAGES_MODEL, ""), model("openai", CHAT_MODEL, "/v1")],
        // By default it translates Messages into Responses, which this upstream lacks.
        "litellm_settings": {"use_chat_completions_url_for_anthropic_messages": true},
        "general_settings": {"master_key": key},
    });
    // JSON is valid YAML.
    std::fs::write(directory.join("litellm.yaml"), config.to_string())?;
    let mut command = Command::new(venv.canonicalize()?.join("bin/litellm"));
    // The user's own keys, database and proxies stay out of it.
    command.env_clear().env("HOME", directory).envs(ENVIRONMENT).args(["--config", "litellm.yaml"]);
    let host = Host::start_with(directory, &mut command, |address| {
        vec![format!("--host={}", address.ip()), format!("--port={}", address.port())]
    })?;
    Ok((host, format!("authorization: Bearer {key}\r\n")))
}
