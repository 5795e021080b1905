//! Checks V4A patches and, where it may write, applies them to all files or none.

mod commit;
mod diff;
mod locate;
mod operation;
mod paths;
mod plan;
mod staging;
#[cfg(test)]
mod tests;
mod update;

use toolcell_sdk::fs::granted_dirs;
use toolcell_sdk::{Counted, Json, Need, Result, data, plugin, tool};

use crate::operation::{Edit, Operation};
use crate::plan::Plan;
use crate::staging::Staging;

const COUNTER: &str = "apply_patch_requests";

plugin! {
    name: "apply_patch",
    tools: [apply_patch],
    needs: [
        Need::read_dirs("To check patches against the files").optional(),
        Need::write_dirs("To apply patches").optional(),
    ],
}

#[data]
#[serde(rename_all = "snake_case")]
enum Status {
    Applied,
    Checked,
    Validated,
}

#[data]
struct Report {
    /// `applied`: the files were changed. `checked`: the patch fits the files, which are read-only.
    /// `validated`: the patch is well formed, and no file was read.
    status: Status,
    /// What happened, and anything that is worth a second look.
    messages: Vec<String>,
    /// For the client to apply. Absent once they have been applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    operations: Option<Vec<Operation>>,
}

/// Creates, updates and deletes text files with V4A diffs, as one change: if any operation fails, no
/// file is changed. Files keep their line endings, BOM and final newline, or lack of one.
///
/// Use it for edits in several places or files, after reading their current text. Do not use it to
/// read files, or for binary files. Check `status` in the result: only `applied` means that files were
/// written. Otherwise the operations are returned for the application to apply or reject.
#[tool(
    destructive,
    exclusive,
    example = r#"{"operations": [
        {"type": "update_file", "path": "app.py", "diff": "@@ def main():\n-    run(1)\n+    run(2)\n     return 0\n"},
        {"type": "create_file", "path": "docs/run.txt", "diff": "+Runs twice.\n+\n"},
        {"type": "delete_file", "path": "old.py"}
    ]}"#
)]
fn apply_patch(
    /// The changes, in order. Each sees the result of those before it.
    #[schemars(length(min = 1, max = 100))]
    operations: Vec<Operation>,
) -> Result<Counted<Report>> {
    match run(operations) {
        Ok(report) => Ok(Json(report).count(COUNTER, 1)),
        Err(error) => Err(error.count(COUNTER, 1)),
    }
}

fn run(operations: Vec<Operation>) -> Result<Report> {
    let edits = operations.iter().enumerate().map(Edit::parse).collect::<Result<Vec<_>>>()?;
    let grants = granted_dirs();
    if grants.is_empty() {
        let message = "The operations are well formed. No file was read or changed: that is left to the \
                       application.";
        let messages = vec![message.into()];
        return Ok(Report { status: Status::Validated, messages, operations: Some(operations) });
    }
    let targets = edits.iter().map(|edit| paths::resolve(edit, &grants)).collect::<Result<Vec<_>>>()?;
    if !grants.iter().any(|grant| grant.writable) {
        let mut messages = Plan::new(&edits, &targets)?.notes;
        let message = "The operations fit the files, which are read-only here. No file was changed: that \
                       is left to the application.";
        messages.insert(0, message.into());
        return Ok(Report { status: Status::Checked, messages, operations: Some(operations) });
    }
    let plan = Plan::new(&edits, &targets)?;
    // After the costly part, so that a call that is stopped there leaves nothing behind.
    let staging = Staging::claim(targets.iter().map(|target| &*target.grant.path))?;
    let warnings = commit::commit(&plan.changes, staging)?;
    let messages = plan.changes.iter().map(|change| change.summary()).chain(plan.notes).chain(warnings);
    Ok(Report { status: Status::Applied, messages: messages.collect(), operations: None })
}
