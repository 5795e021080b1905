//! Stands in natively for the host's other tools.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::{CallError, Outcome, Output, Ticket};

type Handler = Rc<RefCell<dyn FnMut(Value) -> Outcome>>;

thread_local! {
    static HANDLERS: RefCell<BTreeMap<String, Handler>> = const { RefCell::new(BTreeMap::new()) };
    static STARTED: RefCell<BTreeMap<Ticket, (Handler, Value)>> = const { RefCell::new(BTreeMap::new()) };
    static NEXT_TICKET: Cell<u32> = const { Cell::new(0) };
}

/// Answers this thread's [calls](crate::tools) to the named tool. The handler gets the input, and runs
/// when any call is next waited for. A call to a tool without a handler is denied.
pub fn serve_tool(
    name: impl Into<String>,
    handler: impl FnMut(Value) -> Result<Output, CallError> + 'static,
) {
    HANDLERS.with_borrow_mut(|handlers| handlers.insert(name.into(), Rc::new(RefCell::new(handler))));
}

pub(super) fn names() -> Vec<String> {
    HANDLERS.with_borrow(|handlers| handlers.keys().cloned().collect())
}

pub(super) fn start(name: &str, input: &str) -> Result<Ticket, CallError> {
    let Some(handler) = HANDLERS.with_borrow(|handlers| handlers.get(name).cloned()) else {
        return Err(CallError::new("denied", format!("`testing::serve_tool` was not given `{name}`.")));
    };
    let Ok(input @ Value::Object(_)) = serde_json::from_str(input) else {
        return Err(CallError::new("invalid_input", "A tool's input is a JSON object."));
    };
    let ticket = Ticket(NEXT_TICKET.replace(NEXT_TICKET.get() + 1));
    STARTED.with_borrow_mut(|started| started.insert(ticket, (handler, input)));
    Ok(ticket)
}

pub(super) fn wait(milliseconds: Option<u64>) -> Vec<(Ticket, Outcome)> {
    let started = STARTED.take();
    if started.is_empty() {
        thread::sleep(Duration::from_millis(milliseconds.unwrap_or(0)));
    }
    started.into_iter().map(|(ticket, (handler, input))| (ticket, handler.borrow_mut()(input))).collect()
}

pub(super) fn cancel(ticket: Ticket) {
    STARTED.with_borrow_mut(|started| started.remove(&ticket));
}
