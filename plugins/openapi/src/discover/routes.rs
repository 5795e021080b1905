//! Finds the other operations that the values in a path could lead to.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use wildmatch::WildMatch;

use super::operations::Operation;
use crate::binding::Reserved;
use crate::template::{Piece, Template};

const MAX_STEPS: usize = 20_000;
const MAX_RESERVED: usize = 1000;

/// All the document's paths, picked or not, as a tree of segments. The first node is the root.
pub(super) struct Routes<'a>(Vec<Node<'a>>);

#[derive(Default)]
struct Node<'a> {
    /// By the [`shape`] of the next segment.
    children: BTreeMap<String, usize>,
    methods: Vec<&'a str>,
}

#[derive(Default)]
pub(super) struct Neighbours {
    pub(super) reserved: Vec<Reserved>,
    /// Whether more segments after the last could make another of the document's paths.
    pub(super) has_paths_below: bool,
}

impl<'a> Routes<'a> {
    pub(super) fn new(operations: &'a [Operation<'_>]) -> Self {
        let mut nodes = vec![Node::default()];
        for operation in operations {
            let Ok(template) = Template::parse(operation.path) else { continue };
            let mut at = 0;
            for segment in &template.segments {
                let next = nodes.len();
                at = *nodes[at].children.entry(shape(segment)).or_insert(next);
                nodes.resize_with(nodes.len().max(at + 1), Node::default);
            }
            if !nodes[at].methods.contains(&operation.method.as_str()) {
                nodes[at].methods.push(&operation.method);
            }
        }
        Self(nodes)
    }

    /// Follows each path that a router would prefer: one that is more literal where the two first differ.
    pub(super) fn neighbours(&self, method: &str, template: &Template) -> Result<Neighbours, String> {
        let shapes: Vec<_> = template.segments.iter().map(|segment| shape(segment)).collect();
        let (mut found, mut waiting, mut steps) = (Neighbours::default(), vec![(0, 0, Reserved::new())], 0);
        while let Some((at, position, conditions)) = waiting.pop() {
            let node = &self.0[at];
            let Some(own) = shapes.get(position) else {
                found.has_paths_below |= !node.children.is_empty();
                found
                    .reserved
                    .extend((!conditions.is_empty() && node.methods.contains(&method)).then_some(conditions));
                continue;
            };
            let mut follow = |child: &usize, condition: Option<&String>| {
                let condition = condition.map(|shape| (position, shape.clone()));
                waiting.push((*child, position + 1, conditions.iter().cloned().chain(condition).collect()));
            };
            node.children.get(own).into_iter().for_each(|child| follow(child, None));
            if own != "*" && !conditions.is_empty() {
                node.children.get("*").into_iter().for_each(|child| follow(child, None));
            }
            steps += 1 + if own.contains('*') { node.children.len() } else { 0 };
            if steps > MAX_STEPS || found.reserved.len() > MAX_RESERVED {
                return Err("the values in its path could lead to too many other operations".into());
            }
            if own.contains('*') {
                let glob = WildMatch::new(own);
                // A shape of punctuation alone, as in `{base}...{head}`, is another way to write the same value.
                let is_distinct = |shape: &str| !shape.contains('*') || shape.contains(char::is_alphanumeric);
                let rivals =
                    node.children.iter().filter(|(it, _)| *it != own && is_distinct(it) && glob.matches(it));
                rivals.for_each(|(shape, child)| follow(child, Some(shape)));
            }
        }
        found.reserved.sort();
        Ok(found)
    }
}

/// A segment as a pattern for its decoded text, in lower case since many routers ignore case.
fn shape(segment: &[Piece]) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Variable(_) => "*".to_owned(),
        // In a pattern, `?` stands for any one character.
        Piece::Literal(text) => percent_decode_str(text).decode_utf8_lossy().to_lowercase().replace('*', "?"),
    };
    segment.iter().map(piece).collect()
}
