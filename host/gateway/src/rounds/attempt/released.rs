//! Lets a named user's retry resume an attempt that an earlier release began, when all users shared one journal.

use toolcell_store::{Guard, NamespaceKind, ScopedJournal, WriteBatch};

use super::{AttemptList, Listed, answered_key, note_key, progress_key, round_key};
use crate::digest::Key;
use crate::failure::Result;
use crate::rounds::journal::require_room;

impl AttemptList<'_> {
    /// The list's key hashes the whole request, which names the user, so all that is copied is that user's.
    pub(super) async fn copy_from(&self, before_users: &ScopedJournal, max_rounds: usize) -> Result<()> {
        let listed = before_users.read_one::<Vec<Listed>>(&self.key).await?.unwrap_or_default();
        let notes = listed.iter().map(|attempt| note_key(&attempt.id)).chain([self.note_key()]);
        let claims = [before_users, &self.journal].map(|journal| journal.with_kind(NamespaceKind::Claims));
        copy(&claims[0], &claims[1], notes.collect(), (self.note_key(), None)).await?;
        if listed.is_empty() {
            return Ok(());
        }
        let parts = listed.iter().flat_map(|Listed { id, .. }| {
            (0..max_rounds).map(|round| round_key(id, round)).chain([progress_key(id), answered_key(id)])
        });
        let keys = [self.key.clone()].into_iter().chain(parts).collect();
        copy(before_users, &self.journal, keys, (self.key.clone(), None)).await
    }
}

/// `guard` keeps a later copy from replacing what has happened since the first.
async fn copy(from: &ScopedJournal, to: &ScopedJournal, keys: Vec<Key>, guard: Guard) -> Result<()> {
    let values = from.read_all_bytes(keys.clone()).await?;
    let entries: Vec<_> =
        keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect();
    if !entries.is_empty() {
        require_room(to.write(WriteBatch { entries, guard: Some(guard), ..WriteBatch::default() }).await?)?;
    }
    Ok(())
}
