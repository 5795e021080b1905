//! Decides which parts of a page to show.

use super::Extent;
use super::role::Role;
use super::tree::{Data, Id, ROOT, Tree};

/// A main part with fewer bytes of text is a heading or a placeholder.
const MIN_SUBJECT_BYTES: u32 = 100;
const MIN_FEED_POSTS: usize = 3;

pub(super) struct Selection {
    pub(super) extent: Extent,
    /// What is shown, in this order.
    pub(super) tops: Vec<Id>,
    pub(super) amounts: Amounts,
    is_left_out: Vec<bool>,
}

/// The bytes of a page's text.
#[derive(Default)]
pub(super) struct Amounts {
    pub(super) shown: u32,
    /// The bytes of text that is visible but outside the main content.
    pub(super) around: u32,
    pub(super) hidden: u32,
}

impl Selection {
    pub(super) fn new(tree: &Tree, extent: Extent) -> Self {
        let (mut is_left_out, mut amounts) = (vec![false; tree.len()], Amounts::default());
        let mut order = Vec::new();
        for id in tree.walk(ROOT, |id| !extent.conceals(tree.role(id))) {
            if extent.conceals(tree.role(id)) {
                is_left_out[id.index()] = true;
                let inside = tree.walk(id, |id| tree.role(id) != Role::Unseen);
                amounts.hidden += inside.map(|id| text_bytes(tree, id)).sum::<u32>();
            } else {
                order.push(id);
                amounts.shown += text_bytes(tree, id);
            }
        }
        let mut selection = Self { extent, tops: vec![ROOT], amounts, is_left_out };
        if extent == Extent::MainContent {
            selection.narrow(tree, &order);
        }
        selection
    }

    /// Keeps only the main content, unless nothing would be left.
    fn narrow(&mut self, tree: &Tree, order: &[Id]) {
        self.leave_out_chrome(tree, order);
        let weights = self.weigh(tree, order, |_| true);
        let weight_of = |ids: &[Id]| ids.iter().map(|id| weights[id.index()]).sum::<u32>();
        let total = weights[ROOT.index()];
        if total == 0 {
            return order.iter().for_each(|id| self.is_left_out[id.index()] = false);
        }
        // A page's claim about its main parts is believed unless they are nearly empty. One
        // article among several is a post in a list.
        let mains: Vec<_> = self.outermost(tree, ROOT, Role::Main).collect();
        if weight_of(&mains) * 5 >= total {
            self.tops = self.by_importance(tree, mains, &weights);
        } else {
            let article =
                self.outermost(tree, ROOT, Role::Article).find(|id| weights[id.index()] * 5 >= total * 4);
            self.tops = vec![article.unwrap_or(ROOT)];
        }
        let shown = weight_of(&self.tops);
        (self.amounts.around, self.amounts.shown) = (self.amounts.shown - shown, shown);
    }

    /// The shown elements below `top` that have `role`, and are not inside another such.
    fn outermost(&self, tree: &Tree, top: Id, role: Role) -> impl Iterator<Item = Id> {
        let below = tree.walk(top, move |id| self.shows(id) && tree.role(id) != role);
        below.filter(move |&id| self.shows(id) && tree.role(id) == role)
    }

    /// Keeps all main parts, since length does not say which is the subject, but drops a feed beside a part
    /// with a top heading. Parts with a top heading come first, and feeds last.
    fn by_importance(&self, tree: &Tree, mains: Vec<Id>, weights: &[u32]) -> Vec<Id> {
        if mains.len() == 1 {
            return mains;
        }
        let (feeds, mut parts): (Vec<_>, Vec<_>) =
            mains.into_iter().partition(|&main| self.is_feed(tree, main, weights));
        parts.sort_by_cached_key(|&main| self.top_headings(tree, main) == 0);
        let is_subject =
            |&id: &Id| weights[id.index()] >= MIN_SUBJECT_BYTES && self.top_headings(tree, id) > 0;
        if !parts.iter().any(is_subject) {
            parts.extend(feeds);
        }
        parts
    }

    /// Whether it is mostly posts, of which none stands out. Comments are marked up as posts too.
    fn is_feed(&self, tree: &Tree, main: Id, weights: &[u32]) -> bool {
        let weights_of = |role| self.outermost(tree, main, role).map(|id| weights[id.index()]);
        let is_most = |weight: u32| weight > weights[main.index()] / 2;
        let posts: Vec<_> = weights_of(Role::Article).collect();
        let is_list = is_most(weights_of(Role::Feed).sum())
            || posts.len() >= MIN_FEED_POSTS && is_most(posts.iter().sum());
        // A feed has no top heading, or one for each post.
        let has_title = (1..MIN_FEED_POSTS).contains(&self.top_headings(tree, main));
        is_list && !has_title && !posts.into_iter().any(is_most)
    }

    fn top_headings(&self, tree: &Tree, top: Id) -> usize {
        tree.walk(top, |id| self.shows(id)).filter(|&id| self.shows(id) && tree.name(id) == "h1").count()
    }

    pub(super) fn shows(&self, id: Id) -> bool {
        !self.is_left_out[id.index()]
    }

    fn leave_out_chrome(&mut self, tree: &Tree, order: &[Id]) {
        // Links are not counted, so that a long menu does not pass for the content.
        let prose = self.weigh(tree, order, |id| tree.name(id) != "a");
        let mut holds_main = vec![false; tree.len()];
        for &id in order.iter().rev() {
            holds_main[id.index()] |= tree.role(id) == Role::Main;
            if let Some(parent) = tree[id].parent {
                holds_main[parent.index()] |= holds_main[id.index()];
            }
        }
        let mut is_in_content = vec![false; tree.len()];
        for &id in order {
            let (role, at) = (tree.role(id), id.index());
            is_in_content[at] = matches!(role, Role::Main | Role::Article)
                || tree[id].parent.is_some_and(|parent| is_in_content[parent.index()]);
            let is_minor = prose[at] * 2 <= prose[ROOT.index()];
            self.is_left_out[at] = !holds_main[at]
                && match role {
                    Role::Chrome => true,
                    Role::Margin => is_minor && !is_in_content[at],
                    Role::Suspect => is_minor,
                    _ => false,
                };
        }
    }

    /// The bytes of shown text in each node. `order` has parents before their children.
    fn weigh(&self, tree: &Tree, order: &[Id], counts: impl Fn(Id) -> bool) -> Vec<u32> {
        let mut weights = vec![0; tree.len()];
        for &id in order.iter().rev() {
            weights[id.index()] += text_bytes(tree, id);
            if let Some(parent) = tree[id].parent.filter(|_| self.shows(id) && counts(id)) {
                weights[parent.index()] += weights[id.index()];
            }
        }
        weights
    }
}

fn text_bytes(tree: &Tree, id: Id) -> u32 {
    if let Data::Text(text) = &tree[id].data { text.trim_ascii().len() as u32 } else { 0 }
}
