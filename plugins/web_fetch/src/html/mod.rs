//! Turns HTML into Markdown.

mod content;
mod head;
mod parse;
mod render;
mod role;
mod sink;
mod table;
mod tree;
mod writer;

use url::Url;

use self::content::Selection;

/// A page with more text than this is worth reading, even if it forwards to another.
const MAX_STUB_BYTES: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    MainContent,
    WholePage,
}

pub(crate) struct Page {
    pub(crate) title: String,
    pub(crate) markdown: String,
    pub(crate) is_cut: bool,
    /// Set if the page does nothing but forward to another.
    pub(crate) moved_to: Option<Url>,
}

pub(crate) fn convert(html: String, url: &Url, extent: Extent) -> Page {
    let (tree, is_cut) = parse::parse(&html);
    drop(html);
    let head = head::read(&tree);
    let base = head.base.and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone());
    let selection = match extent {
        Extent::MainContent => Selection::main_content(&tree),
        Extent::WholePage => Selection::whole_page(&tree),
    };
    let writer = render::render(&tree, &selection, &base);
    let is_cut = is_cut || writer.is_full();
    let markdown = writer.finish();
    let moved_to =
        head.refresh.filter(|_| markdown.len() <= MAX_STUB_BYTES).and_then(|to| base.join(to).ok());
    Page { title: head.title, markdown, is_cut, moved_to: moved_to.filter(|to| to != url) }
}

/// The label in a `<meta>`, given the start of a page.
pub(crate) fn declared_charset(start: &str) -> Option<String> {
    head::read(&parse::parse(start).0).charset.map(Into::into)
}
