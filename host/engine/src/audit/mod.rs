//! Records every call. A call with side effects is on disk before it runs. All other writes are made later, in batches.

mod backlog;
mod open;
mod record;
mod saved;
mod span;
mod starts;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::{AuditSettings, Config};
use toolcell_store::{Record, Store};

use self::backlog::Backlog;
pub(crate) use self::open::OpenRecord;
pub use self::record::CallRecord;
pub use self::saved::{UNWRITTEN_AUDIT, restore_audit};
use self::starts::Starts;
use crate::call::{Receipt, new_call_id};
use crate::conversation::Requester;
use crate::error::ErrorCode;

const BATCH_INTERVAL: Duration = Duration::from_millis(100);
/// The most records in one transaction, which holds up every other use of the database.
const BATCH_RECORDS: usize = 500;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The time between prunings while records are being written.
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_PRUNE_INTERVAL: Duration = Duration::from_mins(10);
/// How long the last write waits for calls that have been cancelled and are still ending.
const MAX_WAIT_AT_EXIT: Duration = Duration::from_secs(2);

type Observer = Box<dyn Fn(&[CallRecord]) + Send + Sync>;

pub(crate) struct Recorder {
    batches: Arc<Batches>,
    starts: Starts,
    settings: watch::Sender<AuditSettings>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

struct Batches {
    store: Arc<dyn Store>,
    /// Records that have been opened, and have not ended yet.
    open: AtomicUsize,
    ended: Mutex<Vec<CallRecord>>,
    has_news: Notify,
    has_grown: Notify,
    backlog: Backlog,
    unwritten: tokio::sync::Mutex<Unwritten>,
    observers: Mutex<Vec<Observer>>,
}

#[derive(Default)]
struct Unwritten {
    /// Batches that the store does not have yet, each with the bytes that it counts for in the backlog.
    batches: VecDeque<(Arc<[Record]>, usize)>,
    /// An empty list that takes turns with [`Batches::ended`], so that calls do not grow a new one for each batch.
    spare: Vec<CallRecord>,
}

impl Recorder {
    pub(crate) fn start(store: &Arc<dyn Store>, settings: AuditSettings) -> Self {
        let batches = Arc::new(Batches {
            store: Arc::clone(store),
            open: AtomicUsize::new(0),
            ended: Mutex::default(),
            has_news: Notify::new(),
            has_grown: Notify::new(),
            backlog: Backlog::default(),
            unwritten: Default::default(),
            observers: Mutex::default(),
        });
        let (starts, (settings, latest)) = (Starts::new(store), watch::channel(settings));
        let tasks = [
            tokio::spawn(Arc::clone(&batches).keep_writing()),
            tokio::spawn(keep_pruning(Arc::clone(&batches), latest)),
        ];
        Self { batches, starts, settings, _tasks: tasks.map(AbortOnDropHandle::new) }
    }

    pub(crate) fn reconfigure(&self, config: &Config) {
        self.batches.backlog.callers.store(config.callers.len(), Relaxed);
        self.settings.send_replace(config.audit);
    }

    /// Returns None if the store has fallen so far behind that the caller has no room left. The call is then only counted.
    pub(crate) fn open(
        &self,
        settings: AuditSettings,
        requester: &Requester,
        tool: &str,
        receipt: Receipt,
    ) -> Option<OpenRecord<'_>> {
        let Requester { caller, user, conversation, .. } = requester;
        self.batches.backlog.admit(caller.name()).then(|| {
            self.batches.open.fetch_add(1, SeqCst);
            let mut record = CallRecord::new(caller.name(), tool, receipt);
            (record.user, record.conversation) = (user.clone(), Some(conversation.id().clone()));
            OpenRecord::new(self, settings, record, Arc::clone(conversation))
        })
    }

    pub(crate) fn observe(&self, observer: Observer) {
        self.batches.observers.lock().push(observer);
    }

