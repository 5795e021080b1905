//! Builds a [`Tree`] as the parser directs.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use html5ever::tendril::StrTendril;
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::{Attribute, ExpandedName, LocalName, QualName, local_name, ns};

use super::role::Role;
use super::tree::{Data, Element, Id, ROOT, Tree};

/// The deepest nesting. For most tags the parser searches all open elements, so its work grows with their
/// number.
pub(super) const MAX_DEPTH: u16 = 128;
const ATTRIBUTE_STEPS: usize = 70;

pub(super) struct Sink {
    pub(super) tree: RefCell<Tree>,
    /// The work so far. One step is one look at an element.
    pub(super) steps: Cell<usize>,
    /// An element that was opened at the greatest depth.
    pub(super) deepest: Cell<Option<LocalName>>,
    document: Handle,
    /// One node that stands for every comment, and is never inserted.
    comment: Handle,
}

type Handle = Rc<(Id, QualName)>;

impl Sink {
    pub(super) fn new() -> Self {
        let nameless = || Rc::new((ROOT, QualName::new(None, ns!(), local_name!(""))));
        Self {
            tree: RefCell::new(Tree::new()),
            steps: Cell::new(0),
            deepest: Cell::new(None),
            document: nameless(),
            comment: nameless(),
        }
    }

    fn insert(&self, child: NodeOrText<Handle>, parent: Id, before: Option<Id>) {
        let tree = &mut *self.tree.borrow_mut();
        match child {
            NodeOrText::AppendNode(node) if node.0 == ROOT => {}
            NodeOrText::AppendNode(node) => {
                tree.insert(node.0, parent, before);
                if tree[node.0].depth >= MAX_DEPTH && !is_void(&node.1.local) {
                    self.deepest.set(Some(node.1.local.clone()));
                }
            }
            NodeOrText::AppendText(_) if matches!(tree.name(parent), "script" | "style" | "iframe") => {}
            NodeOrText::AppendText(text) => {
                if let (None, Some(last)) = (before, tree.last_child(parent))
                    && let Data::Text(earlier) = &mut tree[last].data
                {
                    return earlier.push_tendril(&text);
                }
                let id = tree.add(Data::Text(text));
                tree.insert(id, parent, before);
            }
        }
    }
}

fn is_void(name: &str) -> bool {
    matches!(
        name,
        "area" | "br" | "col" | "embed" | "hr" | "img" | "input" | "link" | "meta" | "source" | "wbr"
    )
}

fn is_needed(element: &str, attribute: &str) -> bool {
    match attribute {
        "href" => matches!(element, "a" | "base"),
        "class" => matches!(element, "pre" | "code"),
        "src" => matches!(element, "img" | "iframe" | "frame"),
        "data-src" | "alt" => element == "img",
        "type" | "checked" => element == "input",
        "colspan" | "rowspan" | "start" | "alttext" => true,
        "role" => element == "table",
        _ => element == "meta",
    }
}

impl TreeSink for Sink {
    type Handle = Handle;
    type Output = Tree;
    type ElemName<'a> = ExpandedName<'a>;

    fn finish(self) -> Tree {
        self.tree.into_inner()
    }

    fn get_document(&self) -> Handle {
        self.document.clone()
    }

    fn elem_name<'a>(&'a self, target: &'a Handle) -> ExpandedName<'a> {
        self.steps.update(|steps| steps + 1);
        target.1.expanded()
    }

    fn same_node(&self, one: &Handle, other: &Handle) -> bool {
        self.steps.update(|steps| steps + 1);
        Rc::ptr_eq(one, other)
    }

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, _: ElementFlags) -> Handle {
        let cost = |Attribute { name, value }: &Attribute| match &*name.local {
            // Resolving a URL takes about two steps a byte.
            "href" | "src" => ATTRIBUTE_STEPS + 2 * value.len(),
            _ => ATTRIBUTE_STEPS,
        };
        self.steps.update(|steps| steps + attributes.iter().map(cost).sum::<usize>());
        let role = Role::of(&name.local, &attributes);
        let needed = attributes.into_iter().filter(|attribute| is_needed(&name.local, &attribute.name.local));
        let attributes = needed.map(|attribute| (attribute.name.local, attribute.value)).collect();
        let element = Element { name: name.local.clone(), role, attributes };
        Rc::new((self.tree.borrow_mut().add(Data::Element(element)), name))
    }

    fn create_comment(&self, _: StrTendril) -> Handle {
        self.comment.clone()
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Handle {
        self.comment.clone()
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.insert(child, parent.0, None);
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        let parent = self.tree.borrow()[sibling.0].parent;
        if let Some(parent) = parent {
            self.insert(child, parent, Some(sibling.0));
        }
    }

    fn append_based_on_parent_node(&self, sibling: &Handle, fallback: &Handle, child: NodeOrText<Handle>) {
        let has_parent = self.tree.borrow()[sibling.0].parent.is_some();
        if has_parent { self.append_before_sibling(sibling, child) } else { self.append(fallback, child) }
    }

    fn remove_from_parent(&self, target: &Handle) {
        self.tree.borrow_mut().detach(target.0);
    }

    fn reparent_children(&self, from: &Handle, to: &Handle) {
        let mut tree = self.tree.borrow_mut();
        while let Some(child) = tree.first_child(from.0) {
            tree.insert(child, to.0, None);
        }
    }

    fn get_template_contents(&self, template: &Handle) -> Handle {
        template.clone()
    }

    fn allow_declarative_shadow_roots(&self, _: &Handle) -> bool {
        false
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}

    fn set_quirks_mode(&self, _: QuirksMode) {}

    fn add_attrs_if_missing(&self, _: &Handle, _: Vec<Attribute>) {}
}
