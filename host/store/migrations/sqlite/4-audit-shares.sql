-- Why the call failed, cut short.
ALTER TABLE audit ADD COLUMN error TEXT;

-- What each caller's records take, so that room is made at the cost of the caller that holds the most.
DROP TABLE audit_usage;
CREATE TABLE audit_usage (caller TEXT PRIMARY KEY, size INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO audit_usage SELECT caller, sum(size) FROM audit GROUP BY caller;

CREATE INDEX audit_by_caller ON audit (caller);
