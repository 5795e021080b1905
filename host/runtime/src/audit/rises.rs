//! Where in a conversation each mark went up.

use serde_json::Value;
use toolcell_store::{Record, StoredMarks};

use crate::record_json;

/// Where one mark goes up among a conversation's records.
pub struct Rise {
    /// `untrusted` or `private`.
    pub mark: &'static str,
    /// The place of the first record that has the mark. None if none has it.
    pub at: Option<usize>,
    /// Whether that record's call raised it.
    pub is_by_call: bool,
    /// What is stored of its cause, or null.
    pub cause: Value,
}

impl Rise {
    /// The marks that rose. `records` are in the order in which their calls began.
    pub fn all(marks: &StoredMarks, records: &[Record]) -> Vec<Self> {
        let untrusted = Self::find("untrusted", marks.untrusted.as_deref(), records, |it| it.is_untrusted);
        let private = Self::find("private", marks.private.as_deref(), records, |it| it.is_private);
        untrusted.into_iter().chain(private).collect()
    }

    /// `stored` is its cause, while the database has the mark.
    fn find(
        mark: &'static str,
        stored: Option<&str>,
        records: &[Record],
        is_up: fn(&Record) -> bool,
    ) -> Option<Self> {
        let cause = stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(Value::Null);
        // Of calls that run side by side, only the cause says which was first to raise the mark.
        if let Some(at) = records.iter().position(|record| cause["call_id"] == *record.call_id) {
            return Some(Self { mark, at: Some(at), is_by_call: true, cause });
        }
        let at = records.iter().position(is_up);
        let raises = |at: usize| {
            record_json(&records[at])["receipt"]["marks"]
                .as_array()
                .is_some_and(|all| all.contains(&mark.into()))
        };
        let is_by_call = cause.is_null() && at.is_some_and(raises);
        (at.is_some() || stored.is_some()).then_some(Self { mark, at, is_by_call, cause })
    }
}
