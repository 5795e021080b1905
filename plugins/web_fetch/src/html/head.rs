//! What a page says about itself.

use std::iter::successors;

use super::tree::{Data, Element, ROOT, Tree};

/// How far above a `<meta>` its `<noscript>` is looked for.
const NOSCRIPT_DEPTH: usize = 8;

#[derive(Default)]
pub(super) struct Head<'a> {
    pub(super) title: String,
    pub(super) base: Option<&'a str>,
    pub(super) charset: Option<&'a str>,
    /// The target of a `<meta>` refresh, to which the page sends a browser at once.
    pub(super) refresh: Option<&'a str>,
    /// The target of a refresh inside `<noscript>`, which is often a page that says to turn scripts on.
    pub(super) noscript_refresh: Option<&'a str>,
}

/// Reads the head's elements. It looks in the body too, where the parser moves them after stray text.
pub(super) fn read(tree: &Tree) -> Head<'_> {
    let mut head = Head::default();
    for id in tree.walk(ROOT, |id| !matches!(tree.name(id), "svg" | "template")) {
        let Some(element) = tree.element(id) else { continue };
        match &*element.name {
            "title" if head.title.is_empty() => {
                if let Some(Data::Text(text)) = tree.first_child(id).map(|child| &tree[child].data) {
                    head.title = text.trim().into();
                }
            }
            "base" => head.base = head.base.or(element.get("href")),
            "meta" => {
                head.charset = head.charset.or_else(|| charset(element));
                let Some(target) = refresh(element).filter(|_| head.refresh.is_none()) else { continue };
                let mut ancestors = successors(Some(id), |&id| tree[id].parent).take(NOSCRIPT_DEPTH);
                let is_in_noscript = ancestors.any(|id| tree.name(id) == "noscript");
                let first = if is_in_noscript { &mut head.noscript_refresh } else { &mut head.refresh };
                first.get_or_insert(target);
            }
            _ => {}
        }
    }
    head
}

fn charset(meta: &Element) -> Option<&str> {
    meta.get("charset").or_else(|| value_of("charset", header(meta, "content-type")?)?.split(';').next())
}

fn refresh(meta: &Element) -> Option<&str> {
    let (delay, target) = header(meta, "refresh")?.split_once([';', ','])?;
    value_of("url", target).filter(|_| delay.trim().parse::<f32>().is_ok_and(|seconds| seconds <= 1.0))
}

fn header<'a>(meta: &'a Element, name: &str) -> Option<&'a str> {
    meta.get("http-equiv").filter(|found| found.eq_ignore_ascii_case(name)).and(meta.get("content"))
}

fn value_of<'a>(key: &str, text: &'a str) -> Option<&'a str> {
    let after = &text[text.to_ascii_lowercase().find(key)? + key.len()..];
    Some(after.trim_start().strip_prefix('=')?.trim().trim_matches(['"', '\'']))
}
