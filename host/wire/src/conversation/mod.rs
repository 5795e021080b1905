//! Requests, histories and replies. Each keeps the JSON that it came as, and is read in the neutral form.

mod api_error;
mod entry;
mod hosted;
mod model;
mod reply;
mod request;
mod stored;
mod tool;
mod usage;

pub use self::api_error::{ApiError, ErrorKind, error_body};
pub use self::entry::Entry;
pub use self::model::ModelInfo;
pub use self::reply::Reply;
pub(crate) use self::request::MAX_TOOLS;
pub use self::request::{Preamble, Request, Sampling};
pub use self::stored::{IdNeed, Reference};
pub use self::tool::{Forced, ToolChoice, ToolEntry};
pub use self::usage::Usage;
