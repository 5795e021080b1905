//! What a lease must do on every database.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolcell_store::{
    Claim, Journal, Lease, Leases, ScopedJournal, Sqlite, Token, Until, WriteBatch, Written,
};

use crate::journal::{batch, put, scoped};
use crate::support::{Database, on_every_database};

on_every_database!(
    of_many_processes_only_one_acquires_a_lease,
    a_holder_that_was_taken_over_can_write_nothing_but_its_result,
    an_evicted_claim_fences_out_its_holder_only_if_it_was_held,
    a_live_lease_is_waited_for_until_its_result_is_stored,
    a_lease_that_is_dropped_ends_and_leaves_its_claim,
    the_leases_of_a_silent_process_end
);

const KEY: &str = "work";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Work {
    Running(Token),
    Done,
}

impl Claim for Work {
    fn holder(&self) -> Option<Token> {
        if let Self::Running(token) = self { Some(*token) } else { None }
    }
}

/// Stands for a process: it has its own connection and heartbeat.
struct Process {
    leases: Leases,
    journal: ScopedJournal,
}

impl Process {
    fn on(store: Arc<dyn Journal>) -> Self {
        Self { leases: Leases::start(Arc::clone(&store)), journal: scoped(store, "c", 2) }
    }

    async fn two(database: &impl Database) -> (Self, Self) {
        (Self::on(database.connect_all().await), Self::on(database.connect_all().await))
    }

    /// Replaces whatever claim there is.
    async fn take(&self, is_held: bool) -> Lease {
        let (_, unchanged) = self.journal.read_guarded::<Work>(KEY).await.unwrap();
        let mut lease = self.leases.issue(&self.journal, KEY.into());
        let claim = lease.batch(&Work::Running(lease.token()), is_held, false);
        assert_eq!(lease.acquire(unchanged, claim).await.unwrap(), Written::Done);
        lease
    }

    async fn complete(&self, lease: Lease) {
        let result = lease.batch(&Work::Done, false, false);
        assert_eq!(lease.complete(&self.journal, result).await.unwrap(), Written::Done);
    }

    async fn settled(&self) -> Option<Work> {
        self.leases.watch().read_settled(&self.journal, KEY).await.unwrap().0
    }

    async fn has_ended(&self, token: Token, until: Until) -> bool {
        self.leases.watch().wait(vec![token], until).await.unwrap().contains(&token)
    }

    /// Writes enough to evict every entry that is not held.
    async fn flood(&self) {
        put(&self.journal, batch("xy")).await;
    }
}

async fn write_step(lease: &mut Lease, step: u8) -> Written {
    let mut batch = WriteBatch::default();
    batch.put("step", &step);
    lease.write_fenced(batch).await.unwrap()
}

async fn of_many_processes_only_one_acquires_a_lease(database: &impl Database) {
    let (one, two) = Process::two(database).await;
    let mut rivals = tokio::task::JoinSet::new();
    for process in [&one, &two].repeat(4) {
        let mut lease = process.leases.issue(&process.journal, KEY.into());
        rivals.spawn(async move {
            let claim = lease.batch(&Work::Running(lease.token()), true, true);
            let written = lease.acquire((KEY.into(), None), claim).await.unwrap();
            assert_eq!(lease.has_claim(), written == Written::Done);
            lease.has_claim().then(|| Work::Running(lease.token()))
        });
    }
    let winners: Vec<_> = rivals.join_all().await.into_iter().flatten().collect();
    assert_eq!(winners, [one.journal.read_one(KEY).await.unwrap().unwrap()]);
}

async fn a_holder_that_was_taken_over_can_write_nothing_but_its_result(database: &impl Database) {
    let (one, two) = Process::two(database).await;
    for is_held in [false, true] {
        let mut stalled = one.take(is_held).await;
        assert_eq!(write_step(&mut stalled, 1).await, Written::Done);
        let mut taker = two.take(is_held).await;
        assert_eq!(write_step(&mut taker, 2).await, Written::Done);
        assert_eq!(write_step(&mut stalled, 3).await, Written::Changed);
        let mut without_claim = one.leases.issue(&one.journal, KEY.into());
        assert_eq!(write_step(&mut without_claim, 4).await, Written::Changed);
        assert_eq!(one.journal.read_one("step").await.unwrap(), Some(2));
        one.complete(stalled).await;
        assert_eq!(two.settled().await, Some(Work::Done));
    }
}

async fn an_evicted_claim_fences_out_its_holder_only_if_it_was_held(database: &impl Database) {
    let (one, two) = Process::two(database).await;
    let mut unheld = one.take(false).await;
    two.flood().await;
    assert_eq!(one.journal.read_bytes(KEY).await.unwrap(), None);
    assert_eq!(write_step(&mut unheld, 1).await, Written::Done);

    // A held claim can only be gone because a rival has replaced it, and the rival's entry was evicted.
    let mut held = one.take(true).await;
    two.complete(two.take(true).await).await;
    two.flood().await;
    assert_eq!(write_step(&mut held, 2).await, Written::Changed);
}

async fn a_live_lease_is_waited_for_until_its_result_is_stored(database: &impl Database) {
    let (one, two) = Process::two(database).await;
    let lease = one.take(true).await;
    let holder = async {
        // This takes three beats, during which both readers find the claim.
        assert!(!two.has_ended(lease.token(), Until::Known).await);
        one.complete(lease).await;
    };
    let (here, elsewhere, ()) = tokio::join!(one.settled(), two.settled(), holder);
    assert_eq!([here, elsewhere], [Some(Work::Done), Some(Work::Done)]);
}

async fn a_lease_that_is_dropped_ends_and_leaves_its_claim(database: &impl Database) {
    let (one, two) = Process::two(database).await;
    let other = one.leases.issue(&one.journal, "other".into());
    let token = one.take(true).await.token();
    for process in [&one, &two] {
        assert_eq!(process.settled().await, Some(Work::Running(token)));
        assert!(!process.has_ended(other.token(), Until::Known).await);
    }
}

async fn the_leases_of_a_silent_process_end(database: &impl Database) {
    let (one, two) = Process::two(database).await;
    let lease = one.take(true).await;
    assert!(!two.has_ended(lease.token(), Until::Known).await);
    drop(one.leases);
    assert!(two.has_ended(lease.token(), Until::EndedOrSilent).await);
}

/// The holder has a runtime of its own, which runs only while its thread drives it.
#[tokio::test]
async fn the_result_of_a_paused_process_is_waited_for() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store.db");
    let open = move || Process::on(Arc::new(Sqlite::open(&path).unwrap()));
    let (watcher, (paused, is_paused)) = (open(), tokio::sync::oneshot::channel());
    let (resume, is_resumed) = std::sync::mpsc::channel();
    let holder = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (process, lease) = runtime.block_on(async {
            let (process, witness) = (open(), open());
            let lease = process.take(true).await;
            assert!(!witness.has_ended(lease.token(), Until::Known).await);
            (process, lease)
        });
        paused.send(lease.token()).unwrap();
        is_resumed.recv_timeout(Duration::from_secs(120)).unwrap();
        runtime.block_on(process.complete(lease));
    });
    let token = is_paused.await.unwrap();
    let outlast_the_silence = async {
        for _ in 0..2 {
            assert!(watcher.has_ended(token, Until::EndedOrSilent).await);
        }
        resume.send(()).unwrap();
    };
    assert_eq!(tokio::join!(watcher.settled(), outlast_the_silence).0, Some(Work::Done));
    holder.join().unwrap();
}
