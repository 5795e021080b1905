//! Tokens in the database, encrypted with a key that is not in it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use futures::future::BoxFuture;
use tokio::sync::OnceCell;
use toolcell_net::NoToken;
use toolcell_policy::{Config, TokenKeys};
use toolcell_store::{SealedTokens, Store};

use super::endpoint::Saved;
use crate::generated_secret;

const KEY_FILE: &str = "token-key";
/// A sealed value is this byte, a nonce, and AES-256-GCM of the tokens as JSON. The row's id is authenticated with it.
const FORMAT: u8 = 1;

/// Opens the database. The error is for the operator.
pub type OpenStore = Box<dyn Fn() -> BoxFuture<'static, Result<Arc<dyn Store>, String>> + Send + Sync>;

pub(super) struct Vault {
    open_store: OpenStore,
    store: OnceCell<Arc<dyn Store>>,
    keys: OnceLock<TokenKeys>,
    /// Where a generated key is. None with PostgreSQL, where each replica would generate another.
    state: Option<PathBuf>,
}

impl Vault {
    pub(super) fn new(config: &Config, open_store: OpenStore) -> Self {
        let keys = config.token_key.clone().map(OnceLock::from).unwrap_or_default();
        let state = config.database.is_none().then(|| config.state.clone());
        Self { open_store, store: OnceCell::new(), keys, state }
    }

    async fn store(&self) -> Result<&dyn Store, NoToken> {
        Ok(&**self.store.get_or_try_init(&self.open_store).await.map_err(store_failed)?)
    }

    pub(super) async fn row(&self, id: &str) -> Result<SealedTokens, NoToken> {
        self.store().await?.tokens(id).await.map_err(store_failed)
    }

    pub(super) async fn swap(
        &self,
        id: &str,
        from: &SealedTokens,
        to: &SealedTokens,
    ) -> Result<bool, NoToken> {
        // Without a key, no claim is made, and so no refresh token is spent.
        drop(self.keys()?);
        self.store().await?.swap_tokens(id, from, to).await.map_err(store_failed)
    }

    /// Stores `saved`, or erases the tokens, whatever is there. Says whether there were any.
    pub(super) async fn replace(&self, id: &str, saved: Option<&Saved>) -> Result<bool, NoToken> {
        loop {
            let row = self.row(id).await?;
            let sealed = saved.map(|saved| self.seal(id, saved)).transpose()?.unwrap_or_default();
            if self.swap(id, &row, &SealedTokens { sealed, claim: 0 }).await? {
                return Ok(!row.sealed.is_empty());
            }
        }
    }

    fn keys(&self) -> Result<impl Iterator<Item = RandomizedNonceKey>, NoToken> {
        let keys = match (self.keys.get(), &self.state) {
            (Some(keys), _) => keys,
            (None, None) => return Err(lasting("`token_key` takes effect only at the host's next start")),
            (None, Some(state)) => {
                let key = generated_secret(state, KEY_FILE).map_err(|error| error.to_string());
                let key = key.and_then(|key| TokenKeys::parse(&key));
                let key = key
                    .map_err(|error| lasting(&format!("`{KEY_FILE}` in `state` cannot be used: {error}")))?;
                self.keys.get_or_init(|| key)
            }
        };
        Ok(keys.expose_secrets().iter().filter_map(|key| RandomizedNonceKey::new(&AES_256_GCM, key).ok()))
    }

    pub(super) fn seal(&self, id: &str, saved: &Saved) -> Result<Vec<u8>, NoToken> {
        let seal = |key: RandomizedNonceKey| {
            let mut bytes = serde_json::to_vec(saved).ok()?;
            let nonce = key.seal_in_place_append_tag(Aad::from(id), &mut bytes).ok()?;
            Some([&[FORMAT][..], nonce.as_ref(), &bytes].concat())
        };
        self.keys()?.next().and_then(seal).ok_or_else(|| lasting("its tokens cannot be encrypted"))
    }

    /// None if the row has no tokens.
    pub(super) fn open(&self, id: &str, sealed: &[u8]) -> Result<Option<Saved>, NoToken> {
        if sealed.is_empty() {
            return Ok(None);
        }
        let open = |key: RandomizedNonceKey| {
            let (nonce, bytes) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk::<NONCE_LEN>()?;
            serde_json::from_slice(
                key.open_in_place(Nonce::from(nonce), Aad::from(id), &mut bytes.to_vec()).ok()?,
            )
            .ok()
        };
        self.keys()?.find_map(open).map(Some).ok_or_else(|| {
            lasting(
                "its stored tokens were encrypted with another key; the operator can restore that `token_key`, \
                 or else sign in again or give a new `refresh_token`",
            )
        })
    }
}

fn lasting(reason: &str) -> NoToken {
    NoToken { reason: reason.to_owned(), may_pass: false }
}

fn store_failed(error: impl std::fmt::Display) -> NoToken {
    tracing::error!("cannot reach the stored OAuth tokens: {error}");
    NoToken { reason: "its database failed".into(), may_pass: true }
}
