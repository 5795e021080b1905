-- Writers take these locks in this order, so a replica that is still writing cannot deadlock with the change.
SELECT audit_exclude_writers();
LOCK TABLE audit_usage;

-- One row for each 4,096 ids of the audit. Each list has two bytes for each record: its place, or a hash of that column.
CREATE TABLE audit_index (
    block bigint PRIMARY KEY,
    first_time bigint NOT NULL,
    last_time bigint NOT NULL,
    places bytea NOT NULL,
    call_id bytea NOT NULL,
    caller bytea NOT NULL,
    user_name bytea NOT NULL,
    conversation bytea NOT NULL,
    plugin bytea NOT NULL,
    tool bytea NOT NULL,
    outcome bytea NOT NULL
);

-- The host builds a block's index again from the records that are left.
CREATE FUNCTION audit_unindex() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM audit_index WHERE block = ANY (ARRAY(SELECT DISTINCT id / 4096 FROM removed));
    RETURN NULL;
END $$;
CREATE TRIGGER audit_unindex AFTER DELETE ON audit REFERENCING OLD TABLE AS removed
FOR EACH STATEMENT EXECUTE FUNCTION audit_unindex();

-- A call that waits for the decision keeps moving this on.
ALTER TABLE approvals ADD COLUMN awaited_until bigint NOT NULL DEFAULT 0;
