//! Users and conversations in a backup, and on the move from SQLite to PostgreSQL.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use toolcell_store::{Cursor, Filter, Imported, KvError, Location, Raise, Record, Sqlite, Store};

use super::audit::record;
use super::erasing::{DATA_KINDS, kinds_stored, store_one_kind};
use super::{HOUR, bucket, lookalikes, marks, raise, user};
use crate::postgres::Url;
use crate::sqlite::File;
use crate::support::{Database, delete, put};

fn location<'a>(file: &'a Path, url: Option<&'a Url>) -> Location<'a> {
    Location { state: file.parent().unwrap(), url: url.map(|url| &*url.0), ca_file: None }
}

async fn filled() -> File {
    let file = File::new();
    let store = file.connect_all().await;
    for (n, owner) in lookalikes().iter().enumerate() {
        for kind in 0..DATA_KINDS {
            store_one_kind(&store, owner, &n.to_string(), kind).await;
        }
    }
    file
}

async fn assert_filled(store: &Arc<dyn Store>, has_approvals: bool) {
    for (n, owner) in lookalikes().iter().enumerate() {
        let expected = [&[true; DATA_KINDS - 1][..], &[has_approvals]].concat();
        assert_eq!(kinds_stored(store, owner, &n.to_string()).await, expected, "{owner:?}");
    }
}

#[tokio::test]
async fn a_backup_has_every_users_data_and_all_marks() {
    let (file, copy) = (filled().await, File::new());
    location(&file.path(), None).back_up(&copy.path()).unwrap();
    assert_filled(&(Arc::new(Sqlite::open(&copy.path()).unwrap()) as _), true).await;
}

#[tokio::test]
async fn an_import_brings_every_users_data_all_marks_and_the_counts() {
    let (file, url, owners) = (filled().await, Url::new(), lookalikes().len());
    let (before, after, first) = (file.connect_all().await, url.connect_eraser().await, user("u"));
    before
        .raise_marks(Raise { is_lasting: true, ..raise(&first, "both", marks(Some("é\0"), None)) })
        .await
        .unwrap();
    after.raise_marks(raise(&first, "both", marks(None, Some("p")))).await.unwrap();
    let expected = Imported {
        keys: 2 * owners,
        journal_entries: 3 * owners,
        conversations: 2 * owners + 1,
        records: owners,
    };
    assert_eq!(location(&file.path(), Some(&url)).import().await.unwrap(), expected);
    assert_filled(&url.connect_all().await, false).await;
    assert_eq!(after.marks("c", "both").await.unwrap(), marks(Some("é\0"), Some("p")));
    for sum in
        ["users) FROM kv_users", "marked) FROM conversation_usage", "known_size) FROM conversation_usage"]
    {
        assert_eq!(url.sql(&format!("SELECT sum({sum}")), file.sql(&format!("SELECT sum({sum}")), "{sum}");
    }
    let one_more = url.connect().await.write(&bucket("p", &user("new"), 14), vec![put("k", "")]).await;
    assert!(matches!(one_more, Err(KvError::TooManyUsers)));
    assert_eq!(after.erase("c", "u").await.unwrap().conversations, 4);
    after.expire_conversations(Duration::ZERO, HOUR).await.unwrap();
    assert_eq!(after.marks("c", "both").await.unwrap(), marks(Some(""), Some("")));
}

#[tokio::test]
async fn an_import_keeps_each_records_parent() {
    let (file, url) = (File::new(), Url::new());
    let parent = record("parent", &user("u"), None);
    let child = Record { parent_id: Some("parent".into()), ..record("child", &user("u"), None) };
    file.connect_all().await.start([parent, child].into()).await.unwrap();
    location(&file.path(), Some(&url)).import().await.unwrap();
    let found = url.connect_all().await.records(&Filter::default(), Cursor::After(0), 9).await.unwrap();
    let found: Vec<_> = found.iter().map(|it| (&*it.call_id, it.parent_id.as_deref())).collect();
    assert_eq!(found, [("parent", None), ("child", Some("parent"))]);
}

#[tokio::test]
async fn storage_that_only_a_user_has_counts_as_the_plugins() {
    let (file, url, own) = (File::new(), Url::new(), bucket("p", &user("user-1"), 1));
    file.connect().await.write(&own, vec![put("k", "")]).await.unwrap();
    let path = file.path();
    let [sqlite, postgres] = [None, Some(&url)].map(|url| location(&path, url));
    assert!(postgres.open().await.err().unwrap().to_string().contains("toolcell import"));
    postgres.import().await.unwrap();
    for location in [sqlite, postgres] {
        assert!(
            location.holds_storage_of("p").await.unwrap() && !location.holds_storage_of("q").await.unwrap()
        );
    }

    // Once the last key is deleted, the import is neither asked for again nor allowed to bring the key back.
    url.connect().await.write(&own, vec![delete("k")]).await.unwrap();
    assert!(postgres.open().await.is_ok() && !postgres.holds_storage_of("p").await.unwrap());
    assert!(postgres.import().await.unwrap_err().to_string().contains("already stored"));
}
