//! What must be true of spending and of OAuth tokens, on every database.

use std::time::{Duration, SystemTime};

use toolcell_store::{Filter, SealedTokens, Spent};

use crate::support::*;

on_every_database!(
    spending_adds_up_over_connections_and_is_read_from_an_hour_on,
    one_of_several_rivals_claims_a_row_of_tokens
);

async fn spending_adds_up_over_connections_and_is_read_from_an_hour_on(database: &impl Database) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let spent = |caller: &str, user: &str, times: u64| {
        let user = Some(user.to_owned()).filter(|user| !user.is_empty());
        Spent { caller: caller.into(), user, input: 2 * times, output: times }
    };
    race(database, 20, 4, |n, store| async move {
        let mut amounts = [(0, "c", "u"), (now, "c", "u"), (now, "c", ""), (now, "d", "u")];
        amounts.rotate_left(usize::from(n % 4));
        store
            .add_spending(amounts.map(|(hour, caller, user)| (hour, spent(caller, user, 1))).into())
            .await
            .unwrap()
    })
    .await;
    let store = database.connect_all().await;
    assert_eq!(store.spent(&owner("c", Some("u")), [0, 0]).await.unwrap(), [180, 120]);
    assert_eq!(store.spent(&owner("c", None), [now, now]).await.unwrap(), [120, 60]);
    assert_eq!(store.spent(&owner("c", Some("u")), [now + 1, now]).await.unwrap(), [0, 60]);
    assert_eq!(
        store.spending(&Filter::default(), false).await.unwrap(),
        [spent("c", "", 60), spent("d", "", 20)]
    );
    store.expire_spending(Duration::from_hours(1)).await.unwrap();
    let of_caller = Filter { caller: Some("c".into()), ..Filter::default() };
    assert_eq!(store.spending(&of_caller, true).await.unwrap(), [spent("c", "", 20), spent("c", "u", 20)]);
    assert_eq!(store.spending(&of_caller, false).await.unwrap(), [spent("c", "", 40)]);
}

async fn one_of_several_rivals_claims_a_row_of_tokens(database: &impl Database) {
    let store = database.connect_all().await;
    for round in 0..2 {
        let seen = store.tokens("a").await.unwrap();
        let outcomes = race(database, 8, 4, |n, store| {
            let (seen, claimed) =
                (seen.clone(), SealedTokens { sealed: vec![0, 1], claim: 10 * round + i64::from(n) + 1 });
            async move { store.swap_tokens("a", &seen, &claimed).await.unwrap().then_some(claimed) }
        });
        assert_eq!(Vec::from_iter(outcomes.await.into_iter().flatten()), [store.tokens("a").await.unwrap()]);
    }
    assert_eq!(store.tokens("b").await.unwrap(), SealedTokens::default());
}
