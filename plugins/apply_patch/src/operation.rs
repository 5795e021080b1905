//! One operation as the model sends it, and once parsed.

use std::fmt::Display;

use toolcell_sdk::{Error, Result, data};

use crate::diff::{self, Diff};
use crate::paths;

#[data]
#[serde(deny_unknown_fields)]
pub(crate) struct Operation {
    /// `create_file` needs a path that is free. To replace a whole file, delete it and then create it.
    #[serde(rename = "type")]
    kind: Kind,
    /// The file, relative to the workspace or absolute, without `..`.
    path: String,
    /// V4A, with no file headers or line numbers. Leave it out for `delete_file`.
    ///
    /// For `create_file`, every line starts with `+`; end with a bare `+` line for a final newline.
    ///
    /// For `update_file`, hunks in file order. Each opens with `@@`, or with `@@ ` and a whole line from
    /// above the change, such as its function's first; stack several to narrow it down. Then each line
    /// starts with a space (unchanged), `-` or `+`. Give about 3 unchanged lines on each side. Follow
    /// a hunk with `*** End of File` to match it at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

#[data]
#[derive(Clone, Copy)]
enum Kind {
    #[serde(rename = "create_file")]
    Create,
    #[serde(rename = "update_file")]
    Update,
    #[serde(rename = "delete_file")]
    Delete,
}

pub(crate) enum Action<'a> {
    Create(String),
    Update(Diff<'a>),
    Delete,
}

/// A well-formed operation.
pub(crate) struct Edit<'a> {
    pub(crate) label: Label,
    pub(crate) path: &'a str,
    pub(crate) action: Action<'a>,
}

impl<'a> Edit<'a> {
    pub(crate) fn parse((index, operation): (usize, &'a Operation)) -> Result<Self> {
        let Operation { kind, path, diff } = operation;
        let name = match kind {
            Kind::Create => "create_file",
            Kind::Update => "update_file",
            Kind::Delete => "delete_file",
        };
        let label = Label(format!("Operation {} ({name} {})", index + 1, diff::quote(path)));
        paths::check(path).map_err(|problem| label.invalid(problem))?;
        let action = match (kind, diff.as_deref()) {
            (Kind::Create, Some(diff)) => diff::parse_creation(diff).map(Action::Create),
            (Kind::Update, Some(diff)) => diff::parse_update(diff).map(Action::Update),
            (Kind::Delete, None | Some("")) => Ok(Action::Delete),
            (Kind::Delete, Some(_)) => {
                Err("it has a `diff`. Leave that out, or use update_file to remove some lines.".into())
            }
            (_, None) => Err("it has no `diff`. Add one.".into()),
        };
        let action = action.map_err(|problem| label.invalid(problem))?;
        Ok(Self { label, path, action })
    }
}

/// Names an operation in messages.
pub(crate) struct Label(String);

impl Label {
    pub(crate) fn say(&self, text: impl Display) -> String {
        format!("{}: {text}", self.0)
    }

    pub(crate) fn invalid(&self, problem: impl Display) -> Error {
        Error::invalid_input(self.say(format!("{problem} No file was changed; send the whole patch again.")))
    }

    pub(crate) fn denied(&self, problem: impl Display) -> Error {
        Error::denied(self.say(format!("{problem} No file was changed.")))
    }
}
