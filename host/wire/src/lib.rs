//! The Anthropic, Chat and Responses shapes of tools, calls and results. This crate does no I/O.
//!
//! A round has three steps: [`tool_list`] tells the model what it may call, [`read_turn`] finds the calls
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
mod block;
mod codec;
mod decimal;
mod definition;
mod fence;
mod format;
mod json;
mod profile;
mod strict;
mod text;
mod turn;

pub use answer::{Answer, OutputBudget, plain_text, search_result_text};
pub use block::{Block, ImageType};
pub use codec::{
    Answers, Base64, Content, Generation, count_calls, make_strict, read_turn, read_turn_text, strict_names,
    token_counts, tool_entry, tool_list, write_answers, write_content,
};
pub use decimal::Decimal;
pub use definition::Definition;
pub use fence::Fence;
pub use format::{Format, UnknownFormat};
pub use json::{
    EventParser, JsonError, Unclear, check_json_size, json_text, mcp_input, parse_exact, parse_input,
    parse_json, parse_turn, prepare_mcp,
};
pub use profile::{ChatDialect, Profile, ThinkingForm};
pub use strict::{StrictBudget, strict_obstacles};
pub use turn::{Call, Halt, Turn, TurnError};
