//! Questions to the operator.

use std::io::{IsTerminal, Write};

use toolcell_engine::escape_hidden;

use crate::Result;

/// Consent counts only from someone who has seen what was printed.
pub(super) fn is_present() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Gives None if the answer is blank.
pub(super) fn ask(question: &str) -> Result<Option<String>> {
    write!(std::io::stdout(), "{} ", escape_hidden(question))?;
    std::io::stdout().flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()))
}

pub(super) fn confirm(question: &str) -> Result<bool> {
    let answer = ask(&format!("{question} [y/N]"))?;
    Ok(answer.is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes")))
}
