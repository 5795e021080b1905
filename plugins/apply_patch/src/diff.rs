//! Reads V4A diffs. An error is a clause that says what is wrong, and then what to do.

const END_OF_FILE: &str = "*** End of File";
const QUOTED_CHARS: usize = 160;

pub(crate) struct Diff<'a> {
    pub(crate) hunks: Vec<Hunk<'a>>,
    /// The diff's own line ending, for a file that has none to follow.
    pub(crate) ending: &'static str,
}

#[derive(Default)]
pub(crate) struct Hunk<'a> {
    /// Lines to pass, in order, before looking for the hunk.
    pub(crate) anchors: Vec<&'a str>,
    pub(crate) lines: Vec<(Mark, &'a str)>,
    pub(crate) at_end: bool,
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
        line.strip_prefix('+').ok_or_else(|| {
            format!(
                "line {number} of the diff is {}. Start every line of a new file with `+`, empty ones too, \
                 and use no headers.",
                quote(line)
            )
        })
    });
    Ok(added.collect::<Result<Vec<_>, _>>()?.join(ending(diff)))
}

pub(crate) fn parse_update(diff: &str) -> Result<Diff<'_>, String> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    for (line, number) in lines(diff).into_iter().zip(1..) {
        let hunk_number = hunks.len() + 1;
        let wrong =
            |advice| format!("in hunk {hunk_number}, line {number} of the diff is {}. {advice}", quote(line));
        if let Some(anchor) = line.strip_prefix("@@ ").or((line == "@@").then_some("")) {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }
            hunk.anchors.extend(Some(anchor).filter(|anchor| !anchor.trim().is_empty()));
        } else if hunk.at_end {
            return Err(wrong("After `*** End of File`, end the diff or open a hunk with `@@`."));
        } else if line == END_OF_FILE {
            hunk.at_end = true;
        } else {
            hunk.lines.push(marked(line).map_err(wrong)?);
        }
    }
    if hunk.lines.is_empty() {
        return Err(format!("hunk {} has no lines. Add its lines, or remove it.", hunks.len() + 1));
    }
    hunks.push(hunk);
    if let [(Mark::Remove, old), (Mark::Add, new)] = hunks[0].lines[..]
        && old.starts_with("-- ")
        && new.starts_with("++ ")
    {
        return Err("the diff starts with `---` and `+++` file headers. Remove them.".into());
    }
    if hunks.iter().flat_map(|hunk| &hunk.lines).all(|(mark, _)| *mark == Mark::Keep) {
        return Err("the diff changes nothing. Start removed lines with `-` and added ones with `+`.".into());
    }
    Ok(Diff { hunks, ending: ending(diff) })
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

/// Short enough for a message, with its white space showing.
pub(crate) fn quote(text: &str) -> String {
    let end = text.char_indices().nth(QUOTED_CHARS).map_or(text.len(), |(end, _)| end);
    format!("{:?}{}", &text[..end], if end < text.len() { "…" } else { "" })
}
