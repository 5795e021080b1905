//! A pooled connection, which an origin cannot hold open once its call has ended.
//!
//! hyper writes all that it has buffered before it closes, however long the other end takes to read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Extensions;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{self, Connected};
use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};

/// How often a connection that cannot write checks that its call is still running.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A token that is dropped with its instance. The call context cannot serve as one, since it may live longer.
pub(super) struct InstanceAlive;

/// The instance that last sent a request on a connection.
#[derive(Clone, Default)]
struct LastInstance(Arc<Mutex<Option<Weak<InstanceAlive>>>>);

/// Records that `call` now uses a connection. Returns whether the connection had been claimed before.
pub(super) fn claim(connected: &Connected, call: &Weak<InstanceAlive>) -> bool {
    let mut extras = Extensions::new();
    connected.get_extras(&mut extras);
    extras.get().is_some_and(|LastInstance(last)| last.lock().replace(Weak::clone(call)).is_some())
}

pub(super) struct Connection<T> {
    io: T,
    last: LastInstance,
    /// The timer for the next check. It starts when a write has to wait, and is cleared by a flush.
    next_check: Option<Pin<Box<Sleep>>>,
    is_closing: bool,
}

impl<T> Connection<T> {
    pub(super) fn new(io: T) -> Self {
        Self { io, last: LastInstance::default(), next_check: None, is_closing: false }
    }

    fn unless_abandoned<R>(
        &mut self,
        context: &mut Context<'_>,
        poll: Poll<io::Result<R>>,
    ) -> Poll<io::Result<R>> {
        while poll.is_pending() {
            ready!(
                self.next_check.get_or_insert_with(|| Box::pin(sleep(CHECK_INTERVAL))).as_mut().poll(context)
            );
            if self.last.0.lock().as_ref().and_then(Weak::upgrade).is_none() {
                return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
            }
            self.next_check = None;
        }
        poll
    }
}

impl<T: connect::Connection> connect::Connection for Connection<T> {
    fn connected(&self) -> Connected {
        self.io.connected().extra(self.last.clone())
    }
}

impl<T: Read + Unpin> Read for Connection<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl<T: Write + Unpin> Write for Connection<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.io).poll_write(context, bytes);
        self.unless_abandoned(context, poll)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.io).poll_write_vectored(context, slices);
        self.unless_abandoned(context, poll)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.io).poll_flush(context);
        if poll.is_ready() && !self.is_closing {
            self.next_check = None;
        }
        self.unless_abandoned(context, poll)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_closing = true;
        let poll = Pin::new(&mut self.io).poll_shutdown(context);
        self.unless_abandoned(context, poll)
    }
}
