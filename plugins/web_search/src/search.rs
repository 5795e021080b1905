//! A search and what it found, in terms that are the same for every engine.

use jiff::{SignedDuration, Timestamp};
use toolcell_sdk::data;

use crate::domains::Domains;

pub(crate) struct Search<'a> {
    pub(crate) query: &'a str,
    pub(crate) domains: Domains,
    pub(crate) recency: Option<Recency>,
    /// The most results to give.
    pub(crate) count: u32,
    /// The most characters for one result's highlights, and again for its text.
    pub(crate) characters: u32,
    pub(crate) wants_highlights: bool,
    pub(crate) wants_text: bool,
    pub(crate) language: Option<&'a str>,
    /// The page of results, counting from 0.
    pub(crate) page: u32,
}

#[data]
#[derive(Clone, Copy)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Recency {
    Day,
    Week,
    Month,
    Year,
}

impl Recency {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    pub(crate) fn minutes(self) -> i64 {
        let days = match self {
            Self::Day => 1,
            Self::Week => 7,
            Self::Month => 31,
            Self::Year => 366,
        };
        days * 24 * 60
    }

    /// The UTC date on which the period began. Engines often know only a page's day.
    pub(crate) fn first_date(self) -> String {
        (Timestamp::now() - SignedDuration::from_mins(self.minutes())).strftime("%Y-%m-%d").to_string()
    }
}

#[derive(Default)]
pub(crate) struct Found {
    /// The results, best first.
    pub(crate) hits: Vec<Hit>,
    /// For the model: how this search fell short of what was asked.
    pub(crate) notices: Vec<String>,
    /// Warnings for the operator's log.
    pub(crate) warnings: Vec<String>,
}

/// One page, as the engine gave it.
pub(crate) struct Hit {
    pub(crate) url: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) published: Option<String>,
    pub(crate) highlights: Vec<String>,
    pub(crate) text: Option<String>,
}
