//! Polls an instance where its [`Pace`] says: on its caller's task, or on a thread that it has only while it runs.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use tokio::task::JoinHandle;
use toolcell_engine::{CoreClaim, Stop};

use crate::pacing::Pace;

/// A guest stops within a tick. Only one that is blocked on a disk takes longer, and then its call ends without it.
const MAX_WAIT_TO_STOP: Duration = Duration::from_secs(5);

pub(super) type Instance<T> = BoxFuture<'static, Result<T, Stop>>;

/// Dropping it ends the instance.
pub(super) struct Driver<T, F> {
    pace: Arc<Pace>,
    new_claim: F,
    alarm: Arc<Alarm>,
    place: Option<Place<T>>,
}

enum Place<T> {
    Light(Instance<T>),
    /// It is heavy, and waits for something.
    Parked(Instance<T>),
    OnThread(JoinHandle<Polled<T>>),
}

enum Polled<T> {
    Ended(Result<T, Stop>),
    Waiting(Instance<T>),
}

/// The waker of a heavy call.
struct Alarm {
    has_rung: AtomicBool,
    driver: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, SeqCst);
        self.driver.wake();
    }
}

impl<T: Send + 'static, F> Driver<T, F> {
    pub(super) fn new(instance: Instance<T>, pace: Arc<Pace>, new_claim: F) -> Self {
        let alarm = Arc::new(Alarm { has_rung: true.into(), driver: AtomicWaker::new() });
        Self { pace, new_claim, alarm, place: Some(Place::Light(instance)) }
    }

    /// Ends the instance, and waits until it is gone, so that its call's receipt has what it used.
    pub(super) async fn stop(mut self) {
        self.pace.is_abandoned.store(true, SeqCst);
        if let Some(Place::OnThread(thread)) = self.place.take() {
            _ = tokio::time::timeout(MAX_WAIT_TO_STOP, thread).await;
        }
    }

    fn run_on_thread(&self, mut instance: Instance<T>) -> JoinHandle<Polled<T>> {
        let (pace, alarm, span) = (Arc::clone(&self.pace), Arc::clone(&self.alarm), tracing::Span::current());
        tokio::task::spawn_blocking(move || {
            let (_span, waker, claim) = (span.entered(), Waker::from(Arc::clone(&alarm)), pace.claim.get());
            claim.inspect(|claim| claim.resume(Instant::now()));
            while !pace.is_abandoned.load(SeqCst) && alarm.has_rung.swap(false, SeqCst) {
                if let Poll::Ready(output) = instance.poll_unpin(&mut Context::from_waker(&waker)) {
                    claim.inspect(|claim| claim.suspend(Instant::now()));
                    return Polled::Ended(output);
                }
            }
            claim.inspect(|claim| claim.suspend(Instant::now()));
            Polled::Waiting(instance)
        })
    }
}

impl<T: Send + 'static, F: Fn() -> CoreClaim + Unpin> Future for Driver<T, F> {
    type Output = Result<T, Stop>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        loop {
            match &mut this.place {
                Some(Place::Light(instance)) if !this.pace.is_heavy() => {
                    this.pace.begin_light_poll();
                    let polled = instance.poll_unpin(context);
                    this.pace.end_light_poll();
                    if polled.is_ready() || !this.pace.is_heavy() {
                        return polled;
                    }
                }
                Some(Place::OnThread(thread)) => match ready!(thread.poll_unpin(context)) {
                    Ok(Polled::Ended(output)) => return Poll::Ready(output),
                    Ok(Polled::Waiting(instance)) => this.place = Some(Place::Parked(instance)),
                    Err(_) => return Poll::Ready(Err(Stop::Crashed)),
                },
                _ => {
                    this.alarm.driver.register(context.waker());
                    if !this.alarm.has_rung.load(SeqCst) {
                        return Poll::Pending;
                    }
                    let Some(Place::Light(instance) | Place::Parked(instance)) = this.place.take() else {
                        return Poll::Ready(Err(Stop::Crashed));
                    };
                    this.pace.claim.get_or_init(&this.new_claim);
                    this.place = Some(Place::OnThread(this.run_on_thread(instance)));
                }
            }
        }
    }
}

impl<T, F> Drop for Driver<T, F> {
    fn drop(&mut self) {
        self.pace.is_abandoned.store(true, SeqCst);
    }
}
