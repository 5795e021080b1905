//! `toolcell approvals`.

use std::process::ExitCode;

use serde_json::Value;
use toolcell_policy::Config;
use toolcell_runtime::{approval_json, open_store, visible_json};
use toolcell_store::Approval;

use crate::{Result, print};

#[derive(clap::Args)]
pub(crate) struct Approvals {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show every call that waits, with its exact input [default]
    List,
    /// Show one call that waits
    Show { id: String },
    /// Let a call run, once
    Approve { id: String },
    /// Refuse a call
    Refuse {
        id: String,
        /// What to tell the model
        #[arg(long, value_name = "TEXT", default_value = "")]
        reason: String,
    },
}

impl Approvals {
    pub(crate) async fn run(self, config: &Config) -> Result {
        let store = open_store(config).await?;
        let absent = |id: &str| {
            format!(
                "no call waits as `{id}`: it may be decided or expired. `toolcell approvals` lists those that do"
            )
        };
        let (id, is_approved, reason) = match self.action.unwrap_or(Action::List) {
            Action::Approve { id } => (id, true, String::new()),
            Action::Refuse { id, reason } => (id, false, reason),
            Action::Show { id } => {
                let approval = store.approval(&id).await?.ok_or_else(|| absent(&id))?;
                print(if self.json {
                    visible_json(&approval_json(&approval), true)
                } else {
                    describe(&approval)
                })?;
                return Ok(ExitCode::SUCCESS);
            }
            Action::List => {
                let mut waiting = Vec::new();
                for id in store.pending().await? {
                    waiting.extend(store.approval(&id).await?);
                }
                print(list(&waiting, self.json))?;
                return Ok(ExitCode::SUCCESS);
            }
        };
        if !store.decide(&id, is_approved, &reason).await? {
            return Err(absent(&id).into());
        }
        print(format_args!("{} {id}", if is_approved { "Approved" } else { "Refused" }))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(waiting: &[Approval], as_json: bool) -> String {
    match waiting {
        _ if as_json => visible_json(&waiting.iter().map(approval_json).collect(), true),
        [] => "No call waits for approval.".to_owned(),
        _ => {
            let calls: String = waiting.iter().map(|approval| describe(approval) + "\n\n").collect();
            calls
                + "Decide with `toolcell approvals approve ID`, or `toolcell approvals refuse ID --reason TEXT`."
        }
    }
}

fn describe(approval: &Approval) -> String {
    let (Approval { id, tool, digest, .. }, shown) = (approval, approval_json(approval));
    let caller = if approval.caller.is_empty() { "(local)" } else { &approval.caller };
    let time = |key: &str| shown[key].as_str().unwrap_or_default();
    let json = |key: &str| match &shown[key] {
        Value::Null => String::new(),
        value => format!("\n  {key:10}  {}", visible_json(value, true).replace('\n', "\n              ")),
    };
    format!(
        "{id}  {tool}\n  caller      {caller}\n  plugin      {digest}\n  asked       {}, open until {}{}{}",
        time("asked_at"),
        time("expires_at"),
        json("parameters"),
        json("input")
    )
}
