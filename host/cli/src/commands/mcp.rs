//! `toolcell mcp`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Context;
use toolcell_policy::{Caller, Config};

use super::serve;
use crate::{Result, host, stop};

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// Serve only the tools of this caller of the config, and use its storage
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
}

impl Mcp {
    pub(crate) async fn run(self, config: Config) -> Result {
        let caller = self.caller.map_or(Ok(Caller::LOCAL), |name| named(&config, &name))?;
        let runtime = host::follow(&config).await?;
        if std::io::stdin().is_terminal() {
            tracing::info!("waiting for an MCP client on standard input; Ctrl-D ends");
        }
        tokio::spawn(serve::announce(runtime.clone(), config));
        let serving = toolcell_server::serve_mcp_on_stdio(runtime.clone(), caller);
        stop::recorded(&runtime, async { Ok(serving.await.map(|()| ExitCode::SUCCESS)?) }).await
    }
}

fn named(config: &Config, name: &str) -> Result<Caller> {
    let found = config.callers.iter().find(|caller| caller.name() == name);
    let names: Vec<_> = config.callers.iter().map(Caller::name).collect();
    let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    found.cloned().with_context(|| format!("the config has no caller `{name}`; it has {known}"))
}
