//! Ranks tools for a query, with BM25.

use bm25::{DefaultTokenizer, Document, SearchEngine, SearchEngineBuilder};
use serde_json::Value;

use crate::catalog::Tool;

/// A word of the name counts as this many of the description.
const NAME_WEIGHT: usize = 3;
/// How much of a tool's description is indexed, and again of its parameters. A longer text takes longer to score.
const MAX_INDEXED_BYTES: usize = 4 << 10;

/// The library's own list also drops `on`, `off`, `up` and `down`, which tell opposite tools apart.
const STOP_WORDS: [&str; 22] = [
    "a", "an", "and", "are", "as", "be", "can", "do", "for", "how", "i", "is", "it", "me", "of", "or",
    "that", "the", "this", "what", "which", "you",
];

pub(super) struct Index {
    tools: Vec<Tool>,
    engine: SearchEngine<usize>,
}

impl Index {
    pub(super) fn of(tools: Vec<Tool>) -> Self {
        let documents = tools.iter().enumerate().map(|(at, tool)| Document::new(at, text_of(tool)));
        let tokenizer = DefaultTokenizer::builder().stopwords(false).build();
        Self {
            engine: SearchEngineBuilder::with_tokenizer_and_documents(tokenizer, documents).build(),
            tools,
        }
    }

    /// Every match, best first. A tool that the query names in full comes before all others.
    pub(super) fn search(&self, query: &str) -> Vec<Tool> {
        let mut matches = self.engine.search(&words(query), None);
        // The library leaves ties in no fixed order.
        matches.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.document.id.cmp(&b.document.id)));
        let terms: Vec<_> = query.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').collect();
        // A name of one word, such as `time`, may be in a longer query by chance.
        let terms: Vec<_> =
            terms.into_iter().filter(|term| term.contains('_') || *term == query.trim()).collect();
        let is_named = |tool: &&Tool| terms.iter().any(|term| term.eq_ignore_ascii_case(tool.name()));
        let ranked = matches.iter().map(|found| &self.tools[found.document.id]);
        self.tools.iter().filter(is_named).chain(ranked.filter(|tool| !is_named(tool))).cloned().collect()
    }
}

fn text_of(tool: &Tool) -> String {
    let mut parameters = String::new();
    describe_parameters(tool.definition.input.document(), &mut parameters);
    let start = |text: &str| words(&text[..text.floor_char_boundary(MAX_INDEXED_BYTES)]) + " ";
    start(tool.name()).repeat(NAME_WEIGHT) + &start(&tool.definition.description) + &start(&parameters)
}

/// The names, descriptions and allowed values in a schema, without its keywords.
fn describe_parameters(schema: &Value, text: &mut String) {
    let names = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let choices = schema["enum"].as_array().into_iter().flatten();
    let prose = [&schema["description"], &schema["const"]].into_iter().chain(choices);
    text.extend(names.chain(prose.filter_map(Value::as_str)).flat_map(|part| [part, " "]));
    for (keyword, argument) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), argument) {
            ("properties" | "$defs" | "definitions", Value::Object(schemas)) => {
                schemas.values().for_each(|schema| describe_parameters(schema, text));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter().for_each(|schema| describe_parameters(schema, text));
            }
            ("items" | "additionalProperties", schema) => describe_parameters(schema, text),
            _ => {}
        }
    }
}

/// The library takes `list_files` and `pageSize` for one word each. `GitHub` is kept whole as well as split.
fn words(text: &str) -> String {
    let mut words = String::new();
    for word in text.split(|c: char| c.is_whitespace() || "_.:".contains(c)) {
        if STOP_WORDS.iter().any(|stop| stop.eq_ignore_ascii_case(word)) {
            continue;
        }
        let (mut start, mut before) = (0, ' ');
        for (at, c) in word.char_indices() {
            let ends_acronym =
                before.is_uppercase() && word[at..].chars().nth(1).is_some_and(char::is_lowercase);
            if c.is_uppercase() && (before.is_lowercase() || before.is_numeric() || ends_acronym) {
                words.extend([&word[start..at], " "]);
                start = at;
            }
            before = c;
        }
        if start > 0 {
            words.extend([&word[start..], " "]);
        }
        words.extend([word, " "]);
    }
    words
}

#[test]
fn identifiers_are_split_and_also_kept() {
    assert_eq!(
        words("the HTTPRequest of to_base64Text"),
        "HTTP Request HTTPRequest to base64 Text base64Text "
    );
}
