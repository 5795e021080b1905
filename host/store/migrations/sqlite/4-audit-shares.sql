-- Why the call failed, cut short.
ALTER TABLE audit ADD COLUMN error TEXT;

-- What each caller's records take, since each has a limit of its own. The name is new, so that
-- an earlier host that still runs fails, and does not miscount.
DROP TABLE audit_usage;
CREATE TABLE audit_shares (caller TEXT PRIMARY KEY, size INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO audit_shares SELECT caller, sum(size) FROM audit GROUP BY caller;

CREATE INDEX audit_by_caller ON audit (caller);
