//! The typed form of a conversation with a model, and its codecs for Messages, Chat and Responses. It does no I/O.
//!
//! The gateway reads a [`Request`] and the [`Entry`]s of its history, writes them for an upstream with a
//! [`Translation`], and makes its client's [`Reply`] with an [`Assembler`].
//!
//! For a client that runs its own loop, a round has three steps: [`tool_list`] tells the model what it may call, [`read_turn`] finds the calls
//! in its response, and [`write_answers`] builds what the client appends to the conversation.
//! [`read_turn_text`] and [`Answers`] do the last two from and to JSON text, with no `Value` in between.
//!
//! [`Block`], [`Fence`], [`Definition`], [`Decimal`] and the JSON parsers belong to no API.
//!
//! ```
//! use serde_json::json;
//! use toolcell_wire::{Answer, Block, Format, OutputBudget, read_turn, write_answers};
//!
//! let message = json!({
//!     "role": "assistant",
//!     "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "clock", "arguments": ""}}],
//! });
//! let turn = read_turn(Format::OpenAiChat, message)?;
//! let blocks = [Block::Text("12:00".into())];
//! let answer = Answer { call: &turn.calls[0], blocks: &blocks, is_error: false, fence: None, notes: &[] };
//! assert_eq!(
//!     write_answers(Format::OpenAiChat, &[answer], &mut OutputBudget::default()),
//!     json!([{"role": "tool", "tool_call_id": "call_1", "content": "12:00"}]),
//! );
//! # Ok::<(), toolcell_wire::TurnError>(())
//! ```

mod answer;
mod assemble;
mod block;
mod codec;
mod conversation;
mod decimal;
mod definition;
mod fence;
mod form;
mod format;
mod json;
mod profile;
mod strict;
mod text;
mod translate;
mod turn;

pub use answer::{Answer, OutputBudget, plain_text, search_result_text};
pub use assemble::{Assembler, IsHosts};
pub use block::{Block, ImageType};
pub use codec::{
    Answers, Base64, Content, Generation, count_calls, make_strict, read_turn, read_turn_text, strict_names,
    tool_entry, tool_list, write_answers, write_content,
};
pub use conversation::{
    ApiError, Entry, ErrorKind, Forced, IdNeed, ModelInfo, Preamble, Reference, Reply, Request, Sampling,
    ToolChoice, ToolEntry, Usage, error_body,
};
pub use decimal::Decimal;
pub use definition::Definition;
pub use fence::Fence;
pub use form::{
    CallName, Media, MediaKind, MediaSource, Part, ReplyError, RequestError, Role, Signal, Stop, Thinking,
    Tokens, ToolCall, ToolKind, ToolResult, Work,
};
pub use format::{Format, UnknownFormat};
pub use json::{
    EventParser, Json, JsonError, Node, Text, Unclear, check_json_size, json_text, mcp_input, parse_exact,
    parse_input, parse_json, parse_turn, prepare_mcp,
};
pub use profile::{ChatDialect, Profile, ThinkingForm};
pub use strict::{StrictBudget, strict_obstacles};
pub use text::{is_random_id, mint_id};
pub use translate::{Names, Target, Translation, estimate_text_tokens, estimate_tokens};
pub use turn::{Call, Halt, Turn, TurnError};