    /// Writes all that waits: to the store, or else to files in `state`.
    pub(crate) async fn flush(&self, state: &Path) {
        let deadline = Instant::now() + MAX_WAIT_AT_EXIT;
        while self.batches.open.load(SeqCst) > 0 && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let Err(error) = self.batches.write().await else { return };
        let mut unwritten = self.batches.unwritten.lock().await;
        self.batches.release(unwritten.batches.iter().map(|(_, weight)| weight).sum());
        self.batches.collect(&mut unwritten).await;
        let batches = std::mem::take(&mut unwritten.batches);
        match saved::save(state, batches.iter().flat_map(|(records, _)| &**records)) {
            Ok(()) => {
                tracing::warn!("the last records wait in {} for the next start: {error}", state.display())
            }
            Err(cause) => tracing::error!("some calls are missing from the audit: {error}; and {cause}"),
        }
    }
}

impl Batches {
    fn end(&self, mut record: CallRecord, span: &tracing::Span) {
        if record.receipt.duration.is_zero() {
            record.receipt.duration = record.time.elapsed().unwrap_or_default();
        }
        span::close(span, &record);
        self.push(record);
        self.open.fetch_sub(1, SeqCst);
    }

    fn push(&self, record: CallRecord) {
        self.backlog.add(&record.caller, record.weight());
        let mut ended = self.ended.lock();
        ended.push(record);
        if ended.len() == 1 {
            self.has_news.notify_one();
        }
    }

    async fn keep_writing(self: Arc<Self>) {
        loop {
            self.has_news.notified().await;
            tokio::time::sleep(BATCH_INTERVAL).await;
            let mut has_failed = false;
            while let Err(error) = self.write().await {
                if !std::mem::replace(&mut has_failed, true) {
                    tracing::error!("cannot write the audit, and will keep trying: {error}");
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
            if has_failed {
                tracing::info!("the audit is being written again");
            }
        }
    }

    async fn write(&self) -> Result<(), toolcell_store::StoreError> {
        let mut unwritten = self.unwritten.lock().await;
        self.collect(&mut unwritten).await;
        while let Some((records, weight)) = unwritten.batches.front() {
            self.store.append(Arc::clone(records), false).await?;
            let has_counts = self.release(*weight);
            unwritten.batches.pop_front();
            self.has_grown.notify_one();
            if has_counts {
                self.collect(&mut unwritten).await;
            }
        }
        // If no call has ended meanwhile, this may be the last write for a long time.
        let mut ended = self.ended.lock();
        if ended.is_empty() {
            (*ended, unwritten.spare) = Default::default();
        }
        Ok(())
    }

    /// Shows the calls that have ended to the observers, and queues them for the store.
    async fn collect(&self, unwritten: &mut Unwritten) {
        let mut ended = std::mem::replace(&mut *self.ended.lock(), std::mem::take(&mut unwritten.spare));
        for record in &mut ended {
            record.settle_id().await;
        }
        let mut left = ended.drain(..);
        while let batch @ [_, ..] = &left.as_slice()[..left.len().min(BATCH_RECORDS)] {
            self.observers.lock().iter().for_each(|observer| observer(batch));
            let weight = batch.iter().map(CallRecord::weight).sum();
            let records = left.by_ref().take(BATCH_RECORDS).map(CallRecord::into_ended).collect();
            unwritten.batches.push_back((records, weight));
            // Calls share this thread.
            tokio::task::yield_now().await;
        }
        drop(left);
        unwritten.spare = ended;
    }

    /// Frees room in the backlog. Returns true if it queued records that count the calls turned away for lack of room.
    fn release(&self, weight: usize) -> bool {
        let counts = self.backlog.remove(weight);
        for (caller, count) in &counts {
            let error =
                format!("Calls that did not run, and have no record since the audit was behind: {count}.");
            let record =
                CallRecord::new(caller, "", Receipt { call_id: new_call_id(), ..Receipt::default() });
            self.push(CallRecord { outcome: ErrorCode::Overloaded.as_str(), error: Some(error), ..record });
        }
        !counts.is_empty()
    }
}

async fn keep_pruning(batches: Arc<Batches>, mut settings: watch::Receiver<AuditSettings>) {
    loop {
        let AuditSettings { keep, size, .. } = *settings.borrow_and_update();
        if let Err(error) = batches.store.prune(keep, size).await {
            tracing::warn!("cannot remove old audit records: {error}");
        }
        if let Err(error) = batches.store.index_records().await {
            tracing::warn!("cannot index the audit: {error}");
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
        tokio::select! {
            () = batches.has_grown.notified() => {}
            _ = settings.changed() => {}
            () = tokio::time::sleep(IDLE_PRUNE_INTERVAL) => {}
        }
    }
}
