//! The diff of an edit to a file of few distinct lines gives that edit, a doubt or an error.
//!
//! Each byte of the input is one line of the file, and what the diff does with it.
#![no_main]

#[path = "../../../plugins/apply_patch/src/diff.rs"]
#[expect(dead_code, reason = "this target creates no file")]
mod diff;
#[path = "../../../plugins/apply_patch/src/locate.rs"]
mod locate;
#[path = "../../../plugins/apply_patch/src/update.rs"]
mod update;

const LINES: [&str; 8] = ["a", "b", "c", "f", "g", "  a", "a ", ""];

#[derive(Default)]
struct Hunk {
    /// The line of the file that its `@@` quotes.
    anchor: Option<usize>,
    start: usize,
    old: Vec<&'static str>,
    text: String,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(&input[..input.len().min(24)]));

fn check(input: &[u8]) {
    let (mut old, mut new, mut hunks) = (Vec::new(), Vec::new(), Vec::new());
    let mut hunk = Hunk::default();
    for (at, byte) in input.iter().enumerate() {
        let (line, adds) = (LINES[usize::from(byte & 7)], byte & 8 != 0);
        old.push(line);
        match byte >> 4 & 3 {
            action @ (0 | 1) => {
                if !hunk.text.is_empty() {
                    hunks.push(std::mem::take(&mut hunk));
                }
                hunk.anchor = if action == 1 && !line.is_empty() { Some(at) } else { hunk.anchor };
                hunk.start = at + 1;
                new.push(line);
            }
            action => {
                hunk.text += &format!("{}{line}\n", if action == 2 { ' ' } else { '-' });
                hunk.old.push(line);
                new.extend((action == 2).then_some(line));
            }
        }
        if adds {
            hunk.text += "+new\n";
            new.push("new");
        }
    }
    let says_end = !hunk.text.is_empty() && input.last().is_some_and(|byte| byte & 64 != 0);
    hunks.extend((!hunk.text.is_empty()).then_some(hunk));
    if hunks.iter().any(|hunk| misleads(hunk, &old)) {
        return;
    }
    let write = |hunk: &Hunk| format!("@@ {}\n{}", hunk.anchor.map_or("", |at| old[at]), hunk.text);
    let diff = hunks.iter().map(write).collect::<String>() + if says_end { "*** End of File" } else { "" };
    let file = |lines: &[&str]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
    let text = file(&old);
    if let Ok(updated) = diff::parse_update(&diff).and_then(|diff| update::update(&text, &diff)) {
        assert!(
            updated.text == file(&new) || !updated.doubts.is_empty(),
            "{diff:?} made {text:?} into {:?} without a doubt",
            updated.text
        );
    }
}

/// An anchor means the first place from it on that fits, so a diff that means a later one is at fault.
fn misleads(hunk: &Hunk, file: &[&str]) -> bool {
    let fits =
        |start: usize| hunk.old.iter().zip(&file[start..]).all(|(old, line)| old.trim() == line.trim());
    hunk.anchor.is_some_and(|anchor| (anchor + usize::from(hunk.old.is_empty())..hunk.start).any(fits))
}
