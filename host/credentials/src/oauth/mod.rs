//! The host's own access tokens: kept in memory, and renewed before they expire.

mod endpoint;
mod login;
mod renewal;
mod vault;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::TaskTracker;
use toolcell_net::{Dialer, NoToken, TokenSource};
use toolcell_policy::{Config, OAuth};

use self::endpoint::{Saved, now};
pub use self::login::{Login, LoginError};
use self::renewal::Renewal;
pub use self::vault::OpenStore;
use self::vault::Vault;
use crate::web::{self, Web};

/// How often a token in use is compared with the stored one, which a new sign-in may have replaced.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// For this long after a failure, the token endpoint is not asked again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// A guest can provoke a 401 at will, so one replaces the token at most this often.
const MIN_REFUSAL_INTERVAL: Duration = Duration::from_secs(10);

/// What an operator's sign-in gave.
pub struct SignIn(Saved);

/// The tokens of every `oauth` table.
pub struct Tokens {
    shared: Arc<Shared>,
    clients: Mutex<HashMap<[String; 2], Arc<Client>>>,
    renewals: TaskTracker,
}

struct Shared {
    web: Web,
    vault: Vault,
}

/// One `oauth` table in this process.
#[derive(Default)]
struct Client {
    state: Mutex<State>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    /// The last token that an origin refused, and when.
    refused: Option<(Arc<str>, Instant)>,
    failure: Option<(NoToken, Instant)>,
    /// Whether `held` is from a sign-in that is not stored, and so cannot be replaced.
    is_fixed: bool,
}

struct Held {
    token: Arc<str>,
    /// These three are milliseconds since 1970.
    check_at: u64,
    renew_at: u64,
    expires_at: u64,
}

impl State {
    fn hold(&mut self, saved: &Saved) {
        let check_at = saved.renew_at.min(now() + CHECK_INTERVAL.as_millis() as u64);
        let Saved { access_token, renew_at, expires_at, .. } = saved;
        self.held = Some(Held {
            token: access_token.as_str().into(),
            check_at,
            renew_at: *renew_at,
            expires_at: *expires_at,
        });
    }

    fn usable(&self) -> Option<&Held> {
        self.held.as_ref().filter(|held| now() < held.expires_at)
    }

    fn recent_failure(&self) -> Option<&NoToken> {
        self.failure.as_ref().filter(|(_, at)| at.elapsed() < PAUSE_AFTER_FAILURE).map(|(failure, _)| failure)
    }

    fn note_refusal(&mut self, token: &str) {
        if self.refused.as_ref().is_none_or(|(_, at)| at.elapsed() >= MIN_REFUSAL_INTERVAL)
            && let Some(held) = self.held.take_if(|held| *held.token == *token)
        {
            self.refused = Some((held.token, Instant::now()));
        }
    }

    /// None if the token endpoint should be asked.
    fn outcome(&self) -> Option<Result<Arc<str>, NoToken>> {
        self.usable()
            .map(|held| Ok(Arc::clone(&held.token)))
            .or_else(|| self.recent_failure().cloned().map(Err))
    }
}

impl Tokens {
    /// It opens the database and reads its key only when it first needs them.
    pub fn new(config: &Config, dialer: &Arc<Dialer>, open_store: OpenStore) -> Self {
        let shared = Arc::new(Shared { web: Web::new(dialer), vault: Vault::new(config, open_store) });
        Self { shared, clients: Mutex::default(), renewals: TaskTracker::new() }
    }

    /// Begins to sign in for a table with `login`. The browser is to return to `redirect_url`.
    pub async fn begin_login(&self, oauth: &OAuth, redirect_url: &str) -> Result<Login, LoginError> {
        Login::begin(&self.shared.web, oauth, redirect_url).await
    }

    /// Uses `sign_in` in this process, and stores nothing.
    pub fn hold(&self, oauth: &OAuth, SignIn(saved): &SignIn) {
        let client = self.client(oauth);
        let mut state = client.state.lock();
        state.hold(saved);
        state.is_fixed = true;
    }

    /// Stores `sign_in` for all hosts, or erases the one that is stored. Says whether there was one.
    pub async fn replace(&self, oauth: &OAuth, sign_in: Option<&SignIn>) -> Result<bool, NoToken> {
        self.shared.vault.replace(&oauth.id, sign_in.map(|it| &it.0)).await
    }

    /// Waits for the renewals under way. A process that exits during one loses its new refresh token.
    pub async fn finish(&self) {
        self.renewals.close();
        _ = tokio::time::timeout(2 * web::TIMEOUT, self.renewals.wait()).await;
    }

    fn client(&self, oauth: &OAuth) -> Arc<Client> {
        Arc::clone(self.clients.lock().entry([oauth.id.clone(), oauth.asks_for.clone()]).or_default())
    }

    /// A renewal has a task of its own, since a refresh token that is sent and then forgotten is lost.
    fn renew(&self, oauth: &Arc<OAuth>, client: &Arc<Client>, turn: OwnedMutexGuard<()>) {
        let (shared, oauth, client) = (Arc::clone(&self.shared), Arc::clone(oauth), Arc::clone(client));
        self.renewals.spawn(async move {
            let failure = Renewal { shared: &shared, oauth: &oauth, state: &client.state }.run().await.err();
            failure.iter().for_each(|failure| tracing::warn!("no new OAuth token, since {}", failure.reason));
            client.state.lock().failure = failure.map(|failure| (failure, Instant::now()));
            drop(turn);
        });
    }

    async fn get(&self, oauth: &Arc<OAuth>, refused: Option<&str>) -> Result<Arc<str>, NoToken> {
        let client = self.client(oauth);
        {
            let mut state = client.state.lock();
            if let Some(held) = state.held.as_ref().filter(|_| state.is_fixed) {
                return Ok(Arc::clone(&held.token));
            }
            refused.into_iter().for_each(|token| state.note_refusal(token));
            if let Some(held) = state.usable() {
                let is_due = now() >= held.check_at && state.recent_failure().is_none();
                if is_due && let Ok(turn) = Arc::clone(&client.renewing).try_lock_owned() {
                    self.renew(oauth, &client, turn);
                }
                return Ok(Arc::clone(&held.token));
            }
        }
        let turn = Arc::clone(&client.renewing).lock_owned().await;
        if let Some(outcome) = client.state.lock().outcome() {
            return outcome;
        }
        self.renew(oauth, &client, turn);
        let _turn = client.renewing.lock().await;
        let outcome = client.state.lock().outcome();
        outcome.unwrap_or_else(|| {
            Err(NoToken { reason: "its new token has expired already".into(), may_pass: true })
        })
    }
}

impl TokenSource for Tokens {
    fn token<'a>(
        &'a self,
        oauth: &'a Arc<OAuth>,
        refused: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Arc<str>, NoToken>> {
        Box::pin(self.get(oauth, refused))
    }
}
