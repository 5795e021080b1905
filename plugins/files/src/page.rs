//! Keeps results small enough for a model to read.

use toolcell_sdk::escapes;

use crate::budget::Stop;

/// Lines of output, up to a size.
pub(crate) struct Page {
    text: String,
    limit: usize,
}

impl Page {
    /// A page for the content of one file.
    pub(crate) fn for_reading() -> Self {
        Self { text: String::new(), limit: 64 * 1024 }
    }

    /// A smaller page for listings and matches, where a narrower question serves better than a longer answer.
    pub(crate) fn for_findings() -> Self {
        Self { text: String::new(), limit: 32 * 1024 }
    }

    /// Adds the whole line or none of it.
    pub(crate) fn push(&mut self, line: &str) -> Result<(), Stop> {
        if self.text.len() + line.len() >= self.limit {
            return Err(Stop::PageFull);
        }
        self.text.push_str(line);
        self.text.push('\n');
        Ok(())
    }

    /// Adds a remark about the result. It always fits, since it may be what says that the page is full.
    pub(crate) fn note(&mut self, note: &str) {
        self.text.push_str(&format!("[{note}]\n"));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(crate) fn finish(mut self) -> String {
        self.text.pop();
        escapes::explained(self.text)
    }
}

/// About `width` bytes of `line` around the offset `focus`, with escapes, and a mark wherever it was cut.
pub(crate) fn excerpt(line: &[u8], focus: usize, width: usize) -> String {
    let start = focus.saturating_sub(width / 2).min(line.len().saturating_sub(width));
    let (start, end) = (char_start(line, start), char_start(line, line.len().min(start + width)));
    let before = if start > 0 { "[cut]…" } else { "" };
    let after = if end < line.len() { "…[cut]" } else { "" };
    format!("{before}{}{after}", escapes::show(&line[start..end]))
}

/// The start of the UTF-8 character that holds the byte at `offset`.
pub(crate) fn char_start(bytes: &[u8], offset: usize) -> usize {
    let starts_char = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xC0 != 0x80);
    (offset.saturating_sub(3)..=offset).rev().find(starts_char).unwrap_or(offset)
}

/// `line` without its LF or CRLF.
pub(crate) fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line)
}

/// A line of a file, as `cat -n` shows it.
pub(crate) fn numbered(number: usize, line: &str) -> String {
    format!("{number:>6}\t{line}")
}

/// A count with its noun, such as "1 line" or "3 lines".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
