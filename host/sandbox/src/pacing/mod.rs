//! When a guest must stop and ask whether it may go on, and the answer that it gets.

mod clock;
mod pace;

pub(crate) use self::clock::{Clock, Ticking};
pub(crate) use self::pace::Pace;
