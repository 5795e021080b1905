//! One operation as the model sends it, and once parsed.

use std::borrow::Cow;
use std::fmt::Display;

use toolcell_sdk::{Error, Result, data, escapes};

use crate::diff::{self, Diff};
use crate::paths;

const MOVE_HEADER: &str = "*** Move to: ";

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
    /// a hunk with `*** End of File` to match it at the end. A hunk of only `+` lines under a bare `@@` is
    /// added at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    /// For `update_file`, to move or rename the file: its new path, which must be free. Leave out `diff`
    /// to move it unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    move_to: Option<String>,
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
    /// Without a diff, the file only moves.
    Update(Option<Diff<'a>>),
    Delete,
}

/// A well-formed operation.
pub(crate) struct Edit<'a> {
    pub(crate) label: Label,
    pub(crate) path: Cow<'a, str>,
    pub(crate) move_to: Option<Cow<'a, str>>,
    pub(crate) action: Action<'a>,
}

impl<'a> Edit<'a> {
    pub(crate) fn parse((index, operation): (usize, &'a Operation)) -> Result<Self> {
        let Operation { kind, path, .. } = operation;
        let name = match kind {
            Kind::Create => "create_file",
            Kind::Update => "update_file",
            Kind::Delete => "delete_file",
        };
        let quoted = diff::quote(&diff::unescaped(path).unwrap_or(path.into()));
        let label = Label(format!("Operation {} ({name} {quoted})", index + 1));
        let parse = || -> Result<_, String> {
            let (move_to, diff) = operation.move_and_diff()?;
            let action = match (kind, diff) {
                (Kind::Create | Kind::Delete, _) if move_to.is_some() => {
                    Err("it has `move_to`. Leave that out, or use update_file to move the file.".into())
                }
                (Kind::Create, Some(diff)) => diff::parse_creation(diff).map(Action::Create),
                (Kind::Update, _) if move_to.is_some() && diff.is_none_or(diff::changes_nothing) => {
                    Ok(Action::Update(None))
                }
                (Kind::Update, Some(diff)) => diff::parse_update(diff).map(|diff| Action::Update(Some(diff))),
                (Kind::Delete, None | Some("")) => Ok(Action::Delete),
                (Kind::Delete, Some(_)) => {
                    Err("it has a `diff`. Leave that out, or use update_file to remove some lines.".into())
                }
                (_, None) => Err("it has no `diff`. Add one.".into()),
            };
            let move_to =
                move_to.map(paths::read).transpose().map_err(|problem| format!("in `move_to`, {problem}"));
            Ok((paths::read(path)?, move_to?, action?))
        };
        let (path, move_to, action) = parse().map_err(|problem| label.invalid(problem))?;
        Ok(Self { label, path, move_to, action })
    }
}

impl Operation {
    /// Codex gives a move as the first line of the diff, and OpenAI's Agents SDK as `move_to`.
    fn move_and_diff(&self) -> Result<(Option<&str>, Option<&str>), String> {
        let (field, diff) = (self.move_to.as_deref().filter(|path| !path.is_empty()), self.diff.as_deref());
        let Some(rest) = diff.and_then(|diff| diff.strip_prefix(MOVE_HEADER)) else {
            return Ok((field, diff));
        };
        let (path, hunks) = rest.split_once('\n').unwrap_or((rest, ""));
        if field.is_some_and(|field| field != path.trim()) {
            return Err("`move_to` and the diff name two new paths. Give only `move_to`.".into());
        }
        Ok((Some(path.trim()), Some(hunks)))
    }

    /// The operation that was parsed as `edit`, without the forms that only Codex reads as we do.
    pub(crate) fn for_client(&self, edit: &Edit) -> Result<Self> {
        let (move_to, diff) = self.move_and_diff().map_err(|problem| edit.label.invalid(problem))?;
        let rewritten = match &edit.action {
            Action::Update(Some(diff)) => diff.with_explicit_end(),
            _ => None,
        };
        Ok(Self {
            kind: self.kind,
            path: self.path.clone(),
            diff: rewritten.or_else(|| diff.map(String::from)),
            move_to: move_to.map(String::from),
        })
    }

    /// Whether a client would get it as it is meant. The host escapes the hidden characters in a result.
    pub(crate) fn can_be_returned(&self) -> bool {
        let texts = [&self.diff, &self.move_to].into_iter().flatten().chain([&self.path]);
        texts.flat_map(|text| text.lines()).all(|line| escapes::show(line) == line)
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
