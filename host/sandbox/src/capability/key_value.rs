//! `wasi:keyvalue` and `toolcell:host/storage`: storage that is separate for each plugin, caller and user.

use std::sync::Arc;

use toolcell_policy::{AccessKind, Marks, Refusal};
use toolcell_store::{Bucket, Change, KeyValue, KvError, max_read_bytes};
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};

use self::wasi::keyvalue::store::{Error, KeyResponse};
use self::wasi::keyvalue::{atomics, batch, store};
use super::host_interfaces::storage::{self, Entry, Failure, FailureKind};
use super::tape::{Blob, exact};
use super::{InstanceState, Use};

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "wasi:keyvalue/imports",
    imports: { default: async | trappable },
    with: { "wasi:keyvalue/store.bucket": OpenBucket },
    additional_derives: [serde::Serialize, serde::Deserialize],
});

/// The outer error traps; the guest sees the inner one.
type Trappable<T> = Result<Result<T, Error>>;

pub(super) fn link(linker: &mut Linker<InstanceState>) -> Result<()> {
    storage::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    Imports::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

/// No larger batch is taken by the store.
const MAX_NAMED_KEYS: usize = 1000;
const HELD: &str = "The host did not let this tool write to its storage. Tell the user.";

/// A bucket that a guest has opened.
#[derive(Clone)]
#[expect(unreachable_pub, reason = "the generated bindings export it")]
pub struct OpenBucket {
    stored: Bucket,
    name: Arc<str>,
    /// The marks that a read raises.
    marks: Marks,
}

impl OpenBucket {
    /// How a receipt names `key`.
    fn target(&self, key: &str) -> String {
        let key = &key[..key.floor_char_boundary(300)];
        if self.name.is_empty() { key.to_owned() } else { format!("{}/{key}", self.name) }
    }

    fn targets(&self, changes: &[Change]) -> Vec<String> {
        changes.iter().take(MAX_NAMED_KEYS).map(|(key, _)| self.target(key)).collect()
    }
}

impl InstanceState {
    fn bucket(&self, bucket: &Resource<OpenBucket>) -> Result<(Arc<dyn KeyValue>, OpenBucket)> {
        Ok((self.plugin.environment.storage(), self.table.get(bucket)?.clone()))
    }

    /// None if storage is not granted.
    fn open_bucket(&self, name: &str) -> Option<Result<OpenBucket, KvError>> {
        let grant = self.plugin.access.storage().map_err(|refusal| self.call.effects.refuse(refusal)).ok()?;
        self.plugin.observe(|| Use::Kv);
        let (mut owner, max_users) = (self.call.requester.owner(), self.call.requester.caller.max_users());
        owner.user.take_if(|_| grant.is_shared);
        let stored = Bucket::new(Arc::clone(&self.plugin.name), owner, name, grant.quota, max_users);
        Some(stored.map(|stored| OpenBucket { stored, name: name.into(), marks: grant.labels.marks() }))
    }

    fn note_reads<'a>(&self, bucket: &OpenBucket, keys: impl IntoIterator<Item = &'a String>) {
        for key in keys.into_iter().take(MAX_NAMED_KEYS) {
            self.call.note_read(AccessKind::Kv, &bucket.target(key), bucket.marks);
        }
    }

    /// Lets a recording see the values of `keys` before the guest reads or changes them.
    async fn record(&mut self, bucket: &OpenBucket, keys: Vec<&String>) {
        let Some(tape) = self.plugin.tape() else { return };
        let unseen = tape.take_unseen_keys(&bucket.name, &Vec::from_iter(keys.into_iter().cloned()));
        // One at a time, so that the host never holds more than the recording may.
        for key in unseen {
            let stored = self.plugin.environment.storage().get(&bucket.stored, vec![key.clone()]).await;
            if let Some(value) = stored.ok().and_then(|mut values| values.pop()?) {
                tape.note_stored(key, value);
            }
        }
    }

    /// Makes a write to `targets` if the flow rules let it. The receipt names them unless it has surely changed nothing.
    async fn change<T>(
        &mut self,
        targets: Vec<String>,
        write: impl Future<Output = Result<T, KvError>>,
        has_changed: fn(&T) -> bool,
    ) -> Option<Result<T, KvError>> {
        let (call, access) = (&self.call, &self.plugin.access);
        if let Some(first) = targets.first()
            && !call.clear_write(access, AccessKind::Kv, first).await
        {
            return None;
        }
        let take_back = call.effects.record_writes(AccessKind::Kv, &targets);
        let written = write.await;
        if !written.as_ref().map_or_else(|error| matches!(error, KvError::Store(_)), has_changed) {
            take_back();
        }
        Some(written)
    }

    /// Records the error, and words it for the guest.
    fn explain(&self, error: KvError) -> (FailureKind, String) {
        match &error {
            KvError::OverQuota { needed } => {
                self.call.effects.refuse(self.plugin.access.refuse_kv_growth(*needed));
                (FailureKind::Full, error.to_string())
            }
            KvError::TooManyUsers => {
                self.call.effects.refuse(Refusal::new(AccessKind::Kv, "key-value storage", &error));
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

    async fn read(
        &mut self,
        bucket: Resource<OpenBucket>,
        keys: Vec<String>,
    ) -> Trappable<Vec<Option<Vec<u8>>>> {
        let (storage, bucket) = self.bucket(&bucket)?;
        self.make_room_for(max_read_bytes(keys.len()) as u64).await?;
        self.note_reads(&bucket, &keys);
        self.record(&bucket, keys.iter().take(MAX_NAMED_KEYS).collect()).await;
        let values = storage.get(&bucket.stored, keys).await.map_err(|error| self.for_guest(error));
        let Some(tape) = self.plugin.tape() else { return Ok(values) };
        let blobs =
            values.map(|values| Vec::from_iter(values.into_iter().map(|value| value.map(Blob::from))));
        Ok(tape.exact("get", blobs).map(|blobs| blobs.into_iter().map(|blob| blob.map(Vec::from)).collect()))
    }

    async fn write(&mut self, bucket: Resource<OpenBucket>, changes: Vec<Change>) -> Trappable<()> {
        let (storage, bucket) = self.bucket(&bucket)?;
        if let Some(tape) = self.plugin.tape() {
            // What the guest reads there later is its own.
            tape.take_unseen_keys(&bucket.name, &Vec::from_iter(changes.iter().map(|(key, _)| key.clone())));
        }
        let written =
            self.change(bucket.targets(&changes), storage.write(&bucket.stored, changes), |()| true).await;
        let written = written
            .map_or(Err(Error::AccessDenied), |written| written.map_err(|error| self.for_guest(error)));
        Ok(exact(self.plugin.tape(), "set", written))
    }
}

impl store::Host for InstanceState {
    async fn open(&mut self, name: String) -> Trappable<Resource<OpenBucket>> {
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
        let pairs =
            |entries: Vec<Entry>| Vec::from_iter(entries.into_iter().map(|entry| (entry.key, entry.value)));
        let committed = match self.open_bucket(&bucket) {
            Some(Ok(bucket)) => {
                let (storage, expected, changes) =
                    (self.plugin.environment.storage(), pairs(expected), pairs(changes));
                self.note_reads(&bucket, expected.iter().map(|(key, _)| key));
                self.record(
                    &bucket,
                    expected.iter().chain(&changes).map(|(key, _)| key).take(MAX_NAMED_KEYS).collect(),
                )
                .await;
                let (targets, write) =
                    (bucket.targets(&changes), storage.write_if(&bucket.stored, expected, changes));
                match self.change(targets, write, |is_made| *is_made).await {
                    Some(committed) => committed,
                    None => return Ok(Err(Failure { kind: FailureKind::Denied, message: HELD.to_owned() })),
                }
            }
            Some(Err(error)) => Err(error),
            None => {
                let message = "This tool has no storage. Do without it, or ask the operator to grant it.";
                return Ok(Err(Failure { kind: FailureKind::Denied, message: message.to_owned() }));
            }
        };
        let committed = committed.map_err(|error| {
            let (kind, reason) = self.explain(error);
            Failure { kind, message: format!("Storage failed: {reason}") }
        });
        Ok(exact(self.plugin.tape(), "commit", committed))
    }
}

impl store::HostBucket for InstanceState {
    async fn get(&mut self, bucket: Resource<OpenBucket>, key: String) -> Trappable<Option<Vec<u8>>> {
        Ok(self.read(bucket, vec![key]).await?.map(|mut values| values.pop().flatten()))
    }

    async fn set(&mut self, bucket: Resource<OpenBucket>, key: String, value: Vec<u8>) -> Trappable<()> {
        self.write(bucket, vec![(key, Some(value))]).await
    }

    async fn delete(&mut self, bucket: Resource<OpenBucket>, key: String) -> Trappable<()> {
        self.write(bucket, vec![(key, None)]).await
    }

    async fn exists(&mut self, bucket: Resource<OpenBucket>, key: String) -> Trappable<bool> {
        Ok(self.read(bucket, vec![key]).await?.map(|values| values.iter().any(Option::is_some)))
    }

    async fn list_keys(
        &mut self,
        bucket: Resource<OpenBucket>,
        cursor: Option<u64>,
    ) -> Trappable<KeyResponse> {
        let (storage, bucket) = self.bucket(&bucket)?;
        self.note_reads(&bucket, [&"*".to_owned()]);
        let page = storage.list(&bucket.stored, cursor).await.map_err(|error| self.for_guest(error));
        if let (Some(tape), Ok(page)) = (self.plugin.tape(), &page) {
            page.keys.iter().for_each(|key| tape.note_listed(&bucket.name, key));
        }
        Ok(exact(
            self.plugin.tape(),
            "list",
            page.map(|page| KeyResponse { keys: page.keys, cursor: page.cursor }),
        ))
    }

    async fn drop(&mut self, bucket: Resource<OpenBucket>) -> Result<()> {
        self.table.delete(bucket)?;
        Ok(())
    }
}

impl atomics::Host for InstanceState {
    async fn increment(&mut self, bucket: Resource<OpenBucket>, key: String, delta: u64) -> Trappable<u64> {
        let (storage, bucket) = self.bucket(&bucket)?;
        self.note_reads(&bucket, [&key]);
        self.record(&bucket, vec![&key]).await;
        let total = self
            .change(vec![bucket.target(&key)], storage.increment(&bucket.stored, key, delta), |_| true)
            .await;
        let total =
            total.map_or(Err(Error::AccessDenied), |total| total.map_err(|error| self.for_guest(error)));
        Ok(exact(self.plugin.tape(), "increment", total))
    }
}

impl batch::Host for InstanceState {
    async fn get_many(
        &mut self,
        bucket: Resource<OpenBucket>,
        keys: Vec<String>,
    ) -> Trappable<Vec<Option<(String, Vec<u8>)>>> {
        let values = self.read(bucket, keys.clone()).await?;
        Ok(values
            .map(|values| keys.into_iter().zip(values).map(|(key, value)| Some((key, value?))).collect()))
    }

    async fn set_many(
        &mut self,
        bucket: Resource<OpenBucket>,
        entries: Vec<(String, Vec<u8>)>,
    ) -> Trappable<()> {
        self.write(bucket, entries.into_iter().map(|(key, value)| (key, Some(value))).collect()).await
    }

    async fn delete_many(&mut self, bucket: Resource<OpenBucket>, keys: Vec<String>) -> Trappable<()> {
        self.write(bucket, keys.into_iter().map(|key| (key, None)).collect()).await
    }
}
