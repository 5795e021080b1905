CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    caller TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (caller, key)
) STRICT;

-- Apart from the values, since changing a row writes all of it again.
CREATE TABLE journal_use (
    id INTEGER PRIMARY KEY,
    caller TEXT NOT NULL,
    -- Milliseconds since 1970.
    used_at INTEGER NOT NULL,
    -- What the entry counts for against the quota.
    size INTEGER NOT NULL
) STRICT;

CREATE INDEX journal_by_age ON journal_use (caller, used_at);

CREATE TABLE journal_usage (
    caller TEXT PRIMARY KEY,
    size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER journal_added AFTER INSERT ON journal_use BEGIN
    INSERT INTO journal_usage VALUES (new.caller, new.size) ON CONFLICT DO UPDATE SET size = size + new.size;
END;

CREATE TRIGGER journal_removed AFTER DELETE ON journal_use BEGIN
    DELETE FROM journal WHERE id = old.id;
    UPDATE journal_usage SET size = size - old.size WHERE caller = old.caller;
END;
