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

use self::content::{Amounts, Selection};
use self::role::Role;

/// A page with more text than this is worth reading, even if it forwards to another.
const MAX_STUB_BYTES: usize = 500;
const MAX_NOTED_URL_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    MainContent,
    WholePage,
    /// The whole page, with the text that it hides.
    WithHidden,
}

impl Extent {
    fn conceals(self, role: Role) -> bool {
        role == Role::Unseen || (role == Role::Hidden && self != Self::WithHidden)
    }

    /// The tool's argument that asks for this extent.
    pub(crate) fn argument(self) -> Option<&'static str> {
        match self {
            Self::MainContent => None,
            Self::WholePage => Some("whole_page"),
            Self::WithHidden => Some("include_hidden"),
        }
    }
}

pub(crate) struct Page {
    pub(crate) title: String,
    pub(crate) markdown: String,
    pub(crate) is_cut: bool,
    /// What was left out, and how to get it.
    pub(crate) notes: Vec<String>,
    /// Set if the page does nothing but forward to another.
    pub(crate) moved_to: Option<Url>,
}

pub(crate) fn convert(html: String, url: &Url, extent: Extent) -> Page {
    let (tree, is_cut) = parse::parse(&html);
    drop(html);
    let head = head::read(&tree);
    let base = head.base.and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone());
    let selection = Selection::new(&tree, extent);
    let writer = render::render(&tree, &selection, &base);
    let is_cut = is_cut || writer.is_full();
    let markdown = writer.finish();
    let forward = |to: Option<&str>| {
        base.join(to.filter(|_| markdown.len() <= MAX_STUB_BYTES)?).ok().filter(|to| to != url)
    };
    let mut notes = left_out(&selection.amounts);
    let without_scripts =
        forward(head.noscript_refresh).filter(|to| to.as_str().len() <= MAX_NOTED_URL_BYTES);
    notes.extend(without_scripts.map(|to| format!("The page sends readers without JavaScript to {to}")));
    Page { title: head.title, moved_to: forward(head.refresh), markdown, is_cut, notes }
}

fn left_out(amounts: &Amounts) -> Vec<String> {
    let Amounts { shown, around, hidden } = *amounts;
    // Omitted text is worth a note if it is long, or is at least a sentence and a fair part of what is shown.
    let is_much = |bytes: u32| bytes >= 1000 || (bytes >= 40 && bytes * 4 >= shown) || bytes > shown * 4;
    let kinds = [
        (around, "is outside its main content, as in menus, buttons, sidebars and feeds", "whole_page"),
        (
            hidden,
            "is hidden until a script or a click shows it, or is not meant for people",
            "include_hidden",
        ),
    ];
    let note = |(bytes, what, argument): (u32, &str, &str)| {
        let percent = (u64::from(bytes) * 100).div_ceil((shown + around + hidden).into());
        format!(
            "Left out: {percent}% of the page's text {what}. To read it, call again with {argument} true."
        )
    };
    kinds.into_iter().filter(|(bytes, ..)| is_much(*bytes)).map(note).collect()
}

/// The label in a `<meta>`, given the start of a page.
pub(crate) fn declared_charset(start: &str) -> Option<String> {
    head::read(&parse::parse(start).0).charset.map(Into::into)
}
