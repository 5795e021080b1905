//! Recognises the regular expressions that both vendors compile.
//!
//! Only known-good syntax passes: a pattern wrongly refused is still described, but one wrongly kept is a 400.

use std::str::Chars;

const MAX_LEN: usize = 256;
/// A counted repeat is compiled by copying, so the counts in one pattern share this total.
const MAX_REPEATS: u32 = 100;

pub(super) fn is_simple(pattern: &str) -> bool {
    let is_plain = pattern.len() <= MAX_LEN && pattern.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    is_plain && !pattern.is_empty() && scan(pattern.strip_prefix('^').unwrap_or(pattern).chars()).is_some()
}

#[derive(Clone, Copy, PartialEq)]
enum Previous {
    NotRepeatable,
    Character,
    Group,
}

fn scan(mut chars: Chars<'_>) -> Option<()> {
    let mut previous = Previous::NotRepeatable;
    let mut open_groups = 0_usize;
    let mut repeats_left = MAX_REPEATS;
    while let Some(c) = chars.next() {
        previous = match c {
            '\\' => escape(&mut chars).map(|_| Previous::Character)?,
            '[' => class(&mut chars).map(|()| Previous::Character)?,
            '(' => {
                // Any other `(?` fails next, as a repeat of nothing.
                chars = chars.as_str().strip_prefix("?:").unwrap_or(chars.as_str()).chars();
                open_groups += 1;
                Previous::NotRepeatable
            }
            ')' => {
                open_groups = open_groups.checked_sub(1)?;
                Previous::Group
            }
            '{' if previous == Previous::Character => {
                repeats_left = repeats_left.checked_sub(count(&mut chars)?)?;
                Previous::NotRepeatable
            }
            '*' | '+' | '?' if previous != Previous::NotRepeatable => Previous::NotRepeatable,
            '|' => Previous::NotRepeatable,
            '$' if chars.as_str().is_empty() => Previous::NotRepeatable,
            '*' | '+' | '?' | '{' | '}' | ']' | '^' | '$' => return None,
            _ => Previous::Character,
        };
    }
    (open_groups == 0).then_some(())
}

fn escape(chars: &mut Chars<'_>) -> Option<char> {
    chars.next().filter(|c| r"dws\.*+?()[]{}|^$/-".contains(*c))
}

fn class(chars: &mut Chars<'_>) -> Option<()> {
    *chars = chars.as_str().strip_prefix('^').unwrap_or(chars.as_str()).chars();
    // Some engines read these as operations on sets, or `[]` as the start of a longer class.
    if chars.as_str().starts_with(']') || ["&&", "--", "~~"].iter().any(|pair| chars.as_str().contains(pair))
    {
        return None;
    }
    let mut range_start = None;
    loop {
        range_start = match chars.next()? {
            ']' => return Some(()),
            '[' => return None,
            '\\' => escape(chars).map(|_| None)?,
            '-' if !chars.as_str().starts_with(']') => {
                let (start, end) = (range_start?, chars.next()?);
                (start <= end && !matches!(end, '\\' | '[')).then_some(None)?
            }
            literal => Some(literal),
        };
    }
}

/// Reads the rest of `{n}`, `{n,}` or `{n,m}`, and gives its largest number.
fn count(chars: &mut Chars<'_>) -> Option<u32> {
    let (counts, rest) = chars.as_str().split_once('}')?;
    *chars = rest.chars();
    let number = |digits: &str| digits.parse::<u32>().ok().filter(|_| !digits.starts_with('+'));
    match counts.split_once(',') {
        None => number(counts),
        Some((least, "")) => number(least),
        Some((least, most)) => number(most).filter(|most| number(least).is_some_and(|least| least <= *most)),
    }
}
