//! Each owner's approvals.

use toolcell_store::Approval;

use super::lookalikes;
use crate::approvals::approval;
use crate::support::{Database, on_every_database, race};

on_every_database!(
    each_owner_has_their_own_approvals_and_their_own_limit,
    a_caller_has_ten_times_the_limit_in_all
);

async fn each_owner_has_their_own_approvals_and_their_own_limit(database: &impl Database) {
    let store = database.connect_all().await;
    for (n, owner) in lookalikes().into_iter().filter(|owner| &*owner.caller == "c").skip(8).enumerate() {
        let ask = |fingerprint: &str| Approval {
            user: owner.user.as_deref().map(Into::into),
            conversation: Some("é\u{1}0".into()),
            flow: Some("{\0}".into()),
            ..approval(&format!("{n}{fingerprint}"), "c")
        };
        for fingerprint in ["x", "y", "x"] {
            let id = store.ask(fingerprint.into(), ask(fingerprint), 2).await.unwrap();
            assert_eq!(id, Some(format!("{n}{fingerprint}")));
        }
        assert_eq!(store.ask("z".into(), ask("z"), 2).await.unwrap(), None);
        let (found, _) = store.approval(&format!("{n}x")).await.unwrap().unwrap();
        assert_eq!(found, Approval { expires_at: found.expires_at, ..ask("x") });
    }
}

async fn a_caller_has_ten_times_the_limit_in_all(database: &impl Database) {
    let requests = race(database, 30, 3, |n, store| async move {
        let asked = Approval { user: Some(n.to_string()), ..approval(&n.to_string(), "c") };
        store.ask("x".into(), asked, 2).await.unwrap()
    });
    assert_eq!(requests.await.into_iter().flatten().count(), 20);
    assert!(database.connect_all().await.ask("y".into(), approval("other", "d"), 2).await.unwrap().is_some());
}
