//! A receipt begins with three fields that its row has as columns, and is stored without them.
//!
//! They are a quarter of a typical row, and most of a row's cost is in its bytes.

use std::borrow::Cow;

use crate::Record;

/// What follows those fields. A stored receipt that begins in any other way is whole.
const NEXT_FIELD: &str = r#""fuel_used":"#;

/// The receipt's text up to [`NEXT_FIELD`].
fn opening(Record { call_id, plugin, digest, .. }: &Record) -> [&str; 7] {
    [r#"{"call_id":""#, call_id, r#"","plugin":""#, plugin, r#"","digest":""#, digest, r#"","#]
}

/// The record's receipt as it is stored.
pub(super) fn shorten(record: &Record) -> Option<Cow<'_, str>> {
    let whole = record.receipt.as_deref()?;
    Some(match opening(record).into_iter().try_fold(whole, |rest, part| rest.strip_prefix(part)) {
        Some(rest) if rest.starts_with(NEXT_FIELD) => ["{", rest].concat().into(),
        _ => whole.into(),
    })
}

/// Gives a record that was read from a row its whole receipt.
pub(super) fn restore(mut record: Record) -> Record {
    let fields = record.receipt.as_deref().and_then(|stored| stored.strip_prefix('{'));
    if let Some(rest) = fields.filter(|fields| fields.starts_with(NEXT_FIELD)) {
        record.receipt = Some(opening(&record).concat() + rest);
    }
    record
}
