//! The keys that say how a translated request is written for an upstream.

use toolcell_wire::{ChatDialect, Profile};

use crate::reader::{Node, Result, Table};

const MOST_TOKENS: u64 = 100_000_000;

/// The profile of an upstream at `host` that sets none of the keys.
pub(super) fn usual(host: &str) -> Profile {
    let chat_dialect = match host {
        "api.openai.com" => ChatDialect::OpenAi,
        "generativelanguage.googleapis.com" => ChatDialect::Gemini,
        "api.mistral.ai" | "codestral.mistral.ai" => ChatDialect::Mistral,
        "api.deepseek.com" => ChatDialect::DeepSeek,
        _ => ChatDialect::Compatible,
    };
    Profile { chat_dialect, ..Profile::default() }
}

pub(super) fn read(table: &Table<'_>, host: &str) -> Result<Profile> {
    let usual = usual(host);
    let tokens = |key| table.optional(key, |node| node.integer(1, MOST_TOKENS));
    let thinking = table.parsed("thinking", |word| {
        word.parse().map_err(|_| "expected \"effort\", \"budget\" or \"off\"".into())
    })?;
    let chat_dialect = table.parsed("chat_dialect", |word| {
        let expected = "expected \"compatible\", \"openai\", \"gemini\", \"mistral\" or \"deepseek\"";
        word.parse().map_err(|_| expected.into())
    })?;
    Ok(Profile {
        default_max_tokens: tokens("default_max_tokens")?.unwrap_or(usual.default_max_tokens),
        max_tokens: tokens("max_tokens")?,
        thinking: thinking.unwrap_or(usual.thinking),
        takes_system_turns: table.optional("system_turns", Node::bool)?.unwrap_or(usual.takes_system_turns),
        takes_images: table.optional("images", Node::bool)?.unwrap_or(usual.takes_images),
        chat_dialect: chat_dialect.unwrap_or(usual.chat_dialect),
    })
}
