//! The tools that a plugin may call, or asks to.

use wildmatch::WildMatch;

use crate::reader::{array, quote};

const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 128;

/// Names and patterns of exposed tools, such as `notes_*`. The default matches none.
#[derive(Clone, Debug, Default)]
pub struct ToolPatterns(pub(crate) Vec<WildMatch>);

impl ToolPatterns {
    /// Matches every tool.
    pub fn all() -> Self {
        Self(vec![WildMatch::new("*")])
    }

    /// Reads a plugin's own patterns, which may end up in a line of the config.
    pub fn declared(patterns: &[String]) -> Result<Self, String> {
        let is_pattern = |text: &String| {
            (1..=MAX_PATTERN_BYTES).contains(&text.len())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-*?".contains(&byte))
        };
        if (1..=MAX_PATTERNS).contains(&patterns.len()) && patterns.iter().all(is_pattern) {
            return Ok(Self(patterns.iter().map(|text| WildMatch::new(text)).collect()));
        }
        Err("a need for calls lists 1 to 64 names or patterns, such as `notes_*`, of up to 128 bytes".into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it matches the tool with this exposed name.
    pub fn matches(&self, tool: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(tool))
    }

    /// Each name or pattern.
    pub(crate) fn texts(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(WildMatch::to_string)
    }

    /// Whether it surely matches every name that `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        // A `?` would match the other pattern's `*` as one character.
        let covers = |own: &WildMatch, text: &str| {
            let own_text = own.to_string();
            own_text == text || own.matches(text) && !(text.contains('*') && own_text.contains('?'))
        };
        other.texts().all(|text| self.0.iter().any(|own| covers(own, &text)))
    }

    /// The `calls` line that grants these and `more`.
    pub(crate) fn line_with(&self, more: impl Iterator<Item = String>) -> String {
        let new = more.filter(|text| self.texts().all(|own| own != *text));
        format!("calls = {}", array(self.texts().chain(new).map(|text| quote(&text))))
    }
}

impl std::fmt::Display for ToolPatterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.texts().collect::<Vec<_>>().join(", "))
    }
}

#[test]
fn a_pattern_covers_only_what_can_match_no_other_name() {
    let of = |text: &str| ToolPatterns::declared(&[text.to_owned()]).unwrap();
    for (own, other, covers) in
        [("*", "a_*", true), ("a?", "ab", true), ("a?", "a*", false), ("a_*", "*", false)]
    {
        assert_eq!(of(own).covers(&of(other)), covers, "{own} {other}");
    }
    assert!(ToolPatterns::declared(&["a\"]\nkv = true".to_owned()]).is_err());
}
