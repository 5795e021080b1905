//! Replaces a stored token, with one process at a time asking the token endpoint.
//!
//! A server that gives a new refresh token for each old one takes a second use of the old one for theft, and ends the
//! sign-in. So a process claims the row by compare-and-swap first, and the others wait for what it stores.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;
use toolcell_net::NoToken;
use toolcell_policy::{OAuth, OAuthGrant};
use toolcell_store::SealedTokens;

use super::endpoint::{self, Saved, now};
use super::{Shared, State};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A claim that has stood this long is that of a process that died. A request and a write take at most ten seconds each.
const MAX_CLAIM: Duration = Duration::from_secs(25);
const WRITE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Renewal<'a> {
    pub(super) shared: &'a Shared,
    pub(super) oauth: &'a OAuth,
    pub(super) state: &'a Mutex<State>,
}

impl Renewal<'_> {
    pub(super) async fn run(&self) -> Result<(), NoToken> {
        // Such a client can get a token at any time, so it loses nothing by doing without the stored one.
        let needs_nothing_stored = matches!(self.oauth.grant, OAuthGrant::ClientCredentials(_));
        let (vault, id, mut watched) = (&self.shared.vault, &self.oauth.id, (0, Instant::now()));
        loop {
            let row = match vault.row(id).await {
                Err(_) if needs_nothing_stored && self.has_fresh_token() => return Ok(()),
                Err(_) if needs_nothing_stored => return self.ask(None).await.map(drop),
                row => row?,
            };
            let saved = match vault.open(id, &row.sealed) {
                Err(_) if needs_nothing_stored => None,
                saved => saved?,
            };
            if self.adopt(saved.as_ref())? {
                return Ok(());
            }
            if row.claim != watched.0 {
                watched = (row.claim, Instant::now());
            }
            if row.claim != 0 && watched.1.elapsed() < MAX_CLAIM {
                sleep(POLL_INTERVAL).await;
                continue;
            }
            let claimed = SealedTokens { claim: rand::random_range(1..i64::MAX), ..row.clone() };
            if vault.swap(id, &row, &claimed).await? {
                return self.ask_and_store(saved, claimed).await;
            }
        }
    }

    fn has_fresh_token(&self) -> bool {
        self.state.lock().usable().is_some_and(|held| now() < held.renew_at)
    }

    /// Uses the stored token if that can be used. Says whether it needs no renewal.
    fn adopt(&self, saved: Option<&Saved>) -> Result<bool, NoToken> {
        let mut state = self.state.lock();
        if saved.is_some_and(|saved| saved.asks_for != self.oauth.asks_for) {
            // The refresh token is this table's too, but the access token is another's.
            let fresh = state.held.as_mut().filter(|held| now() < held.renew_at);
            return Ok(fresh.map(|held| held.check_at = held.renew_at).is_some());
        }
        let is_refused =
            |saved: &Saved| state.refused.as_ref().is_some_and(|(token, _)| **token == saved.access_token);
        let usable = saved.filter(|saved| now() < saved.expires_at && !is_refused(saved));
        let can_renew = endpoint::can_renew(self.oauth, saved);
        match usable {
            Some(saved) => state.hold(saved),
            None if can_renew.is_err() => state.held = None,
            None => {}
        }
        if usable.is_some_and(|saved| now() < saved.renew_at) { Ok(true) } else { can_renew.map(|()| false) }
    }

    async fn ask(&self, saved: Option<Saved>) -> Result<Saved, NoToken> {
        let renewed = endpoint::renew(&self.shared.web, self.oauth, saved).await?;
        let mut state = self.state.lock();
        // A server may give the same token again, and so say that the refusal was not for the token's sake.
        state.refused.iter_mut().for_each(|(token, _)| *token = "".into());
        state.hold(&renewed);
        Ok(renewed)
    }

    async fn ask_and_store(&self, saved: Option<Saved>, claimed: SealedTokens) -> Result<(), NoToken> {
        let (vault, id) = (&self.shared.vault, &self.oauth.id);
        let renewed = match self.ask(saved).await.and_then(|renewed| vault.seal(id, &renewed)) {
            Ok(sealed) => SealedTokens { sealed, claim: 0 },
            Err(failure) => {
                _ = vault.swap(id, &claimed, &SealedTokens { claim: 0, ..claimed.clone() }).await;
                return Err(failure);
            }
        };
        // The old refresh token is spent, so the new one must be stored even if another process has taken the claim
        // over. Only newer tokens, such as those of another sign-in, are left in place.
        let mut row = claimed.clone();
        while row.sealed == claimed.sealed {
            match vault.swap(id, &row, &renewed).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(_) if matches!(self.oauth.grant, OAuthGrant::ClientCredentials(_)) => break,
                Err(_) => sleep(WRITE_RETRY_INTERVAL).await,
            }
            row = vault.row(id).await.unwrap_or(row);
        }
        Ok(())
    }
}
