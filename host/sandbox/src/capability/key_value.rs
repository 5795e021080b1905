//! `wasi:keyvalue`: storage that is separate for each plugin and caller.

use std::sync::Arc;

use toolcell_policy::trial::Use;
use toolcell_store::{Bucket, Change, KeyValue, KvError};
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};

use self::wasi::keyvalue::store::{Error, KeyResponse};
use self::wasi::keyvalue::{atomics, batch, store};
use crate::state::State;

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "wasi:keyvalue/imports",
    imports: { default: async | trappable },
    with: { "wasi:keyvalue/store.bucket": toolcell_store::Bucket },
});

/// The outer error traps; the guest sees the inner one.
type Answer<T> = Result<std::result::Result<T, Error>>;

pub(super) fn link(linker: &mut Linker<State>) -> Result<()> {
    Imports::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl State {
    fn bucket(&self, bucket: &Resource<Bucket>) -> Result<(Arc<dyn KeyValue>, Bucket)> {
        let staged = self.scope.stage.as_ref().map(|stage| &stage.storage);
        let storage = staged.or(self.scope.host.storage.as_ref()).cloned();
        let storage = storage.ok_or_else(|| wasmtime::format_err!("no database is open"))?;
        Ok((storage, self.table.get(bucket)?.clone()))
    }

    fn for_guest(&self, error: KvError) -> Error {
        match &error {
            KvError::OverQuota { needed } => self.trail.refuse(self.scope.access.refuse_kv_growth(*needed)),
            KvError::Invalid(_) => {}
            KvError::Store(error) => {
                tracing::error!(plugin = &*self.scope.name, "{error}");
                return Error::Other("the host's storage is unavailable; try again later".into());
            }
        }
        Error::Other(error.to_string())
    }

    async fn read(&mut self, bucket: Resource<Bucket>, keys: Vec<String>) -> Answer<Vec<Option<Vec<u8>>>> {
        let (storage, bucket) = self.bucket(&bucket)?;
        Ok(storage.get(&bucket, keys).await.map_err(|error| self.for_guest(error)))
    }

    async fn write(&mut self, bucket: Resource<Bucket>, changes: Vec<Change>) -> Answer<()> {
        let (storage, bucket) = self.bucket(&bucket)?;
        Ok(storage.write(&bucket, changes).await.map_err(|error| self.for_guest(error)))
    }
}

impl store::Host for State {
    async fn open(&mut self, name: String) -> Answer<Resource<Bucket>> {
        let quota = match self.scope.access.kv_quota() {
            Ok(quota) => quota,
            Err(refusal) => {
                self.trail.refuse(refusal);
                return Ok(Err(Error::AccessDenied));
            }
        };
        self.scope.note(|| Use::Kv);
        match Bucket::new(Arc::clone(&self.scope.name), self.caller.as_str().into(), &name, quota) {
            Ok(bucket) => Ok(Ok(self.table.push(bucket)?)),
            Err(error) => Ok(Err(self.for_guest(error))),
        }
    }
}

impl store::HostBucket for State {
    async fn get(&mut self, bucket: Resource<Bucket>, key: String) -> Answer<Option<Vec<u8>>> {
        Ok(self.read(bucket, vec![key]).await?.map(|mut values| values.pop().flatten()))
    }

    async fn set(&mut self, bucket: Resource<Bucket>, key: String, value: Vec<u8>) -> Answer<()> {
        self.write(bucket, vec![(key, Some(value))]).await
    }

    async fn delete(&mut self, bucket: Resource<Bucket>, key: String) -> Answer<()> {
        self.write(bucket, vec![(key, None)]).await
    }

    async fn exists(&mut self, bucket: Resource<Bucket>, key: String) -> Answer<bool> {
        Ok(self.read(bucket, vec![key]).await?.map(|values| values.iter().any(Option::is_some)))
    }

    async fn list_keys(&mut self, bucket: Resource<Bucket>, cursor: Option<u64>) -> Answer<KeyResponse> {
        let (storage, bucket) = self.bucket(&bucket)?;
        let page = storage.list(&bucket, cursor).await.map_err(|error| self.for_guest(error));
        Ok(page.map(|page| KeyResponse { keys: page.keys, cursor: page.cursor }))
    }

    async fn drop(&mut self, bucket: Resource<Bucket>) -> Result<()> {
        self.table.delete(bucket)?;
        Ok(())
    }
}

impl atomics::Host for State {
    async fn increment(&mut self, bucket: Resource<Bucket>, key: String, delta: u64) -> Answer<u64> {
        let (storage, bucket) = self.bucket(&bucket)?;
        Ok(storage.increment(&bucket, key, delta).await.map_err(|error| self.for_guest(error)))
    }
}

impl batch::Host for State {
    async fn get_many(
        &mut self,
        bucket: Resource<Bucket>,
        keys: Vec<String>,
    ) -> Answer<Vec<Option<(String, Vec<u8>)>>> {
        let values = self.read(bucket, keys.clone()).await?;
        Ok(values
            .map(|values| keys.into_iter().zip(values).map(|(key, value)| Some((key, value?))).collect()))
    }

    async fn set_many(&mut self, bucket: Resource<Bucket>, entries: Vec<(String, Vec<u8>)>) -> Answer<()> {
        self.write(bucket, entries.into_iter().map(|(key, value)| (key, Some(value))).collect()).await
    }

    async fn delete_many(&mut self, bucket: Resource<Bucket>, keys: Vec<String>) -> Answer<()> {
        self.write(bucket, keys.into_iter().map(|key| (key, None)).collect()).await
    }
}
