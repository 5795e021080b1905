//! `--caller` and `--user`: for whom a command makes its calls.

use anyhow::Context;
use toolcell_engine::{ConversationId, Requester, escape_line};
use toolcell_policy::{Caller, Config, RequestSecrets, User};
use toolcell_runtime::Runtime;

use crate::Result;

#[derive(clap::Args)]
pub(crate) struct RequesterArgs {
    /// Act as this caller of the config, with its tools and its storage
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Act for this end user, who has storage and folders of their own
    #[arg(long, value_name = "NAME", value_parser = User::parse)]
    user: Option<User>,
}

impl RequesterArgs {
    /// Needs only the config, so that a misspelt name is reported before any plugin loads.
    pub(crate) fn caller(&self, config: &Config) -> Result<Caller> {
        let Some(name) = &self.caller else { return Ok(Caller::LOCAL) };
        let found = config.callers.iter().find(|caller| caller.name() == name);
        let names: Vec<_> = config.callers.iter().map(Caller::name).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        found
            .cloned()
            .with_context(|| format!("the config has no caller `{}`; it has {known}", escape_line(name)))
    }

    /// One run of a command is one conversation.
    pub(crate) fn in_new_conversation(&self, runtime: &Runtime, caller: Caller) -> Result<Requester> {
        let requester = runtime.requester_in(caller, self.user.clone(), ConversationId::mint());
        Ok(Requester { secrets: secrets()?, ..requester })
    }
}

/// What a command has in place of a request's `Toolcell-Secret-NAME` headers.
pub(crate) fn secrets() -> Result<RequestSecrets> {
    RequestSecrets::from_environment().map_err(anyhow::Error::msg)
}
