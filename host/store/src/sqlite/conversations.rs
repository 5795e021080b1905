//! Conversations on SQLite. Triggers keep `conversation_usage` right.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Sqlite, transact};
use crate::conversations::{MAX_KNOWN_BYTES, check_digests, conversation_key, join_newest, split};
use crate::{Conversations, Owner, Raise, Result, StoredMarks, ago, bigint, now};

const USE_CURRENT: &str = "
    INSERT INTO current_conversations VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET
        id = iif(used_at > ?6, id, ?3), conversation = iif(used_at > ?6, conversation, ?4), used_at = max(used_at, ?5)
    RETURNING id";

/// A mark takes the given cause only if it has none.
const RAISE: &str = "
    UPDATE marks SET
        untrusted = coalesce(nullif(untrusted, ''), ?2, untrusted),
        untrusted_by = iif(untrusted <> '' OR ?2 IS NULL, untrusted_by, ?4),
        private = coalesce(nullif(private, ''), ?3, private),
        private_by = iif(private <> '' OR ?3 IS NULL, private_by, ?4),
        is_lasting = is_lasting OR ?5, written_at = ?6
    WHERE conversation = ?1";

/// Each of these changes a few rows from before the time that it is given, so that requests get the connection in between.
const EXPIRE_CURRENT: &str = "
    DELETE FROM current_conversations
    WHERE rowid IN (SELECT rowid FROM current_conversations WHERE used_at <= ? LIMIT 256)";
const EXPIRE_KNOWN: &str = "
    DELETE FROM known WHERE rowid IN (
        SELECT known.rowid FROM conversation_usage CROSS JOIN known USING (caller) WHERE written_at <= ?1
        AND NOT EXISTS (SELECT 1 FROM marks WHERE conversation = known.conversation AND written_at > ?1)
        AND conversation NOT IN (SELECT conversation FROM current_conversations) LIMIT 256
    )";
const EXPIRE_MARKS: &str = "
    DELETE FROM marks WHERE NOT is_lasting AND rowid IN (
        SELECT rowid FROM marks WHERE written_at <= ?
        AND conversation NOT IN (SELECT conversation FROM current_conversations) LIMIT 256
    )";
const EXPIRE_CAUSES: &str = "
    UPDATE marks SET untrusted = substr(untrusted, 1, 0), private = substr(private, 1, 0),
                     untrusted_by = NULL, private_by = NULL, written_at = NULL
    WHERE is_lasting AND rowid IN (
        SELECT rowid FROM marks WHERE written_at <= ?
        AND conversation NOT IN (SELECT conversation FROM current_conversations) LIMIT 256
    )";

#[async_trait]
impl Conversations for Sqlite {
    /// This never waits for the disk. The log is written in order, so durable marks make the id before them durable too.
    async fn current_conversation(&self, owner: &Owner, fresh: &str, idle: Duration) -> Result<String> {
        let (owner, fresh) = (owner.clone(), fresh.to_owned());
        let note_use = move |connection: &Connection| {
            let (user, key) =
                (owner.user_hash().unwrap_or_default(), conversation_key(&owner.caller, &fresh));
            let values = params![user, owner.caller, fresh, key, now(), ago(idle)];
            connection.prepare_cached(USE_CURRENT)?.query_row(values, |row| row.get(0))
        };
        self.run(move |connection| transact(connection, false, note_use)).await
    }

    async fn raise_marks(&self, raise: Raise) -> Result<bool> {
        self.run(move |connection| transact(connection, raise.is_durable, |it| raise_marks(it, &raise))).await
    }

    async fn marks(&self, caller: &str, conversation: &str) -> Result<StoredMarks> {
        let key = conversation_key(caller, conversation);
        self.run(move |connection| Ok(read_marks(connection, &key)?)).await
    }

    async fn learn(&self, owner: &Owner, conversation: &str, digests: Vec<String>) -> Result<()> {
        check_digests(&digests)?;
        if digests.is_empty() {
            return Ok(());
        }
        let (owner, key) = (owner.clone(), conversation_key(&owner.caller, conversation));
        self.run(move |connection| transact(connection, false, |it| learn(it, &owner, &key, &digests))).await
    }

