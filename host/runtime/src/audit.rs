//! Records every call. One with side effects is on disk before it runs, and all else follows in batches.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::{AuditSettings, Caller};
use toolcell_store::{Record, Store};

use crate::receipt::Receipt;
use crate::{call_span, lock};

const BATCH_INTERVAL: Duration = Duration::from_millis(100);
/// In one transaction, which holds up every other use of the database.
const BATCH_RECORDS: usize = 500;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// While records are being written, and while none are.
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_PRUNE_INTERVAL: Duration = Duration::from_mins(10);
/// With this much unwritten, no call starts.
const MAX_BACKLOG_BYTES: usize = 64 << 20;
const MAX_INPUT_BYTES: usize = 1 << 20;
/// Roughly what a record, and each request or refusal in it, holds of the host's memory.
const ITEM_BYTES: usize = 640;

/// A call that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct CallRecord {
    /// When it began.
    pub time: SystemTime,
    /// Empty for the local caller.
    pub caller: String,
    /// As exposed.
    pub tool: String,
    /// `ok`, an error code, or `cancelled` if its client went away.
    pub outcome: &'static str,
    /// What it used, did and was refused.
    pub receipt: Receipt,
    input_digest: [u8; 32],
    input: Option<String>,
    approval: Option<String>,
    /// Its place in the store, if it was recorded before it ran.
    id: Option<Arc<OnceLock<i64>>>,
}

impl CallRecord {
    fn weight(&self) -> usize {
        let items = 1 + self.receipt.requests.len() + self.receipt.refusals.len();
        items * ITEM_BYTES + self.input.as_ref().map_or(0, String::len)
    }

    fn for_store(&self) -> Record {
        let since_1970 = self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Record {
            id: self.id.as_ref().and_then(|id| id.get().copied()),
            time: since_1970.as_millis() as i64,
            call_id: self.receipt.call_id.clone(),
            caller: self.caller.clone(),
            plugin: self.receipt.plugin.to_string(),
            digest: self.receipt.digest.to_string(),
            tool: self.tool.clone(),
            outcome: self.outcome.to_owned(),
            input_digest: {
                let mut digits = [0; 64];
                _ = hex::encode_to_slice(self.input_digest, &mut digits);
                ["sha256:", str::from_utf8(&digits).unwrap_or_default()].concat()
            },
            approval: self.approval.clone(),
            receipt: {
                let mut json = Vec::with_capacity(512);
                serde_json::to_writer(&mut json, &self.receipt)
                    .ok()
                    .and_then(|()| String::from_utf8(json).ok())
            },
            input: self.input.clone(),
        }
    }
}

type Observer = Box<dyn Fn(&[CallRecord]) + Send + Sync>;
type Start = (Record, Arc<OnceLock<i64>>, oneshot::Sender<()>);

pub(crate) struct Recorder {
    batches: Arc<Batches>,
    starts: mpsc::Sender<Start>,
    pub(crate) settings: watch::Sender<AuditSettings>,
    _tasks: [AbortOnDropHandle<()>; 3],
}

struct Batches {
    store: Arc<dyn Store>,
    ended: Mutex<Vec<CallRecord>>,
    has_news: Notify,
    has_grown: Notify,
    backlog_bytes: AtomicUsize,
    /// Each with its weight. They stay here until the store has them.
    unwritten: tokio::sync::Mutex<std::collections::VecDeque<(Arc<[Record]>, usize)>>,
    observers: Mutex<Vec<Observer>>,
}

impl Recorder {
    pub(crate) fn start(store: &Arc<dyn Store>, settings: AuditSettings) -> Self {
        let batches = Arc::new(Batches {
            store: Arc::clone(store),
            ended: Mutex::default(),
            has_news: Notify::new(),
            has_grown: Notify::new(),
            backlog_bytes: AtomicUsize::new(0),
            unwritten: Default::default(),
            observers: Mutex::default(),
        });
        let ((starts, started), (settings, latest)) =
            (mpsc::channel(BATCH_RECORDS), watch::channel(settings));
        let tasks = [
            tokio::spawn(Arc::clone(&batches).keep_writing()),
            tokio::spawn(write_starts(Arc::clone(store), started)),
            tokio::spawn(keep_pruning(Arc::clone(&batches), latest)),
        ];
        Self { batches, starts, settings, _tasks: tasks.map(AbortOnDropHandle::new) }
    }

