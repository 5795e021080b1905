use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::tools::{self, CallError, Output};
use toolcell_sdk::{Error, ErrorKind, testing};

/// Serves `echo` and `slow`, and gives the inputs that reach `echo`.
fn serve() -> Receiver<Value> {
    let (sender, inputs) = channel();
    testing::serve_tool("slow", |_| Err(CallError::new("timeout", "Too slow.")));
    testing::serve_tool("echo", move |input| {
        sender.send(input.clone()).ok();
        Ok(Output::new(input.to_string()))
    });
    inputs
}

#[test]
fn only_the_served_tools_can_be_called() {
    serve();
    assert_eq!(tools::names(), ["echo", "slow"]);
    assert_eq!(tools::call("echo", &json!({"a": "é"})).unwrap().text, r#"{"a":"é"}"#);
    assert_eq!(tools::start("other", &json!({})).unwrap_err().code(), "denied");
}

#[test]
fn input_that_is_not_a_json_object_starts_nothing() {
    serve();
    assert_eq!(tools::start("echo", &[1]).unwrap_err().code(), "invalid_input");
    assert_eq!(tools::start("echo", &BTreeMap::from([((1, 2), 3)])).unwrap_err().code(), "invalid_input");
    assert_eq!(tools::wait(None), []);
}

#[test]
fn outcomes_that_arrive_while_another_is_awaited_are_kept() {
    serve();
    let [first, last] = ["slow", "echo"].map(|name| tools::start(name, &json!({})).unwrap());
    assert!(!first.is_done());
    assert_eq!(last.result(), Ok(Output::new("{}")));
    assert!(first.is_done());
    assert_eq!(first.result(), Err(CallError::new("timeout", "Too slow.")));
}

#[test]
fn wait_gives_each_call_once_and_none_that_was_cancelled_or_dropped() {
    let inputs = serve();
    let [cancelled, dropped, kept] = [1, 2, 3].map(|n| tools::start("echo", &json!({"n": n})).unwrap());
    cancelled.cancel();
    drop(dropped);
    assert_eq!(tools::wait(None), [kept.ticket()]);
    assert_eq!(tools::wait(Some(Duration::ZERO)), []);
    assert_eq!(inputs.try_iter().collect::<Vec<_>>(), [json!({"n": 3})]);
}

#[test]
fn json_prefers_the_structured_result() {
    let mut output = Output::new("1");
    assert_eq!(output.json(), Ok(1));
    output.structured = Some("2".into());
    assert_eq!(output.json(), Ok(2));
    assert!(output.json::<String>().unwrap_err().message().contains("not the expected JSON"));
}

#[test]
fn a_failure_that_is_passed_on_is_a_plain_one_with_its_code() {
    let error = Error::from(CallError::new("denied", "No."));
    assert_eq!((error.kind(), error.message()), (ErrorKind::Failed, "denied: No."));
}
