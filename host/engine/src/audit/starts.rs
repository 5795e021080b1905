//! Writes the records of calls that are about to run. Calls that wait at the same time share one transaction.

use std::iter;
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use toolcell_store::{Record, Store, StoredMarks};

use super::BATCH_RECORDS;

/// One group is sent while the other waits for the disk. More would make the groups smaller, and each has a fixed cost.
const GROUPS_AT_ONCE: usize = 2;
/// How often the calls that are ready to run get a chance to join a group. On an idle host there are none to wait for.
const YIELDS_FOR_GROUP: usize = 4;

/// A record, and where to send its id and its conversation's marks. The sender is dropped if the write fails.
type Start = (Record, oneshot::Sender<(i64, StoredMarks)>);

pub(super) struct Starts {
    pub(super) queue: mpsc::Sender<Start>,
    _writers: [AbortOnDropHandle<()>; GROUPS_AT_ONCE],
}

impl Starts {
    pub(super) fn new(store: &Arc<dyn Store>) -> Self {
        let (queue, queued) = mpsc::channel(BATCH_RECORDS);
        let queued = Arc::new(Mutex::new(queued));
        let spawn = |_| tokio::spawn(keep_writing(Arc::clone(store), Arc::clone(&queued)));
        Self { queue, _writers: std::array::from_fn(spawn).map(AbortOnDropHandle::new) }
    }
}

async fn keep_writing(store: Arc<dyn Store>, queued: Arc<Mutex<mpsc::Receiver<Start>>>) {
    while let Some(group) = next_group(&queued).await {
        let (records, waiting): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        match store.start(records.into()).await {
            Ok(written) => written.into_iter().zip(waiting).for_each(|(row, done)| _ = done.send(row)),
            Err(error) => {
                tracing::error!("cannot write the audit, so calls with side effects are refused: {error}")
            }
        }
    }
}

async fn next_group(queued: &Mutex<mpsc::Receiver<Start>>) -> Option<Vec<Start>> {
    let mut queued = queued.lock().await;
    let first = queued.recv().await?;
    for _ in 0..YIELDS_FOR_GROUP {
        tokio::task::yield_now().await;
    }
    let others = iter::from_fn(|| queued.try_recv().ok());
    Some(iter::once(first).chain(others).take(BATCH_RECORDS).collect())
}
