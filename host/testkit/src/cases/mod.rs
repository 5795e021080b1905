//! Test cases as authors write them: what each sets up, and what it expects.

mod call_mock;
mod case;
mod diff;
mod expect;
mod find;
mod flow;
mod grants;
mod mock;
mod values;

pub(crate) use self::call_mock::CallMock;
pub use self::case::Case;
pub(crate) use self::expect::CallOutcome;
pub use self::find::find_cases;
pub(crate) use self::find::parse_cases;
pub(crate) use self::mock::{Mock, shown};