    async fn known(&self, owner: &Owner, conversation: &str) -> Result<Vec<String>> {
        let names = [owner.user_hash().unwrap_or_default(), conversation_key(&owner.caller, conversation)];
        self.run(move |connection| {
            let list: Option<String> = connection
                .prepare_cached("SELECT digests FROM known WHERE user_hash = ? AND conversation = ?")?
                .query_row(names, |row| row.get(0))
                .optional()?;
            Ok(split(&list.unwrap_or_default()).map(String::from).collect())
        })
        .await
    }

    async fn expire_conversations(&self, keep: Duration, idle: Duration) -> Result<()> {
        let stages: [(&[&str], _); _] =
            [(&[EXPIRE_CURRENT], idle), (&[EXPIRE_KNOWN], keep), (&[EXPIRE_MARKS, EXPIRE_CAUSES], keep)];
        for (statements, age) in stages {
            let since = ago(age);
            let step = move |connection: &Connection| -> rusqlite::Result<usize> {
                statements.iter().map(|sql| connection.execute(sql, [since])).sum()
            };
            while self.run(move |connection| transact(connection, false, step)).await? > 0 {}
        }
        Ok(())
    }
}

pub(super) fn read_marks(connection: &Connection, key: &str) -> rusqlite::Result<StoredMarks> {
    let found = connection
        .prepare_cached("SELECT untrusted, private FROM marks WHERE conversation = ?")?
        .query_row([key], |row| Ok(StoredMarks { untrusted: row.get(0)?, private: row.get(1)? }));
    Ok(found.optional()?.unwrap_or_default())
}

fn raise_marks(connection: &Connection, raise: &Raise) -> rusqlite::Result<bool> {
    let Raise { owner, conversation, marks: StoredMarks { untrusted, private }, is_lasting, .. } = raise;
    let (key, user, now) = (conversation_key(&owner.caller, conversation), owner.user_hash(), now());
    let is_stored =
        connection.prepare_cached(RAISE)?.execute(params![key, untrusted, private, user, is_lasting, now])?
            > 0;
    if is_stored || raise.marks == StoredMarks::default() {
        return Ok(true);
    }
    let [untrusted_by, private_by] = [untrusted, private].map(|mark| mark.as_ref().and(user.as_ref()));
    let mut add = connection.prepare_cached(
        "INSERT INTO marks SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8
         WHERE coalesce((SELECT marked FROM conversation_usage WHERE caller = ?2), 0) < ?9",
    )?;
    let max = bigint(raise.max_conversations);
    Ok(add.execute(params![
        key,
        owner.caller,
        untrusted,
        untrusted_by,
        private,
        private_by,
        is_lasting,
        now,
        max
    ])? > 0)
}

fn learn(connection: &Connection, owner: &Owner, key: &str, digests: &[String]) -> rusqlite::Result<()> {
    let (user, now) = (owner.user_hash().unwrap_or_default(), now());
    let earlier: Option<String> = connection
        .prepare_cached("DELETE FROM known WHERE user_hash = ? AND conversation = ? RETURNING digests")?
        .query_row([&user, key], |row| row.get(0))
        .optional()?;
    let mut evict = connection.prepare_cached(
        "DELETE FROM known WHERE rowid = (SELECT rowid FROM known WHERE caller = ?1 ORDER BY written_at LIMIT 1)
         AND (SELECT known_size FROM conversation_usage WHERE caller = ?1) > ?2",
    )?;
    while evict.execute(params![owner.caller, MAX_KNOWN_BYTES])? > 0 {}
    let list = join_newest(split(&earlier.unwrap_or_default()).chain(digests.iter().map(String::as_str)));
    let mut add = connection.prepare_cached("INSERT INTO known VALUES (?, ?, ?, ?, ?)")?;
    add.execute(params![user, key, owner.caller, now, list])?;
    let mut renew = connection.prepare_cached("UPDATE marks SET written_at = ? WHERE conversation = ?")?;
    renew.execute(params![now, key]).map(drop)
}
