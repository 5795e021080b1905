//! `toolcell approvals`.

use anyhow::{anyhow, bail};
use serde_json::Value;
use toolcell_engine::escape_json;
use toolcell_policy::Config;
use toolcell_runtime::audit::refresh_flow;
use toolcell_runtime::{approval_json, open_store};
use toolcell_store::Approval;

use crate::shown::{self, items, line, text, word};
use crate::{Result, print_and_succeed};

#[derive(clap::Args)]
pub(crate) struct ApprovalsArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show every call that waits, with its exact input and whatever is held [default]
    List {
        /// Show those that are approved and have not run yet instead
        #[arg(long)]
        approved: bool,
    },
    /// Show one call that waits, or is approved and has not run yet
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
    /// Take back an approval whose call has not run yet
    Withdraw { id: String },
}

impl ApprovalsArgs {
    pub(crate) async fn run(self, config: &Config) -> Result {
        let store = open_store(config).await?;
        let absent = |id: &str| {
            anyhow!(
                "no call waits as `{id}`: it may be decided or expired. `toolcell approvals` lists those that do"
            )
        };
        let decide = async |id: &str, is_approved, note: &str| {
            if store.decide(id, is_approved, note).await? { Ok(()) } else { Err(absent(id)) }
        };
        print_and_succeed(match self.action.unwrap_or(Action::List { approved: false }) {
            Action::Approve { id } => decide(&id, true, "").await.map(|()| format!("Approved {id}"))?,
            Action::Refuse { id, reason } => {
                decide(&id, false, &reason).await.map(|()| format!("Refused {id}"))?
            }
            Action::Show { id } => {
                let approval = store.approval(&id).await?.ok_or_else(|| absent(&id))?;
                if self.json {
                    escape_json(&approval_json(&approval), true)
                } else {
                    describe(config, &approval)
                }
            }
            Action::Withdraw { id } if store.remove_approved(&id).await? => format!("Withdrew {id}"),
            Action::Withdraw { id } => {
                let advice = "`toolcell approvals list --approved` lists those that can be withdrawn";
                bail!("`{id}` is no unspent approval: its call may have run. {advice}");
            }
            Action::List { approved } => {
                let mut found = Vec::new();
                for id in if approved { store.approved().await? } else { store.pending().await? } {
                    let approval = store.approval(&id).await?;
                    found.extend(approval.filter(|(_, is_approved)| *is_approved == approved));
                }
                list(config, &found, approved, self.json)
            }
        })
    }
}

fn list(config: &Config, found: &[(Approval, bool)], are_approved: bool, as_json: bool) -> String {
    if as_json {
        return escape_json(&found.iter().map(approval_json).collect(), true);
    }
    let calls: String = found.iter().map(|approval| describe(config, approval) + "\n\n").collect();
    calls
        + match (found, are_approved) {
            ([], false) => "No call waits for approval.",
            ([], true) => "No approval is unspent.",
            (_, false) => {
                "Decide with `toolcell approvals approve ID`, or `toolcell approvals refuse ID --reason TEXT`."
            }
            (_, true) => "Take one back with `toolcell approvals withdraw ID`.",
        }
}

fn describe(config: &Config, found @ (approval, is_approved): &(Approval, bool)) -> String {
    let (Approval { id, tool, digest, .. }, mut json) = (approval, approval_json(found));
    refresh_flow(config, &mut json["flow"]);
    let state = if *is_approved { "  (approved, and not run yet)" } else { "" };
    let indented = |key: &str| Some(&json[key]).filter(|it| !it.is_null()).map(|it| escape_json(it, true));
    let times = format!("{}, open until {}", text(&json["asked_at"]), text(&json["expires_at"]));
    let facts = [
        ("caller", Some(shown::caller(&approval.caller).to_owned())),
        ("user", approval.user.as_deref().map(word)),
        ("conversation", approval.conversation.as_deref().map(word)),
        ("plugin", Some(digest.clone())),
        ("asked", Some(times)),
        ("parameters", indented("parameters")),
        ("input", indented("input")),
    ];
    let facts = facts.into_iter().chain(flow_facts(&json["flow"]));
    let indent = format!("\n{:16}", "");
    let lines =
        facts.filter_map(|(name, said)| Some(format!("  {name:12}  {}", said?.replace('\n', &indent))));
    [format!("{id}  {tool}{state}")].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

/// What a flow rule holds and why, and what raised each of the conversation's marks.
fn flow_facts(flow: &Value) -> [(&'static str, Option<String>); 8] {
    let request = &flow["request"];
    let target =
        request["url"].as_str().map(|url| format!("{} {}", word(text(&request["method"])), word(url)));
    let header = |pair: &Value| format!("{}: {}", word(text(&pair[0])), line(text(&pair[1])));
    let headers: Vec<_> = items(&request["headers"]).iter().map(header).collect();
    let cut =
        if request["is_body_cut"] == true { "\n(The body is longer. Only its start is shown.)" } else { "" };
    let body = Some(&request["body"]).filter(|body| !text(body).is_empty() || !cut.is_empty());
    let cause = |mark: &str| Some(&flow["marks"][mark]).filter(|cause| !cause.is_null()).map(shown::cause);
    [
        ("held because", flow["reason"].as_str().map(line)),
        ("request", target),
        ("headers", (!headers.is_empty()).then(|| headers.join("\n"))),
        ("body", body.map(|body| escape_json(body, false) + cut)),
        ("write", flow["write"].as_str().map(word)),
        ("untrusted", cause("untrusted")),
        ("private", cause("private")),
        ("to allow it", shown::fix(flow, "plugins")),
    ]
}
