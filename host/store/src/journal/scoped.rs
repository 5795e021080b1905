//! Reads and writes one namespace, whose values are mostly JSON.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::{Guard, Journal, Namespace, NamespaceKind, Result, WriteBatch, Written};

/// One namespace of a journal. A value that does not parse as the type asked for reads as absent.
#[derive(Clone)]
pub struct ScopedJournal {
    /// The database.
    pub store: Arc<dyn Journal>,
    /// The part of it that this reads and writes.
    pub namespace: Namespace,
}

impl ScopedJournal {
    /// The same owner's namespace of another kind, with the same limits.
    pub fn with_kind(&self, kind: NamespaceKind) -> Self {
        Self { store: Arc::clone(&self.store), namespace: Namespace { kind, ..self.namespace.clone() } }
    }

    /// The value of each key, in order.
    pub async fn read<T: DeserializeOwned>(&self, keys: Vec<String>) -> Result<Vec<Option<T>>> {
        Ok(self.read_all_bytes(keys).await?.into_iter().map(|bytes| Self::parse(&bytes?)).collect())
    }

    /// Like [`ScopedJournal::read`], and faster for values that were read before and have not changed.
    pub async fn read_shared<T>(&self, keys: &[&str]) -> Result<Vec<Option<Arc<T>>>>
    where
        T: DeserializeOwned + Send + Sync + 'static,
    {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let values =
            self.store.read_shared(&self.namespace, keys, |bytes| Some(Arc::new(Self::parse::<T>(bytes)?)));
        Ok(values.await?.into_iter().map(|value| value?.downcast().ok()).collect())
    }

    /// The value of each key, in order, as it is stored.
    pub async fn read_all_bytes(&self, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        if keys.is_empty() { Ok(Vec::new()) } else { self.store.read(&self.namespace, keys).await }
    }

    /// A stored value, if it is a `T`.
    pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
        // Checking all the text at once is faster than the parser's check of each string.
        serde_json::from_str(std::str::from_utf8(bytes).ok()?).ok()
    }

    /// The value of one key.
    pub async fn read_one<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.read(vec![key.to_owned()]).await?.pop().flatten())
    }

    /// The value of one key, as it is stored.
    pub async fn read_bytes(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.store.read(&self.namespace, vec![key.to_owned()]).await?.pop().flatten())
    }

    /// The value of one key, and the guard that stops a write if the value has changed since.
    pub async fn read_guarded<T: DeserializeOwned>(&self, key: &str) -> Result<(Option<T>, Guard)> {
        let bytes = self.read_bytes(key).await?;
        Ok((bytes.as_deref().and_then(Self::parse), (key.to_owned(), bytes)))
    }

    /// Applies all of `batch`, or none of it.
    pub async fn write(&self, batch: impl Into<Arc<WriteBatch>>) -> Result<Written> {
        self.store.write(&self.namespace, batch.into()).await
    }
}
