//! A parsed page. Its nodes lie in one vector, so that no depth makes dropping or walking it recurse.

use std::iter::successors;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use html5ever::LocalName;
use html5ever::tendril::StrTendril;

use super::role::Role;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id(NonZeroU32);

pub(super) const ROOT: Id = Id(NonZeroU32::MIN);

pub(super) struct Tree(Vec<Node>);

pub(super) struct Node {
    pub(super) data: Data,
    pub(super) parent: Option<Id>,
    /// The node's depth at the time when it was inserted.
    pub(super) depth: u16,
    first: Option<Id>,
    last: Option<Id>,
    previous: Option<Id>,
    next: Option<Id>,
}

pub(super) enum Data {
    Root,
    Text(StrTendril),
    Element(Element),
}

pub(super) struct Element {
    pub(super) name: LocalName,
    pub(super) role: Role,
    /// Only the attributes that the Markdown needs.
    pub(super) attributes: Box<[(LocalName, StrTendril)]>,
}

impl Id {
    pub(super) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl Element {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(found, _)| &**found == name).map(|(_, value)| value.trim())
    }
}

impl Tree {
    pub(super) fn new() -> Self {
        let mut tree = Self(Vec::new());
        tree.add(Data::Root);
        tree
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn add(&mut self, data: Data) -> Id {
        let id = Id(ROOT.0.saturating_add(self.0.len() as u32));
        self.0.push(Node {
            data,
            parent: None,
            depth: 0,
            first: None,
            last: None,
            previous: None,
            next: None,
        });
        id
    }

    /// Makes `id` a child of `parent`: the last, unless it goes before another.
    pub(super) fn insert(&mut self, id: Id, parent: Id, before: Option<Id>) {
        self.detach(id);
        let previous = match before {
            Some(next) => self[next].previous.replace(id),
            None => self[parent].last.replace(id),
        };
        match previous {
            Some(previous) => self[previous].next = Some(id),
            None => self[parent].first = Some(id),
        }
        let depth = self[parent].depth.saturating_add(1);
        let node = &mut self[id];
        (node.parent, node.previous, node.next, node.depth) = (Some(parent), previous, before, depth);
    }

    pub(super) fn detach(&mut self, id: Id) {
        let Some(parent) = self[id].parent.take() else { return };
        let (previous, next) = (self[id].previous.take(), self[id].next.take());
        match previous {
            Some(previous) => self[previous].next = next,
            None => self[parent].first = next,
        }
        match next {
            Some(next) => self[next].previous = previous,
            None => self[parent].last = previous,
        }
    }

    pub(super) fn first_child(&self, id: Id) -> Option<Id> {
        self[id].first
    }

    pub(super) fn last_child(&self, id: Id) -> Option<Id> {
        self[id].last
    }

    pub(super) fn element(&self, id: Id) -> Option<&Element> {
        if let Data::Element(element) = &self[id].data { Some(element) } else { None }
    }

    /// The tag name, which is empty for a node that is not an element.
    pub(super) fn name(&self, id: Id) -> &str {
        self.element(id).map_or("", |element| &element.name)
    }

    pub(super) fn role(&self, id: Id) -> Role {
        self.element(id).map_or(Role::Plain, |element| element.role)
    }

    pub(super) fn children(&self, id: Id) -> impl Iterator<Item = Id> {
        successors(self[id].first, |&child| self[child].next)
    }

    /// `top` and what is below it, in document order, except below the nodes that `enters` refuses.
    pub(super) fn walk(&self, top: Id, enters: impl Fn(Id) -> bool) -> impl Iterator<Item = Id> {
        successors(Some(top), move |&id| {
            self[id].first.filter(|_| enters(id)).or_else(|| {
                successors(Some(id), |&id| self[id].parent)
                    .take_while(|&id| id != top)
                    .find_map(|id| self[id].next)
            })
        })
    }
}

impl Index<Id> for Tree {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.0[id.index()]
    }
}

impl IndexMut<Id> for Tree {
    fn index_mut(&mut self, id: Id) -> &mut Node {
        &mut self.0[id.index()]
    }
}
