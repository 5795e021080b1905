//! Lays out Markdown. Breaks, spaces and opening marks wait for the next text, so an empty
//! element leaves no trace.

use std::mem;

/// Absolute links and indents can make the Markdown far longer than its source.
const MAX_BYTES: usize = 12 << 20;
const MAX_INDENT: usize = 48;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

#[derive(Default)]
pub(super) struct Writer {
    out: String,
    gap: Gap,
    /// Marks that have been opened and have no text yet.
    opening: String,
    /// What starts each line.
    indent: String,
    /// What starts the next line instead, because it has a list's marker.
    lead: Option<String>,
    /// How much of `indent` has lasted since the last text.
    lasting_indent: usize,
    /// Whether the writer is in a heading, a link or a cell, which cannot span lines.
    pub(super) is_one_line: bool,
    pub(super) is_in_cell: bool,
}

impl Writer {
    pub(super) fn is_full(&self) -> bool {
        self.out.len() > MAX_BYTES
    }

    pub(super) fn finish(self) -> String {
        self.out
    }

    pub(super) fn gap(&mut self, gap: Gap) {
        let gap = if self.is_one_line { Gap::Space } else { gap };
        // A paragraph that starts an item does not loosen its list.
        if gap > self.gap && self.lead.is_none() {
            self.gap = gap;
        }
    }

    /// Writes a `<br>`. Two in a row make a paragraph break.
    pub(super) fn line_break(&mut self) {
        self.gap(if self.gap >= Gap::Line { Gap::Paragraph } else { Gap::Line });
    }

    /// Collapses white space.
    pub(super) fn text(&mut self, text: &str) {
        for (index, word) in text.split([' ', '\n', '\t', '\r', '\u{c}', '\u{a0}']).enumerate() {
            if index > 0 {
                self.gap(Gap::Space);
            }
            if !word.is_empty() {
                self.word(word);
            }
        }
    }

    pub(super) fn word(&mut self, word: &str) {
        self.settle();
        self.attach(word);
    }

    /// Writes directly after the last text, before any gap.
    pub(super) fn attach(&mut self, text: &str) {
        if self.is_in_cell && text.contains('|') {
            self.out += &text.replace('|', "\\|");
        } else {
            self.out += text;
        }
    }

    /// Starts a line, blank or not, below the last text.
    pub(super) fn verbatim_line(&mut self, line: &str) {
        self.out.push('\n');
        self.out += if line.is_empty() { self.indent.trim_end() } else { &self.indent };
        self.out += line;
    }

    /// Ends a cell, whatever gap its content left.
    pub(super) fn end_cell(&mut self) {
        self.out += " |";
        self.gap = Gap::Space;
    }

    pub(super) fn open(&mut self, mark: &str) {
        self.opening += mark;
    }

    /// True if there was text since `mark` was opened, so that it needs closing.
    pub(super) fn close(&mut self, mark: &str) -> bool {
        let has_text = self.opening.is_empty();
        self.opening.truncate(self.opening.len().saturating_sub(mark.len()));
        has_text
    }

    /// Starts the next line with `first`, and later ones with `rest`. Give the result to `outdent`.
    pub(super) fn indent(&mut self, first: &str, rest: &str) -> usize {
        let before = self.indent.len();
        if before < MAX_INDENT {
            self.lead = Some(self.lead.take().unwrap_or_else(|| self.indent.clone()) + first);
            self.indent += rest;
        }
        before
    }

    pub(super) fn outdent(&mut self, before: usize) {
        self.indent.truncate(before);
        self.lasting_indent = self.lasting_indent.min(before);
        if let Some(mut lead) = self.lead.take() {
            lead.truncate(before);
            self.lead = Some(lead).filter(|lead| *lead != self.indent);
        }
    }

    /// Ends a list item, so that its last paragraph does not loosen the list.
    pub(super) fn tighten(&mut self) {
        if self.lasting_indent == self.indent.len() {
            self.gap = Gap::Line;
        }
    }

    fn settle(&mut self) {
        let gap = mem::take(&mut self.gap);
        if gap >= Gap::Line || self.out.is_empty() {
            if !self.out.is_empty() {
                self.out.push('\n');
                if gap == Gap::Paragraph {
                    self.out += self.indent[..self.lasting_indent].trim_end();
                    self.out.push('\n');
                }
            }
            self.out += self.lead.take().as_ref().unwrap_or(&self.indent);
            self.lasting_indent = self.indent.len();
        } else if gap == Gap::Space {
            self.out.push(' ');
        }
        if !self.opening.is_empty() {
            self.out += &self.opening;
            self.opening.clear();
        }
    }
}
