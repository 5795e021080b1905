//! PostgreSQL's text cannot hold NUL, so it is stored as U+0001 and a digit.

use std::borrow::Cow;

use tokio_postgres::Row;

pub(super) fn escape(text: &str) -> Cow<'_, str> {
    if text.contains('\0') || text.contains('\u{1}') {
        text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0").into()
    } else {
        text.into()
    }
}

pub(super) fn escape_optional(text: &Option<String>) -> Option<Cow<'_, str>> {
    text.as_deref().map(escape)
}

pub(super) fn unescape(text: &str) -> String {
    text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}

pub(super) fn optional_text(row: &Row, column: &str) -> Option<String> {
    row.get::<_, Option<&str>>(column).map(unescape)
}

pub(super) fn text(row: &Row, column: &str) -> String {
    optional_text(row, column).unwrap_or_default()
}
