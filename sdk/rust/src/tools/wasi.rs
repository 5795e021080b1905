//! Calls through `toolcell:host/tools`.

use super::{CallError, Outcome, Output, Ticket};
use crate::Content;
use crate::bindings::imports::toolcell::host::tools;

pub(super) fn names() -> Vec<String> {
    tools::names()
}

pub(super) fn start(name: &str, input: &str) -> Result<Ticket, CallError> {
    tools::start(name, input).map(Ticket).map_err(error)
}

pub(super) fn wait(milliseconds: Option<u64>) -> Vec<(Ticket, Outcome)> {
    let finished = tools::wait(milliseconds).into_iter();
    finished.map(|call| (Ticket(call.ticket), call.outcome.map(output).map_err(error))).collect()
}

pub(super) fn cancel(ticket: Ticket) {
    tools::cancel(ticket.0);
}

fn output(tools::Output { text, structured, media, notes }: tools::Output) -> Output {
    Output { text, structured, media: media.into_iter().map(content).collect(), notes }
}

fn content(media: tools::Media) -> Content {
    if media.media_type.starts_with("image/") {
        Content::image(media.media_type, media.data)
    } else {
        Content::document(media.media_type, media.data, media.title.unwrap_or_default())
    }
}

fn error(failure: tools::Failure) -> CallError {
    CallError::new(failure.code, failure.message)
}
