//! The Markdown for each kind of element.

use std::mem;

use url::Url;

use super::content::Selection;
use super::sink::MAX_DEPTH;
use super::tree::{Data, Element, Id, Tree};
use super::writer::{Gap, Writer};

pub(super) struct Renderer<'a> {
    pub(super) tree: &'a Tree,
    pub(super) selection: &'a Selection,
    pub(super) writer: Writer,
    base: &'a Url,
    depth: u16,
    /// The emphasis that is open, which must not be opened again.
    marks: Vec<&'static str>,
    is_in_list: bool,
}

pub(super) fn render(tree: &Tree, selection: &Selection, base: &Url) -> Writer {
    let writer = Writer::default();
    let mut renderer =
        Renderer { tree, selection, writer, base, depth: 0, marks: Vec::new(), is_in_list: false };
    for &top in &selection.tops {
        renderer.block(Gap::Paragraph, |this| this.children(top));
    }
    renderer.writer
}

impl Renderer<'_> {
    pub(super) fn children(&mut self, id: Id) {
        // Misnested tags can deepen the tree after the parser's own check.
        if self.depth > MAX_DEPTH {
            return self.writer.text(&self.plain_text(id));
        }
        self.depth += 1;
        self.tree.children(id).for_each(|child| self.node(child));
        self.depth -= 1;
    }

    pub(super) fn one_line(&mut self, id: Id) {
        let was = mem::replace(&mut self.writer.is_one_line, true);
        self.children(id);
        self.writer.is_one_line = was;
    }

    pub(super) fn block(&mut self, gap: Gap, write: impl FnOnce(&mut Self)) {
        self.writer.gap(gap);
        write(self);
        self.writer.gap(gap);
    }

    fn node(&mut self, id: Id) {
        match &self.tree[id].data {
            _ if self.writer.is_full() || !self.selection.shows(id) => {}
            Data::Text(text) => self.writer.text(text),
            Data::Element(element) => self.element(id, element),
            Data::Root => {}
        }
    }

    fn element(&mut self, id: Id, element: &Element) {
        let has_lines = !self.writer.is_one_line;
        match &*element.name {
            "a" => self.link(id, element),
            "b" | "strong" => self.emphasis(id, "**"),
            "i" | "em" => self.emphasis(id, "*"),
            "s" | "del" | "strike" => self.emphasis(id, "~~"),
            "sup" => self.wrap(id, "^", ""),
            "br" => self.writer.line_break(),
            "img" => self.image(element),
            "iframe" | "frame"
                if let Some(source) = element.get("src").and_then(|src| self.absolute(src)) =>
            {
                self.block(Gap::Line, |this| this.writer.text(&format!("[Embedded page]({source})")));
            }
            "input" if element.get("type") == Some("checkbox") && self.is_in_list => {
                self.writer.text(if element.get("checked").is_some() { "[x] " } else { "[ ] " });
            }
            "math" if let Some(tex) = element.get("alttext") => self.writer.text(&format!("${tex}$")),
            "pre" | "xmp" | "listing" | "textarea" if has_lines => {
                self.block(Gap::Paragraph, |this| this.code_block(id))
            }
            "code" | "kbd" | "samp" | "tt" | "pre" => self.code_span(id),
            "hr" if has_lines => self.block(Gap::Paragraph, |this| this.writer.word("---")),
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") if has_lines => {
                let mark = &"###### "[usize::from(b'6' - name.as_bytes()[1])..];
                self.block(Gap::Paragraph, |this| this.wrap(id, mark, ""));
            }
            "ul" | "ol" | "menu" if has_lines => self.list(id, element),
            "li" if has_lines => self.item(id, "- "),
            "dd" if has_lines => self.item(id, ": "),
            "blockquote" if has_lines => self.block(Gap::Paragraph, |this| {
                let before = this.writer.indent("> ", "> ");
                this.children(id);
                this.writer.outdent(before);
            }),
            "table" if has_lines => self.block(Gap::Paragraph, |this| this.table(id, element)),
            "button" | "label" => self.block(Gap::Space, |this| this.children(id)),
            name => match gap_around(name) {
                Gap::None => self.children(id),
                gap => self.block(gap, |this| this.children(id)),
            },
        }
    }

    fn wrap(&mut self, id: Id, opening: &str, closing: &str) {
        self.writer.open(opening);
        self.one_line(id);
        if self.writer.close(opening) {
            self.writer.attach(closing);
        }
    }

    fn emphasis(&mut self, id: Id, mark: &'static str) {
        // An unclosed `<b>` can hold the rest of the page, whose layout matters more.
        let holds_blocks =
            || self.tree.children(id).any(|child| gap_around(self.tree.name(child)) != Gap::None);
        if self.marks.contains(&mark) || holds_blocks() {
            return self.children(id);
        }
        self.marks.push(mark);
        self.wrap(id, mark, mark);
        self.marks.pop();
    }

    fn link(&mut self, id: Id, element: &Element) {
        match element.get("href") {
            // A heading's link to itself.
            Some(href) if href.starts_with('#') => {
                let mut children = self.tree.children(id).map(|child| &self.tree[child].data);
                let is_sign =
                    |data: &Data| matches!(data, Data::Text(text) if matches!(text.trim(), "#" | "¶" | "§"));
                if !children.all(is_sign) {
                    self.children(id);
                }
            }
            Some(href) if let Some(target) = self.absolute(href) => {
                self.wrap(id, "[", &format!("]({target})"))
            }
            _ => self.children(id),
        }
    }

    /// Writes an image. One without a description is left out, since it tells a reader nothing.
    fn image(&mut self, element: &Element) {
        let Some(alt) = element.get("alt").filter(|alt| !alt.is_empty()) else { return };
        match ["data-src", "src"].into_iter().find_map(|name| self.absolute(element.get(name)?)) {
            Some(source) => self.writer.text(&format!("![{alt}]({source})")),
            None => self.writer.text(alt),
        }
    }

    fn absolute(&self, reference: &str) -> Option<String> {
        let url = self.base.join(reference).ok()?;
        let is_useful = matches!(url.scheme(), "http" | "https" | "mailto" | "tel" | "ftp");
        let url = is_useful.then(|| String::from(url))?;
        Some(if url.contains(['(', ')']) { url.replace('(', "%28").replace(')', "%29") } else { url })
    }

    fn list(&mut self, id: Id, element: &Element) {
        let was_in_list = mem::replace(&mut self.is_in_list, true);
        let mut number: i32 = element.get("start").and_then(|start| start.parse().ok()).unwrap_or(1);
        self.block(if was_in_list { Gap::Line } else { Gap::Paragraph }, |this| {
            if &*element.name != "ol" || this.depth > MAX_DEPTH {
                return this.children(id);
            }
            this.depth += 1;
            for child in this.tree.children(id) {
                if this.tree.name(child) == "li" && this.selection.shows(child) {
                    this.item(child, &format!("{number}. "));
                    number = number.saturating_add(1);
                } else {
                    this.node(child);
                }
            }
            this.depth -= 1;
        });
        self.is_in_list = was_in_list;
    }

    fn item(&mut self, id: Id, marker: &str) {
        self.writer.gap(Gap::Line);
        let before = self.writer.indent(marker, &" ".repeat(marker.len()));
        self.children(id);
        self.writer.tighten();
        self.writer.outdent(before);
    }

    fn code_span(&mut self, id: Id) {
        let code = self.plain_text(id);
        if code.trim().is_empty() {
            return self.writer.text(&code);
        }
        let (fence, pad) = (fence_for(&code, 1), if code.contains('`') { " " } else { "" });
        let (before, after) = (&code[..code.len() - code.trim_start().len()], &code[code.trim_end().len()..]);
        self.writer.text(&format!("{before}{fence}{pad}{}{pad}{fence}{after}", code.trim()));
    }

    fn code_block(&mut self, id: Id) {
        let code = self.plain_text(id);
        let code = code.trim_start_matches('\n').trim_end();
        if code.is_empty() {
            return;
        }
        let holders = [id].into_iter().chain(self.tree.children(id));
        let classes =
            holders.filter_map(|id| self.tree.element(id)?.get("class")).flat_map(str::split_whitespace);
        let mut languages =
            classes.filter_map(|class| class.strip_prefix("language-").or(class.strip_prefix("lang-")));
        let fence = fence_for(code, 3);
        self.writer.word(&format!("{fence}{}", languages.next().unwrap_or_default()));
        for line in code.lines() {
            if !self.writer.is_full() {
                self.writer.verbatim_line(line);
            }
        }
        self.writer.verbatim_line(&fence);
    }

    /// Collects the text of code with its white space. Highlighters use classes such as `nav` for code, so
    /// only what is unseen or hidden is left out.
    fn plain_text(&self, top: Id) -> String {
        let mut plain = String::new();
        for id in self.tree.walk(top, |id| !self.selection.extent.conceals(self.tree.role(id))) {
            match &self.tree[id].data {
                Data::Text(text) => plain += text,
                _ if id == top => {}
                _ => match self.tree.name(id) {
                    "br" => plain.push('\n'),
                    "div" | "p" | "li" | "tr" if !plain.ends_with('\n') => plain.push('\n'),
                    _ => {}
                },
            }
        }
        plain
    }
}

fn gap_around(name: &str) -> Gap {
    match name {
        "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "ul" | "ol" | "dl" | "table" | "blockquote"
        | "pre" | "hr" | "main" | "article" | "section" | "header" | "footer" | "aside" | "nav"
        | "figure" | "details" | "address" | "fieldset" | "form" => Gap::Paragraph,
        "div" | "center" | "li" | "dt" | "dd" | "tr" | "caption" | "figcaption" | "summary" | "legend" => {
            Gap::Line
        }
        "option" | "template" => Gap::Line,
        "td" | "th" | "text" => Gap::Space,
        _ => Gap::None,
    }
}

/// A code fence that is longer than any run of backticks in `code`.
fn fence_for(code: &str, shortest: usize) -> String {
    let longest = code.as_bytes().split(|&byte| byte != b'`').map(<[u8]>::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest + 1))
}
