//! For plugin authors: inspects a component, and runs test cases through the real pipeline against mocks.
//!
//! No crate that serves calls depends on this one, so no config can lead to a mock.

mod cases;
mod inspect;
mod replay;
mod run;

pub use cases::{Case, find_cases};
pub use inspect::{Concern, InspectedTool, Inspection, Warning, check_under, inspect, inspect_found};
pub use replay::{replay, save};
pub use run::{HostLog, NeedUse, PluginUnderTest, Verdict, thousands};
pub use toolcell_sandbox::environment::Use;
pub use toolcell_sandbox::tape::{Ending, Recorder, Recording};
