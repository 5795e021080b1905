-- A database as schema version 1 left it. Never edit this: later migrations are tested against it.

CREATE TABLE kv (
    -- Never reused, so that it can be a cursor.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    plugin TEXT NOT NULL,
    caller TEXT NOT NULL,
    bucket TEXT NOT NULL,
    key TEXT NOT NULL,
    -- What the entry counts for against the quota.
    size INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (plugin, caller, bucket, key)
) STRICT;

CREATE INDEX kv_listing ON kv (plugin, caller, bucket, id);

-- Kept beside the entries, so that a write need not sum them.
CREATE TABLE kv_usage (
    plugin TEXT NOT NULL,
    caller TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (plugin, caller)
) STRICT, WITHOUT ROWID;

INSERT INTO kv VALUES
    (3, 'p', 'c', 'b', 'text', 138, CAST('hello' AS BLOB)),
    (5, 'p', 'c', 'b', 'count', 136, CAST('41' AS BLOB)),
    (8, 'p', '', 'b', 'text', 135, x'00ff');
INSERT INTO kv_usage VALUES ('p', 'c', 274), ('p', '', 135);

PRAGMA user_version = 1;