    /// None if the store has fallen so far behind that the call could not be recorded.
    pub(crate) fn open(&self, caller: &Caller, tool: &str, receipt: &Receipt) -> Option<Entry<'_>> {
        if self.batches.backlog_bytes.load(Relaxed) >= MAX_BACKLOG_BYTES {
            return None;
        }
        let record = CallRecord {
            time: SystemTime::now(),
            caller: caller.name().to_owned(),
            tool: tool.to_owned(),
            outcome: "cancelled",
            receipt: receipt.clone(),
            input_digest: [0; 32],
            input: None,
            approval: None,
            id: None,
        };
        Some(Entry { recorder: self, span: call_span::open(&record), record: Some(record) })
    }

    pub(crate) fn observe(&self, observer: Observer) {
        lock(&self.batches.observers).push(observer);
    }

    pub(crate) async fn flush(&self) {
        if let Err(error) = self.batches.write().await {
            tracing::error!("some calls are missing from the audit: {error}");
        }
    }
}

impl Batches {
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
        let ended = std::mem::take(&mut *lock(&self.ended));
        for batch in ended.chunks(BATCH_RECORDS) {
            lock(&self.observers).iter().for_each(|observer| observer(batch));
            let weight = batch.iter().map(CallRecord::weight).sum();
            unwritten.push_back((batch.iter().map(CallRecord::for_store).collect(), weight));
        }
        drop(ended);
        while let Some((records, weight)) = unwritten.front() {
            self.store.append(Arc::clone(records), false).await?;
            self.backlog_bytes.fetch_sub(*weight, Relaxed);
            unwritten.pop_front();
            self.has_grown.notify_one();
        }
        Ok(())
    }
}

/// Those that arrive while the disk is busy share the next wait for it.
async fn write_starts(store: Arc<dyn Store>, mut started: mpsc::Receiver<Start>) {
    let mut starts = Vec::new();
    while started.recv_many(&mut starts, BATCH_RECORDS).await > 0 {
        let (records, waiting): (Vec<_>, Vec<_>) =
            starts.drain(..).map(|(record, id, done)| (record, (id, done))).unzip();
        match store.append(records.into(), true).await {
            Ok(ids) => {
                for (id, (place, done)) in ids.into_iter().zip(waiting) {
                    _ = place.set(id);
                    _ = done.send(());
                }
            }
            Err(error) => {
                tracing::error!("cannot write the audit, so calls with side effects are refused: {error}")
            }
        }
    }
}

async fn keep_pruning(batches: Arc<Batches>, mut settings: watch::Receiver<AuditSettings>) {
    loop {
        let AuditSettings { keep, size, .. } = *settings.borrow_and_update();
        if let Err(error) = batches.store.prune(keep, size).await {
            tracing::warn!("cannot remove old audit records: {error}");
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
        tokio::select! {
            () = batches.has_grown.notified() => {}
            _ = settings.changed() => {}
            () = tokio::time::sleep(IDLE_PRUNE_INTERVAL) => {}
        }
    }
}

/// The record of a call that is under way. Dropping it hands it in, so that a cancelled call has one too.
pub(crate) struct Entry<'a> {
    recorder: &'a Recorder,
    pub(crate) span: tracing::Span,
    record: Option<CallRecord>,
}

impl Entry<'_> {
    fn record(&mut self) -> &mut CallRecord {
        self.record.as_mut().expect("it is taken only on drop")
    }

    pub(crate) fn set_input(&mut self, input: &str, is_kept: bool) {
        self.record().input_digest = Sha256::digest(input).into();
        self.record().input = (is_kept && input.len() <= MAX_INPUT_BYTES).then(|| input.to_owned());
    }

    pub(crate) fn set_approval(&mut self, id: &str) {
        self.record().approval = Some(id.to_owned());
    }

    /// Gives whether the record is on disk.
    pub(crate) async fn write_ahead(&mut self) -> bool {
        let record = Record { outcome: "started".to_owned(), receipt: None, ..self.record().for_store() };
        let ((done, written), id) = (oneshot::channel(), Arc::clone(self.record().id.insert(Arc::default())));
        self.recorder.starts.send((record, id, done)).await.is_ok() && written.await.is_ok()
    }

    pub(crate) fn close(mut self, outcome: &'static str, receipt: &Receipt) {
        self.record().outcome = outcome;
        self.record().receipt.take_usage_from(receipt);
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let (Some(mut record), batches) = (self.record.take(), &self.recorder.batches) else { return };
        if record.receipt.duration.is_zero() {
            record.receipt.duration = record.time.elapsed().unwrap_or_default();
        }
        call_span::close(&self.span, &record);
        batches.backlog_bytes.fetch_add(record.weight(), Relaxed);
        let mut ended = lock(&batches.ended);
        ended.push(record);
        if ended.len() == 1 {
            batches.has_news.notify_one();
        }
    }
}
