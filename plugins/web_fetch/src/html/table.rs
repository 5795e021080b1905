//! Tables of data become Markdown tables. Those that only lay out a page become its text.

use super::render::Renderer;
use super::tree::{Element, Id};
use super::writer::Gap;

/// Spans add empty cells up to this column only, so that they cannot multiply the output.
const MAX_SPANNED_COLUMNS: usize = 32;

/// A row's cells, with `None` where another cell spans the column.
type Row = Vec<Option<Id>>;

impl Renderer<'_> {
    pub(super) fn table(&mut self, id: Id, element: &Element) {
        let tree = self.tree;
        let mut inside = tree.walk(id, |_| true).skip(1);
        let is_layout = matches!(element.get("role"), Some("presentation" | "none"))
            || inside.any(|id| matches!(tree.name(id), "table" | "pre" | "h1" | "h2" | "blockquote"));
        let rows = if is_layout { Vec::new() } else { self.rows(id) };
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        if width < 2 {
            return self.children(id);
        }
        for caption in tree.children(id).filter(|&child| tree.name(child) == "caption") {
            self.block(Gap::Paragraph, |this| this.one_line(caption));
        }
        for (index, row) in rows.iter().enumerate() {
            if self.writer.is_full() {
                break;
            }
            // Markdown fills short rows, but drops what is beyond the first row's width.
            self.row(row, if index == 0 { width } else { row.len() });
            if index == 0 {
                self.writer.verbatim_line(&format!("|{}", " --- |".repeat(width)));
            }
        }
    }

    fn row(&mut self, row: &Row, width: usize) {
        self.writer.gap(Gap::Line);
        self.writer.word("|");
        self.writer.gap(Gap::Space);
        self.writer.is_in_cell = true;
        for column in 0..width {
            if let Some(&Some(cell)) = row.get(column) {
                self.one_line(cell);
            }
            self.writer.end_cell();
        }
        self.writer.is_in_cell = false;
    }

    fn rows(&self, table: Id) -> Vec<Row> {
        let (tree, selection) = (self.tree, self.selection);
        // For each column, the first row that no cell above reaches.
        let mut free_from = [0; MAX_SPANNED_COLUMNS];
        let mut rows = Vec::new();
        let below = tree.walk(table, |id| selection.shows(id) && tree.name(id) != "tr");
        for source in below.filter(|&id| tree.name(id) == "tr" && selection.shows(id)) {
            let mut row = Row::new();
            for cell in tree.children(source).filter(|&id| matches!(tree.name(id), "td" | "th")) {
                while free_from.get(row.len()).is_some_and(|&free| free > rows.len()) {
                    row.push(None);
                }
                let span = |name| tree.element(cell)?.get(name)?.parse::<u16>().ok().map(usize::from);
                let start = row.len();
                row.push(Some(cell).filter(|&cell| selection.shows(cell)));
                let end = (start + span("colspan").unwrap_or(1)).min(MAX_SPANNED_COLUMNS);
                row.resize(end.max(row.len()), None);
                if let Some(spanned) = free_from.get_mut(start..end) {
                    spanned.fill(rows.len() + span("rowspan").unwrap_or(1));
                }
            }
            if !row.is_empty() {
                rows.push(row);
            }
        }
        rows
    }
}
