-- One row for each 4,096 ids of the audit. Each list has two bytes for each record: its place, or a hash of that column.
CREATE TABLE audit_index (
    block INTEGER PRIMARY KEY,
    first_time INTEGER NOT NULL,
    last_time INTEGER NOT NULL,
    places BLOB NOT NULL,
    call_id BLOB NOT NULL,
    caller BLOB NOT NULL,
    user_name BLOB NOT NULL,
    conversation BLOB NOT NULL,
    plugin BLOB NOT NULL,
    tool BLOB NOT NULL,
    outcome BLOB NOT NULL
) STRICT;

-- A call that waits for the decision keeps moving this on.
ALTER TABLE approvals ADD COLUMN awaited_until INTEGER NOT NULL DEFAULT 0;
