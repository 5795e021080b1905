//! `toolcell serve`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use toolcell_engine::Plugin;
use toolcell_policy::{Caller, Config};
use toolcell_runtime::Runtime;
use toolcell_server::Listener;

use super::{check, console};
use crate::stop::StopSignals;
use crate::{Result, host};

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The address, in place of the config's `listen` [default: 127.0.0.1:8722]
    #[arg(long, value_name = "ADDR", value_parser = Config::parse_listen)]
    listen: Option<SocketAddr>,
}

impl Serve {
    pub(crate) async fn run(self, mut config: Config) -> Result {
        config.listen = self.listen.unwrap_or(config.listen);
        if config.file.is_none() {
            config.upstreams = host::upstreams_from_environment()?;
        }
        let listener = Listener::bind(&config).await?;
        let (mut first, mut again) = (StopSignals::new()?, StopSignals::new()?);
        let runtime = host::follow(&config).await?;
        console::announce(&config, listener.address, self.listen.is_some())?;
        tracing::info!("listening on http://{}", listener.address);
        tokio::spawn(announce(runtime.clone(), config));
        let second = async {
            again.next().await;
            again.next().await;
        };
        tokio::select! {
            () = listener.serve(runtime.clone(), first.next()) => {}
            () = second => tracing::warn!("stopping at once"),
        }
        runtime.flush().await;
        Ok(ExitCode::SUCCESS)
    }
}

/// Waits until every plugin has loaded or failed, and logs the outcome.
pub(crate) async fn announce(runtime: Runtime, config: Config) {
    let catalog = runtime.loaded().await;
    host::log_problems(&catalog, &config);
    let lacks = |plugin: &&Arc<Plugin>| check::lacks_something(&plugin.runner.access().review());
    for plugin in catalog.plugins.iter().filter(lacks) {
        tracing::warn!("plugin `{}` lacks access that it needs; `toolcell check` shows what", plugin.name);
    }
    match runtime.upstream_client.dialer.proxy.describe() {
        Some(Ok(address)) => tracing::info!("the proxy is {address}"),
        Some(Err(fault)) => tracing::error!("{fault}"),
        None => {}
    }
    for upstream in &config.upstreams {
        tracing::info!("upstream `{}` is {}", upstream.name, upstream.base_url);
    }
    tracing::info!(tools = catalog.tools(&Caller::LOCAL).count(), "ready");
}
