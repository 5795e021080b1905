//! The neutral form: what requests, histories and replies are made of in any API. It knows no API's JSON.

mod error;
mod part;
mod piece;
mod portable;
mod settings;

pub(crate) use self::error::check_parts;
pub use self::error::{ReplyError, RequestError};
pub use self::part::{Media, MediaKind, MediaSource, Part, Role, Thinking, ToolCall, ToolKind, ToolResult};
pub use self::piece::{CallName, Signal, Stop, Tokens, Work};
pub(crate) use self::piece::{Delta, Event, Head, Piece, PieceKind, Seal, WORK_MARK, work_id};
pub(crate) use self::portable::{EMPTY, Message, Portable, PortableCall, PortableResult};
pub(crate) use self::settings::{Choice, Dropped, Function, OutputFormat, Reasoning, Settings, ToolSpec};
