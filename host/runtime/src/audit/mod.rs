//! Reads the audit's records as a story, for the console and the command line.

mod fixes;
mod order;
mod rises;

pub use self::fixes::{refresh_flow, refresh_receipt};
pub use self::order::by_beginning;
pub use self::rises::Rise;
