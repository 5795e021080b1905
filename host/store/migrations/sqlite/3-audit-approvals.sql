CREATE TABLE audit (
    -- Never reused, so that it can be a cursor.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Milliseconds since 1970.
    time INTEGER NOT NULL,
    -- What the record counts for against the limit.
    size INTEGER NOT NULL,
    call_id TEXT NOT NULL,
    caller TEXT NOT NULL,
    plugin TEXT NOT NULL,
    digest TEXT NOT NULL,
    tool TEXT NOT NULL,
    outcome TEXT NOT NULL,
    input_digest TEXT NOT NULL,
    approval TEXT,
    receipt TEXT,
    input TEXT
) STRICT;

-- One row, so that pruning need not sum the records.
CREATE TABLE audit_usage (size INTEGER NOT NULL) STRICT;
INSERT INTO audit_usage VALUES (0);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    digest TEXT NOT NULL,
    asked_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    -- Null until a person has decided.
    is_approved INTEGER,
    note TEXT NOT NULL DEFAULT '',
    parameters TEXT,
    input TEXT NOT NULL
) STRICT;
