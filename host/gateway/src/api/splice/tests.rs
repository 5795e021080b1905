//! Streams that no vendor sends.

use serde_json::{Value, json};
use toolcell_engine::Offer;
use toolcell_wire::Format;

use super::Splice;
use crate::api::dialect::Hidden;
use crate::output::Output;

pub(super) const OURS: &str = "host_tool";

/// None if the round failed.
pub(super) fn feed(
    splice: &mut dyn Splice,
    events: Vec<Value>,
    hidden: Hidden<'_>,
    out: &mut Vec<Output>,
) -> Option<Value> {
    splice.begin_round();
    for event in events {
        if let Some(reply) = splice.push(event, hidden, out).ok()? {
            return Some(reply);
        }
    }
    splice.end_round(hidden, out)
}

pub(super) fn offers() -> [Offer; 1] {
    [Offer { name: OURS.into(), tool: OURS.into(), command: None, parameters: None, is_strict: false }]
}

pub(super) fn events(out: Vec<Output>) -> Vec<Value> {
    out.into_iter().filter_map(|it| if let Output::Event(event) = it { Some(event) } else { None }).collect()
}

/// One round's reply, and what the client was sent.
fn round(format: Format, upstream: &[Value]) -> (Option<Value>, Vec<Value>) {
    let (hidden, mut out) = (Hidden { offers: &offers(), text: false }, Vec::new());
    (feed(&mut *super::new(format, &Value::Null), upstream.to_vec(), hidden, &mut out), events(out))
}

#[test]
fn an_event_that_is_no_object_is_not_sent_on() {
    for format in Format::ALL {
        assert_eq!(round(format, &[json!("ping")]), (None, Vec::new()));
    }
}

#[test]
fn blocks_without_indexes_are_assembled_numbered_and_hidden() {
    let (reply, shown) = round(
        Format::Anthropic,
        &[
            json!({"type": "message_start", "message": {}}),
            json!({"type": "content_block_start", "content_block": {"type": "tool_use", "name": OURS}}),
            json!({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": "{\"a\":1}"}}),
            json!({"type": "content_block_start", "content_block": {"type": "text"}}),
            json!({"type": "message_stop"}),
        ],
    );
    assert_eq!(reply.unwrap()["content"][0]["input"], json!({"a": 1}));
    assert_eq!(
        shown[1..],
        [json!({"type": "content_block_start", "content_block": {"type": "text"}, "index": 0})]
    );
}

#[test]
fn a_call_that_lost_the_index_of_a_fragment_does_not_run_without_it() {
    let upstream = [
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": OURS}}),
        json!({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": "{}"}}),
        json!({"type": "message_stop"}),
    ];
    assert_eq!(round(Format::Anthropic, &upstream), (None, Vec::new()));
}

#[test]
fn a_delta_that_names_no_item_belongs_to_the_last() {
    let (_, shown) = round(
        Format::OpenAiResponses,
        &[
            json!({"type": "response.output_item.added", "item": {"type": "function_call", "name": OURS}}),
            json!({"type": "response.function_call_arguments.delta", "delta": "{}"}),
            json!({"type": "response.output_item.added", "item": {"type": "message"}}),
            json!({"type": "response.output_text.delta", "delta": "a"}),
        ],
    );
    assert_eq!(shown.iter().map(|event| &event["output_index"]).collect::<Vec<_>>(), [0, 0]);
}
