use toolcell_sdk::{Error, Result, plugin, tool};

plugin! { tools: [count] }

/// Counts how often a word occurs in a text. Use it when the exact number matters.
#[tool(read_only, example = r#"{"text": "to be or not to be", "word": "be"}"#)]
fn count(
    /// The text to search.
    text: String,
    /// The word to count. Leave it out to count all words.
    word: Option<String>,
) -> Result<usize> {
    let words = text.split_whitespace();
    match word {
        None => Ok(words.count()),
        Some(word) if word.contains(' ') => Err(Error::invalid_input("Give one word per call.")),
        Some(word) => Ok(words.filter(|found| *found == word).count()),
    }
}
