//! `toolcell login`: signs the operator in to a plugin's MCP server, through a browser.

use std::io::{BufRead, IsTerminal};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use axum::http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use toolcell_credentials::{Login, SignIn, Tokens};
use toolcell_engine::escape_line;
use toolcell_policy::{OAuth, OAuthGrant, PluginConfig};
use url::Url;

use super::{Failed, say};
use crate::{Result, host};

const MAX_WAIT: Duration = Duration::from_mins(10);
const CALLBACK: &str = "/callback";

#[derive(clap::Args)]
pub(crate) struct LoginArgs {
    /// The plugin's name in the config
    plugin: String,
    /// Erase the stored tokens, in place of signing in
    #[arg(long)]
    forget: bool,
}

impl LoginArgs {
    pub(crate) async fn run(self, named: Option<&Path>) -> Result {
        let (config, name) = (host::config(named)?, escape_line(&self.plugin));
        let table = config.plugins.iter().find(|plugin| plugin.name == self.plugin);
        let oauth = login_of(table.with_context(|| format!("the config has no plugin `{name}`"))?)?;
        let tokens = toolcell_runtime::tokens(&config)?;
        if self.forget {
            let had_any = tokens.replace(oauth, None).await.map_err(|failure| anyhow!(failure.reason))?;
            let said = if had_any { "Erased the sign-in of" } else { "Nobody was signed in for" };
            return say(format!("{said} `{name}`.")).map(|()| ExitCode::SUCCESS);
        }
        keep(&tokens, oauth, &sign_in(&tokens, oauth).await?).await?;
        say(format!("Signed in for `{name}`. Every caller of its tools now acts as that account."))?;
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) fn login_of(plugin: &PluginConfig) -> Result<&Arc<OAuth>> {
    let found = plugin.grants.oauth_clients().find(|oauth| matches!(oauth.grant, OAuthGrant::Login { .. }));
    found.with_context(|| {
        let url = plugin.grants.setting("url").and_then(|url| Url::parse(url).ok());
        let origin = url.map_or_else(|| "https://…".to_owned(), |url| url.origin().ascii_serialization());
        let (name, line) = (&plugin.name, secrets_line(&origin, ""));
        format!("plugin `{name}` takes no sign-in; if it bridges an MCP server that has one, give it {line}")
    })
}

/// The `secrets` of a plugin that signs in at `origin`. `more` is further keys of `oauth`, each after a comma.
pub(super) fn secrets_line(origin: &str, more: &str) -> String {
    format!("secrets = [{{ origin = \"{origin}\", oauth = {{ login = true{more} }} }}]")
}

pub(super) async fn keep(tokens: &Tokens, oauth: &OAuth, sign_in: &SignIn) -> Result<()> {
    let kept = tokens.replace(oauth, Some(sign_in)).await;
    kept.map(drop).map_err(|failure| anyhow!("the sign-in was not stored: {}", failure.reason))
}

pub(super) async fn sign_in(tokens: &Tokens, oauth: &OAuth) -> Result<SignIn> {
    let OAuthGrant::Login { redirect_port, .. } = oauth.grant else { bail!("the plugin takes no sign-in") };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, redirect_port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on the `redirect_port` {redirect_port}"))?;
    let redirect_url = Url::parse(&format!("http://{}{CALLBACK}", listener.local_addr()?))?;
    let failed = |error| Failed(escape_line(&format!("cannot sign in: {error}")));
    let login = Arc::new(tokens.begin_login(oauth, redirect_url.as_str()).await.map_err(failed)?);
    say(format!("Sign in at:\n\n  {}\n", login.url))?;
    say("If the browser is on another machine, paste the address of the page that it then fails to load.")?;
    open_browser(&login.url);
    let returned = tokio::time::timeout(MAX_WAIT, wait_for_return(listener, redirect_url, &login)).await;
    let returned =
        returned.ok().flatten().ok_or_else(|| Failed("nobody signed in within ten minutes".into()))?;
    Ok(login.finish(&returned).await.map_err(failed)?)
}

/// The address that the browser was sent back to. Any other request is turned away, and the wait goes on.
async fn wait_for_return(listener: TcpListener, base: Url, login: &Arc<Login>) -> Option<Url> {
    let (sender, mut returns) = mpsc::channel(1);
    let login = Arc::clone(login);
    let offer = move |returned: Option<Url>| {
        returned.filter(|url| login.is_answered_by(url)).map(|url| _ = sender.try_send(url)).is_some()
    };
    let offer_pasted = offer.clone();
    let callback = async move |uri: Uri| match offer(base.join(&uri.to_string()).ok()) {
        true => (StatusCode::OK, "You can close this page. toolcell goes on in the terminal."),
        false => (StatusCode::BAD_REQUEST, "This is not the sign-in that toolcell waits for."),
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route(CALLBACK, axum::routing::get(callback)))
            .into_future(),
    );
    let _pasting = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(read_pasted(offer_pasted)));
    returns.recv().await
}

/// It reads only when a line is there, since a read that blocks would take the answer to a later question.
async fn read_pasted(offer: impl Fn(Option<Url>) -> bool) {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let (stdin, at_once) = (std::io::stdin(), Timespec::default());
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&at_once)) != Ok(1) {
            continue;
        }
        let mut line = String::new();
        if !matches!(stdin.lock().read_line(&mut line), Ok(1..)) || offer(Url::parse(line.trim()).ok()) {
            return;
        }
        _ = say("That is not the address of this sign-in. Paste all of it, from `http` on.");
    }
}

/// The link is printed too, so a browser that does not start is no error.
fn open_browser(url: &Url) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser =
        std::env::var_os("BROWSER").or_else(|| std::io::stdin().is_terminal().then(|| usual.into()));
    if let Some(browser) = browser {
        _ = Command::new(browser)
            .arg(url.as_str())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}
