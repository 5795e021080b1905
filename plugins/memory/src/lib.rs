//! Notes that outlive a conversation, behind the commands of Anthropic's memory tool.

mod edit;
mod notes;
mod path;
#[cfg(test)]
mod tests;
mod view;

use toolcell_sdk::{Error, Need, Result, data, escapes, plugin, tool};

use crate::path::NotePath;

plugin! { name: "memory", tools: [memory], needs: [Need::key_value("The notes are kept there")] }

#[data]
#[serde(rename_all = "snake_case")]
enum Command {
    View,
    Create,
    StrReplace,
    Insert,
    Delete,
    Rename,
}

impl Command {
    /// Refuses fields that the command does not use. Ignoring one could lose text: `delete` with an `old_str`
    /// would delete the whole file.
    fn refuse_other_fields(&self, given: &[(&str, bool)]) -> Result<()> {
        let fields: &[&str] = match self {
            Self::View => &["path", "view_range", "skip_bytes"],
            Self::Create => &["path", "file_text"],
            Self::StrReplace => &["path", "old_str", "new_str"],
            Self::Insert => &["path", "insert_line", "insert_text"],
            Self::Delete => &["path"],
            Self::Rename => &["old_path", "new_path"],
        };
        match given.iter().find(|(name, is_given)| *is_given && !fields.contains(name)) {
            Some((name, _)) => Err(Error::invalid_input(format!(
                "This command does not take `{name}`, so nothing was done. Its fields are: {}.",
                fields.join(", ")
            ))),
            None => Ok(()),
        }
    }
}

/// Keeps your own notes, as text files under `/memories`, from one conversation to the next.
///
/// View `/memories` when you start a task, to see what you already know. Record progress, decisions and
/// preferences that you will need later, and correct or delete what is out of date. Do not use it for
/// passwords or keys, or for the user's files: it cannot reach anything outside `/memories`.
#[tool(
    answers = "memory",
    example = r#"{"command": "view", "path": "/memories"}"#,
    example = r#"{"command": "create", "path": "/memories/user.md", "file_text": "Prefers metric units.\n"}"#
)]
#[allow(clippy::too_many_arguments, reason = "they are the fields of Anthropic's input")]
fn memory(
    /// `view` shows a file, or two levels of a directory. `create` makes a new file and its directories.
    /// `str_replace` and `insert` edit a file. `delete` and `rename` take a file or a whole directory.
    command: Command,
    /// `/memories`, or a path under it. For every command but `rename`.
    path: Option<String>,
    /// For `view`, optionally: the first and last line, counting from 1. A last line of -1 means the end.
    view_range: Option<[i64; 2]>,
    /// For `view`, optionally: how many bytes of the first line to leave out, to read on where it was cut.
    skip_bytes: Option<u32>,
    /// For `create`: the file's text.
    file_text: Option<String>,
    /// For `str_replace`: the exact text to replace, without line numbers. It must occur once.
    old_str: Option<String>,
    /// For `str_replace`: what takes its place. Default: nothing, which deletes it.
    new_str: Option<String>,
    /// For `insert`: the line after which the text goes. 0 is the start of the file.
    insert_line: Option<u32>,
    /// For `insert`: the lines to insert.
    insert_text: Option<String>,
    /// For `rename`: the file or directory to move.
    old_path: Option<String>,
    /// For `rename`: its whole new path, which must be free.
    new_path: Option<String>,
) -> Result<String> {
    // Models fill the fields that they do not need with blanks.
    let has_text = |field: &Option<String>| field.as_ref().is_some_and(|text| !text.is_empty());
    command.refuse_other_fields(&[
        ("path", has_text(&path)),
        ("view_range", view_range.is_some_and(|range| range != [0, 0])),
        ("skip_bytes", skip_bytes.is_some_and(|bytes| bytes > 0)),
        ("file_text", has_text(&file_text)),
        ("old_str", has_text(&old_str)),
        ("new_str", has_text(&new_str)),
        ("insert_line", insert_line.is_some_and(|line| line > 0)),
        ("insert_text", has_text(&insert_text)),
        ("old_path", has_text(&old_path)),
        ("new_path", has_text(&new_path)),
    ])?;
    let path = || required_path(path, "path");
    let report = match command {
        Command::View => view::view(&path()?, view_range, skip_bytes.unwrap_or(0) as usize),
        Command::Create => {
            let (path, text) = (path()?, required(file_text, "file_text")?);
            notes::create(&path, &escapes::read_text(&text)?)?;
            Ok(format!("Created {path}."))
        }
        Command::StrReplace => {
            let (old, new) = (required(old_str, "old_str")?, new_str.unwrap_or_default());
            edit::apply(&path()?, |text| edit::replace(text, &old, &new))
        }
        Command::Insert => {
            let (line, new) = (required(insert_line, "insert_line")?, required(insert_text, "insert_text")?);
            edit::apply(&path()?, |text| edit::insert(text, line as usize, &new))
        }
        Command::Delete => {
            let path = path()?;
            let count = notes::delete(&path)?;
            Ok(format!("Deleted {path} ({}).", view::counted(count, "file")))
        }
        Command::Rename => {
            let from = required_path(old_path, "old_path")?;
            let to = required_path(new_path, "new_path")?;
            let count = notes::rename(&from, &to)?;
            Ok(format!("Renamed {from} to {to} ({}).", view::counted(count, "file")))
        }
    };
    report.map(escapes::explained)
}

fn required_path(value: Option<String>, name: &str) -> Result<NotePath> {
    NotePath::parse(&escapes::read_text(&required(value, name)?)?)
}

fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::invalid_input(format!("This command needs `{name}`. Add it.")))
}
