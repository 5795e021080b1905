//! `wasi:keyvalue` and `toolcell:host/storage`: storage that is separate for each plugin and caller.

use std::sync::Arc;

use toolcell_store::{Bucket, Change, KeyValue, KvError};
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};

use self::wasi::keyvalue::store::{Error, KeyResponse};
use self::wasi::keyvalue::{atomics, batch, store};
use super::host_interfaces::storage::{self, Entry, Failure, FailureKind};
use super::{InstanceState, Use};

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "wasi:keyvalue/imports",
    imports: { default: async | trappable },
    with: { "wasi:keyvalue/store.bucket": toolcell_store::Bucket },
});

/// The outer error traps; the guest sees the inner one.
type Trappable<T> = Result<Result<T, Error>>;

pub(super) fn link(linker: &mut Linker<InstanceState>) -> Result<()> {
    storage::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    Imports::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl InstanceState {
    fn bucket(&self, bucket: &Resource<Bucket>) -> Result<(Arc<dyn KeyValue>, Bucket)> {
        Ok((self.plugin.environment.storage(), self.table.get(bucket)?.clone()))
    }

    /// None if storage is not granted.
    fn open_bucket(&self, name: &str) -> Option<Result<Bucket, KvError>> {
        let quota =
            self.plugin.access.kv_quota().map_err(|refusal| self.call.effects.refuse(refusal)).ok()?;
        self.plugin.observe(|| Use::Kv);
        Some(Bucket::new(Arc::clone(&self.plugin.name), self.call.caller.name().into(), name, quota))
    }

    /// Records the error, and words it for the guest.
    fn explain(&self, error: KvError) -> (FailureKind, String) {
        match &error {
            KvError::OverQuota { needed } => {
                self.call.effects.refuse(self.plugin.access.refuse_kv_growth(*needed));
                (FailureKind::Full, error.to_string())
            }
            KvError::Invalid(_) => (FailureKind::Invalid, error.to_string()),
            KvError::Store(error) => {
                tracing::error!(plugin = &*self.plugin.name, "{error}");
                let advice = "the host's storage is unavailable, and a write may or may not have been made; \
                              check later, before you try again";
                (FailureKind::Unavailable, advice.to_owned())
            }
        }
    }

    fn for_guest(&self, error: KvError) -> Error {
        Error::Other(self.explain(error).1)
    }

    async fn read(&mut self, bucket: Resource<Bucket>, keys: Vec<String>) -> Trappable<Vec<Option<Vec<u8>>>> {
        let (storage, bucket) = self.bucket(&bucket)?;
        Ok(storage.get(&bucket, keys).await.map_err(|error| self.for_guest(error)))
    }

    async fn write(&mut self, bucket: Resource<Bucket>, changes: Vec<Change>) -> Trappable<()> {
        let (storage, bucket) = self.bucket(&bucket)?;
        Ok(storage.write(&bucket, changes).await.map_err(|error| self.for_guest(error)))
    }
}

impl store::Host for InstanceState {
    async fn open(&mut self, name: String) -> Trappable<Resource<Bucket>> {
        match self.open_bucket(&name) {
            Some(Ok(bucket)) => Ok(Ok(self.table.push(bucket)?)),
            Some(Err(error)) => Ok(Err(self.for_guest(error))),
            None => Ok(Err(Error::AccessDenied)),
        }
    }
}

impl storage::Host for InstanceState {
    async fn commit(
        &mut self,
        bucket: String,
        expected: Vec<Entry>,
        changes: Vec<Entry>,
    ) -> Result<Result<bool, Failure>> {
        let pairs = |entries: Vec<Entry>| entries.into_iter().map(|entry| (entry.key, entry.value)).collect();
        let committed = match self.open_bucket(&bucket) {
            Some(Ok(bucket)) => {
                self.plugin.environment.storage().write_if(&bucket, pairs(expected), pairs(changes)).await
            }
            Some(Err(error)) => Err(error),
            None => {
                let message = "This tool has no storage. Do without it, or ask the operator to grant it.";
                return Ok(Err(Failure { kind: FailureKind::Denied, message: message.to_owned() }));
            }
        };
        Ok(committed.map_err(|error| {
            let (kind, reason) = self.explain(error);
            Failure { kind, message: format!("Storage failed: {reason}") }
        }))
    }
}

impl store::HostBucket for InstanceState {
    async fn get(&mut self, bucket: Resource<Bucket>, key: String) -> Trappable<Option<Vec<u8>>> {
        Ok(self.read(bucket, vec![key]).await?.map(|mut values| values.pop().flatten()))
    }

    async fn set(&mut self, bucket: Resource<Bucket>, key: String, value: Vec<u8>) -> Trappable<()> {
        self.write(bucket, vec![(key, Some(value))]).await
    }

    async fn delete(&mut self, bucket: Resource<Bucket>, key: String) -> Trappable<()> {
        self.write(bucket, vec![(key, None)]).await
    }

    async fn exists(&mut self, bucket: Resource<Bucket>, key: String) -> Trappable<bool> {
        Ok(self.read(bucket, vec![key]).await?.map(|values| values.iter().any(Option::is_some)))
    }

    async fn list_keys(&mut self, bucket: Resource<Bucket>, cursor: Option<u64>) -> Trappable<KeyResponse> {
        let (storage, bucket) = self.bucket(&bucket)?;
        let page = storage.list(&bucket, cursor).await.map_err(|error| self.for_guest(error));
        Ok(page.map(|page| KeyResponse { keys: page.keys, cursor: page.cursor }))
    }

    async fn drop(&mut self, bucket: Resource<Bucket>) -> Result<()> {
        self.table.delete(bucket)?;
        Ok(())
    }
}

impl atomics::Host for InstanceState {
    async fn increment(&mut self, bucket: Resource<Bucket>, key: String, delta: u64) -> Trappable<u64> {
        let (storage, bucket) = self.bucket(&bucket)?;
        Ok(storage.increment(&bucket, key, delta).await.map_err(|error| self.for_guest(error)))
    }
}

impl batch::Host for InstanceState {
    async fn get_many(
        &mut self,
        bucket: Resource<Bucket>,
        keys: Vec<String>,
    ) -> Trappable<Vec<Option<(String, Vec<u8>)>>> {
        let values = self.read(bucket, keys.clone()).await?;
        Ok(values
            .map(|values| keys.into_iter().zip(values).map(|(key, value)| Some((key, value?))).collect()))
    }

    async fn set_many(&mut self, bucket: Resource<Bucket>, entries: Vec<(String, Vec<u8>)>) -> Trappable<()> {
        self.write(bucket, entries.into_iter().map(|(key, value)| (key, Some(value))).collect()).await
    }

    async fn delete_many(&mut self, bucket: Resource<Bucket>, keys: Vec<String>) -> Trappable<()> {
        self.write(bucket, keys.into_iter().map(|key| (key, None)).collect()).await
    }
}
