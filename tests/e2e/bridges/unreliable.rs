//! A scripted server that answers well until a test gives it a fault.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::harness::wait_until;
use crate::network::origin::{Origin, Peer};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";

#[derive(Clone, Debug)]
pub(super) enum Fault {
    NoHeaders,
    /// Headers with this media type, and then nothing.
    NoBody(&'static str),
    /// A body of this media type that repeats a text without end.
    Endless(&'static str, String),
    Redirect(u16, String),
}

pub(super) struct Unreliable {
    pub(super) origin: Origin,
    fault: Arc<Mutex<Option<Fault>>>,
    faulty_answers: Arc<AtomicUsize>,
}

impl Unreliable {
    /// `answer` gives a good reply to a request's path and JSON body. It also says whether a fault may replace it.
    pub(super) fn start(answer: impl Fn(&str, &Value) -> (Value, bool) + Send + Sync + 'static) -> Self {
        let (fault, faulty_answers) = (Arc::<Mutex<Option<Fault>>>::default(), Arc::<AtomicUsize>::default());
        let shared = (Arc::clone(&fault), Arc::clone(&faulty_answers));
        let origin = Origin::plain(move |request, peer| {
            let body = serde_json::from_slice(&peer.body()?).unwrap_or(Value::Null);
            let (reply, may_fail) = answer(request.path(), &body);
            let Some(fault) = shared.0.lock().unwrap().clone().filter(|_| may_fail) else {
                return peer.answer(
                    200,
                    &format!("content-type: {JSON}\r\nconnection: close\r\n"),
                    &reply.to_string(),
                );
            };
            shared.1.fetch_add(1, SeqCst);
            fault.commit(peer)
        });
        Self { origin, fault, faulty_answers }
    }

    pub(super) fn set_fault(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
    }

    /// Runs `attempt` against `fault`, and waits until the host has hung up.
    ///
    /// On a busy machine, a short timeout may end an attempt before it reaches the server. It is then repeated.
    #[track_caller]
    pub(super) fn during<T>(&self, fault: Fault, mut attempt: impl FnMut() -> T) -> T {
        self.set_fault(Some(fault));
        let (before, mut outcome) = (self.faulty_answers.load(SeqCst), None);
        wait_until("a request meets the fault", || {
            outcome = Some(attempt());
            self.faulty_answers.load(SeqCst) > before
        });
        self.origin.wait_until_all_are_closed();
        self.set_fault(None);
        outcome.unwrap()
    }
}

impl Fault {
    fn commit(self, peer: &mut Peer) -> io::Result<()> {
        let head = |media_type| {
            format!("HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\ntransfer-encoding: chunked\r\n\r\n")
        };
        match self {
            Self::NoHeaders => peer.stay_silent(),
            Self::NoBody(media_type) => peer.send(head(media_type)).and_then(|()| peer.stay_silent()),
            Self::Endless(media_type, text) => {
                let chunk = text.repeat((64 << 10) / text.len() + 1);
                peer.send(head(media_type))?;
                loop {
                    peer.chunk(chunk.as_bytes())?;
                }
            }
            Self::Redirect(status, to) => {
                peer.answer(status, &format!("location: {to}\r\nconnection: close\r\n"), "")
            }
        }
    }
}
