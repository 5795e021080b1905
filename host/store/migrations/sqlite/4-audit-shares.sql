-- Why the call failed, cut short.
ALTER TABLE audit ADD COLUMN error TEXT;

-- What each caller's records take, since each has a limit of its own. The name is new, so that
-- an earlier host that still runs fails, and does not miscount.
DROP TABLE audit_usage;
CREATE TABLE audit_shares (
    caller TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    -- The caller has no record up to this id. Pruning goes on from here, and so needs no index that would slow every call.
    pruned_to INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO audit_shares SELECT caller, sum(size), min(id) - 1 FROM audit GROUP BY caller;
