//! Runs the parser within bounds, so that an extreme page gives its first part instead of running
//! out of fuel or memory.

use std::cell::{Cell, RefCell};

use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts, TreeSink};
use html5ever::{LocalName, TokenizerResult};

use super::sink::Sink;
use super::tree::Tree;

/// The most nodes in a page, which bounds the memory used.
const MAX_NODES: usize = 500_000;
/// The most steps of work, which bounds the fuel used. A step takes about 100 fuel, and the costs below are
/// in steps.
const MAX_STEPS: usize = 38_000_000;
/// The cost of one node, including the cost of rendering it.
const NODE_STEPS: usize = 50;
const TOKEN_STEPS: usize = 8;
/// The tokenizer looks up each prefix of a name such as `&eacute;`.
const REFERENCE_STEPS: usize = 90;
const CHUNK_BYTES: usize = 32 << 10;

type Handle = <Sink as TreeSink>::Handle;

/// Stands between the tokenizer and the tree builder.
struct Limiter {
    builder: TreeBuilder<Handle, Sink>,
    /// Elements that were too deep to have children, and whose own end tags are still to come.
    closed_early: RefCell<Vec<LocalName>>,
    /// Whether the parser is in a script or the like, where the tree builder panics unless it gets the end
    /// tag.
    is_in_raw_text: Cell<bool>,
}

/// Parses a page, and also returns whether a limit stopped it early.
pub(super) fn parse(mut html: &str) -> (Tree, bool) {
    let options = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let limiter = Limiter {
        builder: TreeBuilder::new(Sink::new(), options),
        closed_early: RefCell::default(),
        is_in_raw_text: Cell::new(false),
    };
    let tokenizer = Tokenizer::new(limiter, Default::default());
    let queue = BufferQueue::default();
    while !html.is_empty() && !tokenizer.sink.is_spent() {
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK_BYTES));
        tokenizer.sink.charge(chunk.matches('&').count() * REFERENCE_STEPS);
        queue.push_back(chunk.into());
        while !matches!(tokenizer.feed(&queue), TokenizerResult::Done) {}
        html = rest;
    }
    let is_cut = tokenizer.sink.is_spent();
    if !is_cut {
        tokenizer.end();
    }
    (tokenizer.sink.builder.sink.finish(), is_cut)
}

impl Limiter {
    fn is_spent(&self) -> bool {
        let sink = &self.builder.sink;
        let nodes = sink.tree.borrow().len();
        nodes > MAX_NODES || sink.steps.get() + nodes * NODE_STEPS > MAX_STEPS
    }

    fn charge(&self, steps: usize) {
        self.builder.sink.steps.update(|spent| spent + steps);
    }

    /// Makes what would be too deep a sibling instead of a child. False if the tag is to be dropped.
    fn flatten(&self, tag: &Tag, line: u64) -> bool {
        let mut closed_early = self.closed_early.borrow_mut();
        match (tag.kind, self.builder.sink.deepest.take()) {
            _ if self.is_in_raw_text.take() => true,
            (TagKind::StartTag, Some(name)) => {
                closed_early.push(name.clone());
                let end = Tag {
                    kind: TagKind::EndTag,
                    name,
                    self_closing: false,
                    attrs: Vec::new(),
                    ..tag.clone()
                };
                _ = self.builder.process_token(Token::TagToken(end), line);
                true
            }
            (TagKind::StartTag, None) => true,
            (TagKind::EndTag, Some(name)) if name == tag.name => true,
            (TagKind::EndTag, deepest) => {
                self.builder.sink.deepest.set(deepest);
                closed_early.pop_if(|name| *name == tag.name).is_none()
            }
        }
    }
}

impl TokenSink for Limiter {
    type Handle = Handle;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<Handle> {
        self.charge(TOKEN_STEPS);
        if self.is_spent() || matches!(&token, Token::TagToken(tag) if !self.flatten(tag, line)) {
            return TokenSinkResult::Continue;
        }
        let outcome = self.builder.process_token(token, line);
        if let TokenSinkResult::RawData(_) = outcome {
            self.is_in_raw_text.set(true);
        }
        outcome
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}
