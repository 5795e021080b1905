//! `toolcell add --login`: signs in to an MCP server before it is asked for its tools.

use anyhow::{Context, ensure};
use toolcell_credentials::SignIn;
use toolcell_policy::{Config, PluginConfig};
use toolcell_runtime::Runtime;

use super::super::edit::quoted;
use super::super::login;
use super::bridge::Bridge;
use super::draft::Draft;
use super::grants::Answers;
use crate::Result;

#[derive(clap::Args)]
pub(super) struct SignInFlags {
    /// Sign in to the MCP server through a browser, as `toolcell login` does
    #[arg(long)]
    login: bool,
    /// Sign in only at this authorization server
    #[arg(long, value_name = "URL", requires = "login")]
    issuer: Option<String>,
    /// Sign in as this client, which you have registered with its authorization server
    #[arg(long, value_name = "ID", requires = "login")]
    client_id: Option<String>,
    /// The variable that holds that client's secret, or file:PATH
    #[arg(long, value_name = "VARIABLE", requires_all = ["client_id", "issuer"])]
    client_secret: Option<String>,
    /// The port in that client's redirect URL, http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long, value_name = "PORT", requires = "login")]
    redirect_port: Option<u16>,
    /// Ask for this scope, in place of those that the server names
    #[arg(long, value_name = "SCOPE", requires = "login")]
    scope: Vec<String>,
}

/// A sign-in that is stored only once the operator has consented to the plugin.
pub(super) struct SignedIn {
    /// The table's `secrets`.
    pub(super) line: String,
    tokens: SignIn,
}

impl SignInFlags {
    pub(super) fn check(&self, bridge: Option<&Bridge>, answers: &Answers) -> Result<()> {
        ensure!(!self.login || bridge.is_some_and(Bridge::is_called_at_its_url), "--login is for mcp:URL");
        ensure!(
            !self.login || answers.secrets.is_empty(),
            "--login takes the place of --secret; give one of them"
        );
        Ok(())
    }

    /// Signs in if the flags say so, and has `draft` and `runtime` use the tokens.
    pub(super) async fn sign_in(
        &self,
        runtime: &Runtime,
        draft: &mut Draft<'_>,
        bridge: Option<&Bridge>,
    ) -> Result<Option<SignedIn>> {
        let Some(bridge) = bridge.filter(|_| self.login) else { return Ok(None) };
        let origin = bridge.origin(&draft.parse()?.1.grants).context("the server's address is not a URL")?;
        let secret = self.client_secret.as_deref().map(|text| super::secrets::reference(text, draft.files));
        let scopes = Vec::from_iter(self.scope.iter().map(|scope| quoted(scope)));
        let keys = [
            self.issuer.as_ref().map(|issuer| format!(", issuer = {}", quoted(issuer))),
            self.client_id.as_ref().map(|id| format!(", client_id = {}", quoted(id))),
            secret.transpose()?.map(|name| format!(", client_secret = {}", quoted(&format!("${{{name}}}")))),
            self.redirect_port.map(|port| format!(", redirect_port = {port}")),
            (!scopes.is_empty()).then(|| format!(", scopes = [{}]", scopes.join(", "))),
        ];
        let line = login::secrets_line(&origin, &String::from_iter(keys.into_iter().flatten()));
        draft.set(line.clone());
        let table = draft.parse()?.1;
        let oauth = login::login_of(&table)?;
        let tokens = login::sign_in(&runtime.tokens, oauth).await?;
        runtime.tokens.hold(oauth, &tokens);
        Ok(Some(SignedIn { line, tokens }))
    }
}

impl SignedIn {
    pub(super) async fn keep(&self, config: &Config, table: &PluginConfig) -> Result<()> {
        login::keep(&toolcell_runtime::tokens(config)?, login::login_of(table)?, &self.tokens).await
    }
}
