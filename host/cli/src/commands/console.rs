//! `toolcell console`, and the console's link as `serve` shows it.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::bail;
use toolcell_policy::Config;
use toolcell_server::console_link;

use crate::{Result, host, print_and_succeed, telemetry};

#[derive(clap::Args)]
pub(crate) struct Console {
    /// The host's address, if it is not the config's `listen`
    #[arg(long, value_name = "ADDR", value_parser = Config::parse_listen)]
    listen: Option<SocketAddr>,
}

impl Console {
    pub(crate) fn run(self, named: Option<&Path>) -> Result {
        let config = host::config_with_only(named, &["state", "listen"])?;
        let is_generated = !config.file.as_deref().map_or(Ok(false), Config::sets_operator_token)?;
        if is_generated && !config.state.is_dir() {
            let state = config.state.display();
            bail!("no host has run with {state}; start `toolcell serve`, or give its --config");
        }
        let address = self.listen.unwrap_or(config.listen);
        print_and_succeed(console_link(address, is_generated.then_some(&config))?)
    }
}

/// A log is kept and read by others, so only a person at a terminal is shown the token.
pub(crate) fn announce(config: &Config, address: SocketAddr, is_listen_overridden: bool) -> Result<()> {
    let link = console_link(address, None)?;
    if config.operator_token.is_some() {
        tracing::info!("the console is at {link}");
        return Ok(());
    }
    let with_token = console_link(address, Some(config))?;
    if telemetry::is_read_at_a_terminal() {
        _ = writeln!(std::io::stderr(), "The console is at {with_token}");
    } else {
        let flag = if is_listen_overridden { format!(" --listen {address}") } else { String::new() };
        tracing::info!("the console is at {link} and `toolcell console{flag}` prints a link that signs in");
    }
    Ok(())
}
