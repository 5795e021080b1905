//! Reads V4A diffs. An error is a clause that says what is wrong, and then what to do.

use std::borrow::Cow;

use toolcell_sdk::escapes;

const END_OF_FILE: &str = "*** End of File";
const QUOTED_CHARS: usize = 160;

pub(crate) struct Diff<'a> {
    /// The hunks, in the order in which they are applied.
    pub(crate) hunks: Vec<Hunk<'a>>,
    /// The diff's own line ending, for a file that has none to follow.
    pub(crate) ending: &'static str,
}

#[derive(Default)]
pub(crate) struct Hunk<'a> {
    /// The hunk's position in the diff, counting from 1.
    pub(crate) number: usize,
    /// Lines to pass, in order, before looking for the hunk.
    pub(crate) anchors: Vec<Cow<'a, str>>,
    pub(crate) lines: Vec<(Mark, Cow<'a, str>)>,
    pub(crate) at_end: bool,
}

impl Diff<'_> {
    /// The diff with its appended lines, if it has any, in one last hunk that is marked as the file's end.
    /// Without that mark, OpenAI's parser puts them at the top or after the previous hunk.
    pub(crate) fn with_explicit_end(&self) -> Option<String> {
        let (placed, appended) = self.hunks.split_at(self.hunks.iter().position(Hunk::is_appended)?);
        let lines = appended.iter().flat_map(|hunk| hunk.lines.iter().cloned()).collect();
        let last = Hunk { lines, at_end: true, ..Hunk::default() };
        let mut text = String::new();
        for hunk in placed.iter().chain([&last]) {
            hunk.write(&mut text, self.ending);
        }
        Some(text)
    }
}

impl Hunk<'_> {
    /// Whether it only adds lines, with nothing to say where. Codex puts those at the end.
    pub(crate) fn is_appended(&self) -> bool {
        self.anchors.is_empty() && self.lines.iter().all(|(mark, _)| *mark == Mark::Add)
    }

    fn write(&self, text: &mut String, ending: &str) {
        if self.anchors.is_empty() {
            text.extend(["@@", ending]);
        }
        for anchor in &self.anchors {
            text.extend(["@@ ", anchor, ending]);
        }
        for (mark, line) in &self.lines {
            let mark = match mark {
                Mark::Keep => " ",
                Mark::Remove => "-",
                Mark::Add => "+",
            };
            text.extend([mark, line, ending]);
        }
        if self.at_end {
            text.extend([END_OF_FILE, ending]);
        }
    }

    /// Drops the `empty_lines` that end it, if they are its only context. They only space the diff out,
    /// and would send the additions to the file's first empty line.
    fn closed(mut self, empty_lines: usize) -> Self {
        let rest = &self.lines[..self.lines.len().saturating_sub(empty_lines)];
        if self.anchors.is_empty() && !rest.is_empty() && rest.iter().all(|(mark, _)| *mark == Mark::Add) {
            self.lines.truncate(rest.len());
        }
        self
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mark {
    Keep,
    Remove,
    Add,
}

/// The new file's text. As in OpenAI's own parser, endings go between lines and not after the last.
pub(crate) fn parse_creation(diff: &str) -> Result<String, String> {
    let added = lines(diff).into_iter().zip(1..).map(|(line, number)| {
        let text = line.strip_prefix('+').ok_or_else(|| {
            format!(
                "line {number} of the diff is {}. Start every line of a new file with `+`, empty ones too, \
                 and use no headers.",
                quote(line)
            )
        })?;
        unescaped(text)
    });
    Ok(added.collect::<Result<Vec<_>, _>>()?.join(ending(diff)))
}

pub(crate) fn parse_update(diff: &str) -> Result<Diff<'_>, String> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    let mut empty_lines = 0;
    for (line, number) in lines(diff).into_iter().zip(1..) {
        let hunk_number = hunks.len() + 1;
        hunk.number = hunk_number;
        let wrong =
            |advice| format!("in hunk {hunk_number}, line {number} of the diff is {}. {advice}", quote(line));
        if let Some(anchor) = line.strip_prefix("@@ ").or((line == "@@").then_some("")) {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk).closed(empty_lines));
            }
            hunk.anchors
                .extend(Some(anchor).filter(|anchor| !anchor.trim().is_empty()).map(unescaped).transpose()?);
        } else if hunk.at_end {
            return Err(wrong("After `*** End of File`, end the diff or open a hunk with `@@`."));
        } else if line == END_OF_FILE {
            hunk.at_end = true;
        } else {
            let (mark, text) = marked(line).map_err(wrong)?;
            hunk.lines.push((mark, unescaped(text)?));
            empty_lines = if line.is_empty() { empty_lines + 1 } else { 0 };
        }
    }
    if hunk.lines.is_empty() {
        return Err(format!("hunk {} has no lines. Add its lines, or remove it.", hunks.len() + 1));
    }
    hunks.push(hunk.closed(empty_lines));
    if let [(Mark::Remove, old), (Mark::Add, new)] = &hunks[0].lines[..]
        && old.starts_with("-- ")
        && new.starts_with("++ ")
    {
        return Err("the diff starts with `---` and `+++` file headers. Remove them.".into());
    }
    if hunks.iter().flat_map(|hunk| &hunk.lines).all(|(mark, _)| *mark == Mark::Keep) {
        return Err("the diff changes nothing. Start removed lines with `-` and added ones with `+`.".into());
    }
    hunks.sort_by_key(Hunk::is_appended);
    Ok(Diff { hunks, ending: ending(diff) })
}

/// Whether `diff` has at most `@@` lines and context, as one that comes with a move may.
pub(crate) fn changes_nothing(diff: &str) -> bool {
    lines(diff).iter().all(|line| line.is_empty() || line.starts_with(' ') || line.starts_with("@@"))
}

pub(crate) fn unescaped(text: &str) -> Result<Cow<'_, str>, String> {
    escapes::read_text(text).map_err(|error| error.to_string())
}

fn marked(line: &str) -> Result<(Mark, &str), &'static str> {
    match line.as_bytes() {
        // Models often drop the space before an empty line.
        [] => Ok((Mark::Keep, "")),
        [b' ', ..] => Ok((Mark::Keep, &line[1..])),
        [b'-', ..] => Ok((Mark::Remove, &line[1..])),
        [b'+', ..] => Ok((Mark::Add, &line[1..])),
        [b'*', b'*', b'*', ..] => Err("Use no headers, and give each file an operation of its own."),
        [b'\\', ..] => Err("Remove it: the file keeps its final newline, or lack of one."),
        _ => Err("Start each line with a space (unchanged), `-` or `+`, or open a hunk with `@@ `."),
    }
}

fn lines(diff: &str) -> Vec<&str> {
    let mut lines: Vec<_> = diff.lines().map(|line| line.trim_end_matches('\r')).collect();
    lines.pop_if(|line| *line == "*** End Patch");
    lines
}

fn ending(diff: &str) -> &'static str {
    if diff.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Quotes a line for a message: shortened, with its white space showing, and fit to be copied into a diff.
pub(crate) fn quote(text: &str) -> String {
    let end = text.char_indices().nth(QUOTED_CHARS).map_or(text.len(), |(end, _)| end);
    let spell = |it: char| match it {
        _ if it.is_whitespace() && it != ' ' => format!("‹U+{:04X}›", u32::from(it)),
        _ => it.into(),
    };
    let shown: String = escapes::show(&text[..end]).chars().map(spell).collect();
    format!("\"{shown}\"{}", if end < text.len() { "…" } else { "" })
}
