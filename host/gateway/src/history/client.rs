//! Whose history is read, and which parts of the journal are theirs.

use std::sync::Arc;

use futures::TryFutureExt;
use toolcell_policy::{Caller, GatewayLimits, User};
use toolcell_runtime::Runtime;
use toolcell_store::{Namespace, NamespaceKind, Owner, ScopedJournal};
use toolcell_wire::Format;

use super::record::{Deferred, ReplyRecord};
use super::seen::SeenReply;
use crate::digest::Key;
use crate::failure::{Failure, Result};
use crate::request::Request;
use crate::tools::offering::Offering;
use crate::user::user_in_body;
use crate::versions::{Parsed, Stored};

/// The client whose history is read: the API that it speaks, who it is, and where its replies are recorded.
pub(crate) struct ApiClient {
    pub(crate) format: Format,
    pub(crate) caller: Caller,
    pub(crate) user: Option<User>,
    pub(crate) journal: ScopedJournal,
    /// The caller's journal for requests that name no user, if the body names this request's user.
    ///
    /// Earlier releases kept all users' records there, under keys that hash the body's user fields. Only such keys
    /// may be looked up in it, or one user would reach another's.
    pub(crate) before_users: Option<ScopedJournal>,
}

impl ApiClient {
    pub(crate) fn of(request: &Request, runtime: &Runtime, limits: &GatewayLimits) -> Result<Self> {
        let in_body = user_in_body(&request.body);
        let user = match &request.user {
            Some(user) => Some(user.clone()),
            None => in_body.clone().map_err(Failure::invalid)?,
        };
        let journal_of = |user: Option<&User>| {
            let owner = Owner { caller: request.caller.name().into(), user: user.map(Into::into) };
            let (kind, quota, keep) =
                (NamespaceKind::Conversations, limits.journal_size, limits.journal_keep);
            ScopedJournal {
                store: runtime.store().clone(),
                namespace: Namespace { kind, owner, quota, keep },
            }
        };
        Ok(Self {
            format: request.body.format(),
            caller: request.narrowed_caller()?,
            journal: journal_of(user.as_ref()),
            before_users: (user.is_some() && in_body.is_ok_and(|it| it == user)).then(|| journal_of(None)),
            user,
        })
    }

    /// The record under each of `keys`, in the current version.
    pub(super) async fn read_records(&self, keys: Vec<Key>) -> Result<Vec<Option<Box<ReplyRecord>>>> {
        let found = self.journal.read_shared(&Vec::from_iter(keys.iter().map(String::as_str))).await?;
        let open = |(key, stored): (Key, Option<Arc<Parsed<ReplyRecord>>>)| {
            stored?.open(self.format).map(|record| Box::new(ReplyRecord { key: Some(key), ..record }))
        };
        Ok(keys.into_iter().zip(found).map(open).collect())
    }

    /// The record that an earlier release stored for each of `replies`.
    pub(super) async fn read_released(
        &self,
        replies: Vec<&SeenReply>,
    ) -> Result<Vec<Option<Box<ReplyRecord>>>> {
        let Some(journal) = self.before_users.as_ref().or(self.user.is_none().then_some(&self.journal))
        else {
            return Ok(Vec::new());
        };
        let keys: Vec<_> = replies.into_iter().map(SeenReply::released_keys).collect();
        let mut found = journal.read::<Stored<Box<ReplyRecord>>>(keys.concat()).await?.into_iter();
        let records = keys.iter().map(|keys| {
            let mut record = found.by_ref().take(keys.len()).fold(None, Option::or)?.open(self.format)?;
            record.deferred.iter_mut().for_each(|deferred| deferred.is_before_users = true);
            Some(record)
        });
        Ok(records.collect())
    }

    /// The stored values of `keys`, and the record that an earlier release stored for `reply`.
    /// It takes one read if both are in the same journal.
    pub(super) async fn read_with_released(
        &self,
        mut keys: Vec<Key>,
        reply: &SeenReply,
    ) -> Result<(Vec<Option<Vec<u8>>>, Option<Box<ReplyRecord>>)> {
        if self.user.is_some() {
            let values = self.journal.read_all_bytes(keys).err_into();
            let (values, mut released) = tokio::try_join!(values, self.read_released(vec![reply]))?;
            return Ok((values, released.pop().flatten()));
        }
        let count = keys.len();
        keys.extend(reply.released_keys());
        let mut values = self.journal.read_all_bytes(keys).await?;
        let released = values
            .drain(count..)
            .find_map(|value| ScopedJournal::parse::<Stored<_>>(&value?)?.open(self.format));
        Ok((values, released))
    }

    /// Where the state of waiting calls is. It stays where it was first stored, so that they run only once.
    pub(crate) fn journal_of(&self, deferred: &Deferred) -> &ScopedJournal {
        self.before_users.as_ref().filter(|_| deferred.is_before_users).unwrap_or(&self.journal)
    }

    /// The tools that `record`'s reply was offered, and whether this user's own journal has them.
    pub(crate) async fn read_offering(&self, record: &ReplyRecord) -> Result<Option<(Offering, bool)>> {
        let read = async |journal: &ScopedJournal| {
            let stored = journal.read_shared::<Parsed<Offering>>(&[&record.offering]).await;
            stored.map(|mut stored| stored.pop()??.open(self.format))
        };
        let (own, is_released) = (read(&self.journal).await?, record.marks.is_none());
        match self.before_users.as_ref().filter(|_| own.is_none() && is_released) {
            Some(journal) => Ok(read(journal).await?.map(|offering| (offering, false))),
            None => Ok(own.map(|offering| (offering, true))),
        }
    }
}
