//! Applies a diff to a text. Lines that it does not change keep their exact bytes.

use crate::diff::{Diff, Mark};
use crate::locate::Lines;

const BOM: &str = "\u{feff}";

pub(crate) struct Updated {
    pub(crate) text: String,
    /// Warnings about hunks that may not have gone where the model meant.
    pub(crate) doubts: Vec<String>,
}

pub(crate) fn update(text: &str, diff: &Diff) -> Result<Updated, String> {
    let bom = if text.starts_with(BOM) { BOM } else { "" };
    let body = &text[bom.len()..];
    if body.contains('\r') && !body.contains('\n') {
        return Err("its lines end in CR alone. Ask for it to be converted to LF or CRLF.".into());
    }
    let raw: Vec<_> = body.split_inclusive('\n').collect();
    let is_terminated = body.is_empty() || body.ends_with('\n');
    let all = raw.iter().map(|line| without_ending(line)).chain(is_terminated.then_some("")).collect();
    let lines = Lines { all, real: raw.len() };

    let usual = usual_ending(&raw, diff);
    let mut out = Writer { text: String::with_capacity(text.len()), ending: usual, last_ending: "" };
    let (mut cursor, mut copied, mut doubts) = (0, 0, Vec::new());
    for hunk in &diff.hunks {
        let number = hunk.number;
        // A model that was shown the BOM copies it with the first line.
        let marked = hunk.lines.iter().map(|(mark, line)| (*mark, line.strip_prefix(bom).unwrap_or(line)));
        let old: Vec<_> =
            marked.clone().filter(|(mark, _)| *mark != Mark::Add).map(|(_, line)| line).collect();
        let place = lines.locate(hunk, &old, cursor).map_err(|problem| format!("hunk {number} {problem}"))?;
        doubts.extend(place.doubt.map(|doubt| format!("hunk {number} {doubt}")));
        (cursor, out.ending) = (place.start, usual);
        for (mark, line) in marked {
            if mark != Mark::Keep {
                (copied..cursor).for_each(|index| out.line(raw.get(index).unwrap_or(&"")));
                copied = cursor + usize::from(mark == Mark::Remove);
            }
            match mark {
                Mark::Add => out.line(line),
                // Where endings are mixed, a new line takes that of the line it replaces or follows.
                Mark::Keep | Mark::Remove => {
                    out.ending = raw.get(cursor).and_then(|line| ending_of(line)).unwrap_or(usual);
                    cursor += 1;
                }
            }
        }
    }
    raw.iter().skip(copied).for_each(|line| out.line(line));
    let surplus = if is_terminated { 0 } else { out.last_ending.len() };
    Ok(Updated { text: [bom, &out.text[..out.text.len() - surplus]].concat(), doubts })
}

struct Writer {
    text: String,
    ending: &'static str,
    /// The ending of the last line written. It cannot be read from the text, where a CR before the last LF
    /// may belong to the line.
    last_ending: &'static str,
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.last_ending = ending_of(line).unwrap_or(self.ending);
        self.text.extend([without_ending(line), self.last_ending]);
    }
}

fn usual_ending(lines: &[&str], diff: &Diff) -> &'static str {
    let count = |ending| lines.iter().filter(|line| line.ends_with(ending)).count();
    match count("\n") {
        0 => diff.ending,
        all if 2 * count("\r\n") > all => "\r\n",
        _ => "\n",
    }
}

fn ending_of(line: &str) -> Option<&'static str> {
    ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending))
}

fn without_ending(line: &str) -> &str {
    &line[..line.len() - ending_of(line).map_or(0, str::len)]
}
