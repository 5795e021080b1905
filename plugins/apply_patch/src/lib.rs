//! Checks V4A patches and, where it may write, applies them to all files or none.

mod commit;
mod diff;
mod locate;
mod operation;
mod paths;
mod plan;
#[cfg(test)]
mod tests;
mod update;

use toolcell_sdk::fs::granted_dirs;
use toolcell_sdk::{Counted, Json, Need, Result, data, plugin, tool};

use crate::operation::{Edit, Operation};
use crate::plan::Plan;

const COUNTER: &str = "apply_patch_requests";
/// Behind the gateway the application never sees the result, so the model is told not to assume that one
/// applies the patch.
const NOT_APPLIED: &str = "NOT APPLIED: no file was changed, because this tool has no writable directory. Unless \
                           the application tells you that it has applied the operations, tell the user that \
                           the change has not been made, and show it in your answer.";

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

/// Creates, updates, moves and deletes text files with V4A diffs, as one change: if any operation fails,
/// no file is changed. Files keep their line endings, BOM and final newline, or lack of one. Write a
/// hidden character as ‹U+001B›.
///
/// Use it for edits in several places or files, after reading their current text. Do not use it to
/// read files, or for binary files. Check `status` in the result: only `applied` means that files were
/// written. With any other, do not say that the change was made.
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
    if grants.iter().any(|grant| grant.writable) {
        return Ok(Report {
            status: Status::Applied,
            messages: commit::apply(&edits, &grants)?,
            operations: None,
        });
    }
    if let Some(index) = operations.iter().position(|operation| !operation.can_be_returned()) {
        return Err(edits[index].label.denied(
            "it holds a hidden character or an escape, which cannot be handed to the application exactly. \
             Leave such lines out, or ask the operator for a writable directory.",
        ));
    }
    let (status, finding, notes) = if grants.is_empty() {
        (Status::Validated, "The operations are well formed. No file was read.", Vec::new())
    } else {
        (Status::Checked, "The operations fit the files.", Plan::new(&edits, &grants)?.notes)
    };
    let messages = [NOT_APPLIED, finding].map(String::from).into_iter().chain(notes).collect();
    let returned = operations.iter().zip(&edits).map(|(operation, edit)| operation.for_client(edit));
    Ok(Report { status, messages, operations: Some(returned.collect::<Result<_>>()?) })
}
