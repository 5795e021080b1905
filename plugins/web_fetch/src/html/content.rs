//! Decides which parts of a page to show.

use super::role::Role;
use super::tree::{Data, Id, ROOT, Tree};

pub(super) struct Selection {
    pub(super) top: Id,
    is_left_out: Vec<bool>,
}

impl Selection {
    pub(super) fn whole_page(tree: &Tree) -> Self {
        let mut is_left_out = vec![false; tree.len()];
        for id in tree.walk(ROOT, |_| true) {
            is_left_out[id.index()] = tree.role(id) == Role::Unseen;
        }
        Self { top: ROOT, is_left_out }
    }

    /// The whole page, if nothing else would be left of it.
    pub(super) fn main_content(tree: &Tree) -> Self {
        let mut selection = Self::whole_page(tree);
        let order: Vec<_> =
            tree.walk(ROOT, |id| selection.shows(id)).filter(|&id| selection.shows(id)).collect();
        selection.leave_out_chrome(tree, &order);
        let weights = selection.weigh(tree, &order, |_| true);
        let total = weights[ROOT.index()];
        if total == 0 {
            return Self::whole_page(tree);
        }
        let heaviest = |role| {
            let candidates = tree.walk(ROOT, |id| selection.shows(id)).filter(|&id| tree.role(id) == role);
            candidates.max_by_key(|id| weights[id.index()])
        };
        // A page's claim about its main part is believed unless that part is nearly empty. One
        // article among several is a post in a list.
        let main = heaviest(Role::Main).filter(|id| weights[id.index()] * 5 >= total);
        let article = || heaviest(Role::Article).filter(|id| weights[id.index()] * 5 >= total * 4);
        selection.top = main.or_else(article).unwrap_or(ROOT);
        selection
    }

    pub(super) fn shows(&self, id: Id) -> bool {
        !self.is_left_out[id.index()]
    }

    fn leave_out_chrome(&mut self, tree: &Tree, order: &[Id]) {
        // Without links, so that a long menu does not pass for the content.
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
            if let Data::Text(text) = &tree[id].data {
                weights[id.index()] = text.trim_ascii().len() as u32;
            }
            if let Some(parent) = tree[id].parent.filter(|_| self.shows(id) && counts(id)) {
                weights[parent.index()] += weights[id.index()];
            }
        }
        weights
    }
}
