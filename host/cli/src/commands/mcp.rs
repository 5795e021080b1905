//! `toolcell mcp`.

use std::io::IsTerminal;
use std::process::ExitCode;

use toolcell_policy::Config;

use super::serve;
use crate::requester::RequesterArgs;
use crate::{Result, host, stop};

#[derive(clap::Args)]
pub(crate) struct Mcp {
    #[command(flatten)]
    requester: RequesterArgs,
}

impl Mcp {
    pub(crate) async fn run(self, config: Config) -> Result {
        let caller = self.requester.caller(&config)?;
        let runtime = host::follow(&config).await?;
        if std::io::stdin().is_terminal() {
            tracing::info!("waiting for an MCP client on standard input; Ctrl-D ends");
        }
        tokio::spawn(serve::announce(runtime.clone(), config));
        let requester = self.requester.in_new_conversation(&runtime, caller)?;
        let serving = toolcell_server::serve_mcp_on_stdio(runtime.clone(), requester);
        stop::recorded(&runtime, async { Ok(serving.await.map(|()| ExitCode::SUCCESS)?) }).await
    }
}
