//! The Anthropic, Chat and Responses shapes of tools, calls and results. This crate does no I/O.
//!
//! A round has three steps: [`tool_list`] tells the model what it may call, [`read_turn`] finds the calls
//! in its response, and [`write_answers`] builds what the client appends to the conversation.
//!
//! ```
//! use serde_json::json;
//! use toolcell_wire::{Answer, Block, Format, read_turn, write_answers};
//!
//! let message = json!({
//!     "role": "assistant",
//!     "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "clock", "arguments": ""}}],
//! });
//! let turn = read_turn(Format::OpenAiChat, message)?;
//! let blocks = [Block::Text("12:00".into())];
//! let answer = Answer { call: &turn.calls[0], blocks: &blocks, is_error: false, fence: None, notes: &[] };
//! assert_eq!(
//!     write_answers(Format::OpenAiChat, &[answer]),
//!     json!([{"role": "tool", "tool_call_id": "call_1", "content": "12:00"}]),
//! );
//! # Ok::<(), toolcell_wire::TurnError>(())
//! ```

mod answer;
mod block;
mod decimal;
mod fence;
mod format;
mod generation;
mod json;
mod strict;
mod text;
mod tool_list;
mod turn;

pub use answer::{Answer, Room, search_result_text, write_answers, write_answers_within, write_content};
pub use block::{Block, ImageType};
pub use decimal::Decimal;
pub use fence::Fence;
pub use format::{Format, UnknownFormat};
pub use generation::Generation;
pub use json::{
    EventParser, JsonError, Unclear, check_json_size, mcp_input, parse_exact, parse_input, parse_json,
    parse_turn, prepare_mcp,
};
pub use strict::{Budget as StrictBudget, strict_obstacles};
pub use tool_list::{Definition, make_strict, strict_names, tool_entry, tool_list};
pub use turn::{Call, Halt, Turn, TurnError, count_calls, read_turn};
