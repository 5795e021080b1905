//! The flow rules: which of a call's requests and writes are held, given what its conversation has read.

mod links;
mod recipients;
mod review;
mod rules;
mod words;

pub use self::links::{Link, has_plain_headers};
pub use self::recipients::{RecipientRule, Recipients};
pub use self::review::{
    Change, ConfigLine, FlowReview, PossibleHold, PossibleRead, ReviewedPlugin, ReviewedTool, Suggestion,
};
pub use self::rules::{FlowMode, FlowSettings, Rule, Sending};
pub use self::words::UserWords;
