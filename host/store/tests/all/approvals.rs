//! What every `Approvals` must do.

use toolcell_store::{Approval, Decision};

use crate::support::{Database, now, on_every_database, race};

on_every_database!(
    equal_requests_share_an_approval_and_a_caller_has_only_so_many,
    a_decision_is_made_once_and_taken_once,
    concurrent_requests_do_not_pass_a_callers_limit,
    any_text_can_be_an_id_or_a_note,
    an_expired_approval_is_gone
);

pub(crate) fn approval(id: &str, caller: &str) -> Approval {
    let [id, caller, tool, digest, input] = [id, caller, "t", "d", "{}"].map(String::from);
    let ([user, conversation, parameters, flow], expires_at) = ([const { None }; 4], now() + 600_000);
    Approval {
        id,
        caller,
        user,
        conversation,
        tool,
        digest,
        asked_at: 1,
        expires_at,
        parameters,
        input,
        flow,
    }
}

async fn equal_requests_share_an_approval_and_a_caller_has_only_so_many(database: &impl Database) {
    let (store, first) = (database.connect_all().await, approval("1", "c"));
    assert_eq!(store.ask("x".into(), first.clone(), 1).await.unwrap().unwrap(), "1");
    assert_eq!(store.ask("x".into(), approval("2", "c"), 1).await.unwrap().unwrap(), "1");
    assert_eq!(store.ask("y".into(), approval("3", "c"), 1).await.unwrap(), None);
    assert_eq!(store.ask("z".into(), approval("4", "d"), 1).await.unwrap().unwrap(), "4");
    assert_eq!(store.pending().await.unwrap(), ["1", "4"]);
    assert_eq!(database.connect_all().await.approval("1").await.unwrap(), Some((first, false)));
}

async fn a_decision_is_made_once_and_taken_once(database: &impl Database) {
    let store = database.connect_all().await;
    for is_approved in [true, false] {
        let asked = approval("1", "c");
        store.ask("x".into(), asked.clone(), 1).await.unwrap();
        assert!(!store.remove_approved("1").await.unwrap());
        assert_eq!(store.decision("1").await.unwrap(), Decision::Pending);
        assert!(store.decide("1", is_approved, "no").await.unwrap());
        assert!(!store.decide("1", !is_approved, "").await.unwrap());
        assert!(store.pending().await.unwrap().is_empty());
        assert_eq!(store.approved().await.unwrap().len(), usize::from(is_approved));
        assert_eq!(store.approval("1").await.unwrap(), is_approved.then_some((asked, true)));
        let takers = race(database, 8, 8, |_, store| async move {
            match store.decision("1").await.unwrap() {
                Decision::Approved if !store.remove_approved("1").await.unwrap() => Decision::Gone,
                decision => decision,
            }
        });
        let taken: Vec<_> = takers.await.into_iter().filter(|taken| *taken != Decision::Gone).collect();
        assert_eq!(taken, [if is_approved { Decision::Approved } else { Decision::Refused("no".into()) }]);
    }
}

async fn an_expired_approval_is_gone(database: &impl Database) {
    let store = database.connect_all().await;
    store.ask("x".into(), Approval { expires_at: now() - 60_000, ..approval("1", "c") }, 1).await.unwrap();
    assert!(store.pending().await.unwrap().is_empty() && !store.decide("1", true, "").await.unwrap());
    assert_eq!(store.decision("1").await.unwrap(), Decision::Gone);
    assert_eq!(store.ask("x".into(), approval("2", "c"), 1).await.unwrap().unwrap(), "2");
}

async fn concurrent_requests_do_not_pass_a_callers_limit(database: &impl Database) {
    let requests = race(database, 20, 2, |n, store| async move {
        store.ask((n / 2).to_string(), approval(&n.to_string(), "c"), 3).await.unwrap()
    });
    let admitted = requests.await.into_iter().flatten().count();
    assert_eq!((admitted, database.connect_all().await.pending().await.unwrap().len()), (6, 3));
}

async fn any_text_can_be_an_id_or_a_note(database: &impl Database) {
    let (store, odd) = (database.connect_all().await, "é\0\u{1}0");
    assert_eq!(
        (store.approval(odd).await.unwrap(), store.decision(odd).await.unwrap()),
        (None, Decision::Gone)
    );
    store.ask("x".into(), approval("1", "c"), 1).await.unwrap();
    assert!(store.decide("1", false, odd).await.unwrap());
    assert_eq!(store.decision("1").await.unwrap(), Decision::Refused(odd.into()));
}
