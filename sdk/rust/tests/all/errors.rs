use std::{fmt, io};

use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::call;
use toolcell_sdk::{Error, Result, tool};

#[derive(Debug)]
struct Wrapper(&'static str, io::Error);

impl fmt::Display for Wrapper {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl std::error::Error for Wrapper {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.1)
    }
}

#[test]
fn each_source_is_told_once() {
    for text in ["cannot save", "cannot save: disk full"] {
        assert_eq!(
            Error::from(Wrapper(text, io::Error::other("disk full"))).message(),
            "cannot save: disk full"
        );
    }
}

#[test]
fn the_question_mark_takes_standard_errors() {
    /// Parses.
    #[tool]
    fn parse(text: String) -> Result<u8> {
        Ok(text.parse()?)
    }
    assert_eq!(call::<parse>(json!({"text": "x"})), Err(Error::new("invalid digit found in string")));
}

#[test]
fn a_tool_may_fail_with_a_string() {
    /// Fails.
    #[tool]
    fn fail() -> Result<(), String> {
        Err("No.".into())
    }
    assert_eq!(call::<fail>(json!({})), Err(Error::new("No.")));
}
