//! Any diff on any text: what comes out is the text with just the diff's lines removed and added.
//!
//! The input is the text, a line `=====`, and the diff.
#![no_main]

#[path = "../../../plugins/apply_patch/src/diff.rs"]
#[expect(dead_code, reason = "this target moves no file")]
mod diff;
#[path = "../../../plugins/apply_patch/src/locate.rs"]
mod locate;
#[path = "../../../plugins/apply_patch/src/update.rs"]
mod update;

use std::collections::BTreeSet;

use diff::{Diff, Mark};

const BOM: &str = "\u{feff}";
/// Stands for the missing ending of a last line.
const END: &str = "\0";

libfuzzer_sys::fuzz_target!(|input: &str| {
    // An escape can stand for a line break, which these checks would take for one of the diff's.
    let is_usable = !input.contains(END) && !toolcell_sdk::escapes::any_in(input);
    if let Some((text, diff)) = input.split_once("=====\n").filter(|_| is_usable) {
        check_creation(diff);
        check_update(text, diff);
    }
});

fn check_creation(diff: &str) {
    match diff::parse_creation(diff) {
        Ok(text) => {
            let marked: Vec<_> = text.split('\n').map(|line| format!("+{line}")).collect();
            assert_eq!(diff::parse_creation(&marked.join("\n")), Ok(text));
        }
        Err(problem) => check_message(&problem),
    }
}

fn check_update(text: &str, diff: &str) {
    let outcome = diff::parse_update(diff).and_then(|diff| Ok((update::update(text, &diff)?, diff)));
    let (updated, diff) = match outcome {
        Ok(both) => both,
        Err(problem) => return check_message(&problem),
    };
    updated.doubts.iter().for_each(|doubt| check_message(doubt));
    let bom = if text.starts_with(BOM) { BOM } else { "" };
    let (old, new) = (&text[bom.len()..], updated.text.strip_prefix(bom).expect("the BOM is kept"));
    assert!(is_explained(old, &diff, bom, new), "{text:?} became {:?}", updated.text);
}

fn check_message(message: &str) {
    assert!(message.ends_with('.') && !message.contains(char::is_control), "{message:?}");
}

/// Tries every place for every hunk, so that it shares no choice with `locate`.
fn is_explained(old: &str, diff: &Diff, bom: &str, new: &str) -> bool {
    let is_terminated = old.is_empty() || old.ends_with('\n');
    let mut lines: Vec<_> = old.lines().collect();
    let real = lines.len();
    lines.extend(is_terminated.then_some(""));
    let new = [new, if is_terminated { "" } else { END }].concat();
    // A state is how many old lines are used up, and what is left of the new text.
    let keep = |(at, rest): (usize, _)| Some((at + 1, after(rest, lines.get(at)?)?));
    let skip_any = |states: BTreeSet<_>| -> BTreeSet<_> {
        states.into_iter().flat_map(|state| std::iter::successors(Some(state), |it| keep(*it))).collect()
    };
    let mut states = BTreeSet::from([(0, new.as_str())]);
    for hunk in &diff.hunks {
        states = skip_any(states);
        for (mark, line) in &hunk.lines {
            let line = line.strip_prefix(bom).unwrap_or(line);
            let step = |(at, rest): (usize, _)| match mark {
                Mark::Add => Some((at, after(rest, line)?)),
                _ if lines.get(at)?.trim() != line.trim() => None,
                Mark::Remove => Some((at + 1, rest)),
                Mark::Keep => keep((at, rest)),
            };
            // The empty line after a final newline is written only if its hunk adds more.
            let passes_end = *mark == Mark::Keep && is_terminated && line.trim().is_empty();
            let unwritten = |(at, rest): (usize, _)| (passes_end && at == real).then_some((at + 1, rest));
            states = states.into_iter().flat_map(|state| [step(state), unwritten(state)]).flatten().collect();
        }
    }
    skip_any(states).iter().any(|(at, rest)| *at >= real && (rest.is_empty() || new == END))
}

fn after<'a>(text: &'a str, line: &str) -> Option<&'a str> {
    let rest = text.strip_prefix(line)?;
    ["\n", "\r\n", END].into_iter().find_map(|ending| rest.strip_prefix(ending))
}
