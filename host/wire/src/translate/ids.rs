//! Gives each call of a history an id that the upstream takes, and its result the same.
//!
//! An id depends only on the calls before it, so a history's start is written alike in every request.

use std::collections::{HashMap, HashSet};

use super::Target;
use crate::text::{hashed, is_plain_word};
use crate::{ChatDialect, Format};

const MISTRAL_LENGTH: usize = 9;

pub(super) struct CallIds<'a> {
    target: Target<'a>,
    used: HashSet<String>,
    /// The id that the last call with each id was written with.
    written: HashMap<String, String>,
}

impl<'a> CallIds<'a> {
    pub(super) fn new(target: Target<'a>) -> Self {
        Self { target, used: HashSet::new(), written: HashMap::new() }
    }

    /// Notes a call that goes upstream as it is.
    pub(super) fn keep(&mut self, id: &str) {
        self.used.insert(id.to_owned());
        self.written.remove(id);
    }

    pub(super) fn of_call(&mut self, id: &str) -> String {
        let is_mistral = self.target.format == Format::OpenAiChat
            && self.target.profile.chat_dialect == ChatDialect::Mistral;
        let is_valid = match self.target.format {
            _ if is_mistral => {
                id.len() == MISTRAL_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            }
            Format::OpenAiChat => is_plain_word(id, 40),
            Format::Anthropic | Format::OpenAiResponses => is_plain_word(id, 64),
        };
        let written = if is_valid && !self.used.contains(id) {
            id.to_owned()
        } else {
            let hash = hashed(&format!("{} {id}", self.used.len()));
            if is_mistral { hash[..MISTRAL_LENGTH].to_owned() } else { format!("call_{}", &hash[..24]) }
        };
        self.used.insert(written.clone());
        self.written.insert(id.to_owned(), written.clone());
        written
    }

    pub(super) fn of_result<'i>(&'i self, id: &'i str) -> &'i str {
        self.written.get(id).map_or(id, String::as_str)
    }
}
