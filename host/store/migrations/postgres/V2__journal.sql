CREATE TABLE journal (
    -- Orders the entries of one millisecond.
    id bigint GENERATED ALWAYS AS IDENTITY,
    caller text COLLATE "C",
    key text COLLATE "C",
    -- Milliseconds since 1970.
    used_at bigint NOT NULL,
    -- What the entry counts for against the quota.
    size bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (caller, key)
);

-- Compressing would take longer than writing, and a round waits for it.
ALTER TABLE journal ALTER value SET STORAGE EXTERNAL;

-- The condition always holds. It keeps the planner from scanning this index to find one key.
CREATE INDEX journal_by_age ON journal (caller, used_at, id) WHERE id > 0;

-- Every writer locks its row here first, which keeps the sum right and rules out deadlocks.
CREATE TABLE journal_usage (
    caller text COLLATE "C" PRIMARY KEY,
    size bigint NOT NULL
);

-- Writes nothing, and gives false, if the key `_guard` has a value other than `_expected`.
CREATE FUNCTION journal_write(
    _caller text, _quota bigint, _now bigint, _since bigint, _keys text[], _sizes bigint[], _values bytea[],
    _guard text, _expected bytea, _is_durable boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    used bigint;
    freed bigint;
    entry record;
BEGIN
    IF NOT _is_durable THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    INSERT INTO journal_usage VALUES (_caller, 0)
    ON CONFLICT (caller) DO UPDATE SET size = journal_usage.size RETURNING size INTO used;
    IF EXISTS (
        SELECT FROM journal
        WHERE caller = _caller AND key = _guard AND used_at >= _since AND value IS DISTINCT FROM _expected
    ) THEN
        RETURN false;
    END IF;
    FOR entry IN SELECT * FROM unnest(_keys, _sizes, _values) given (key, size, value) WHERE size <= _quota LOOP
        DELETE FROM journal WHERE caller = _caller AND key = entry.key RETURNING size INTO freed;
        used := used - coalesce(freed, 0) + entry.size;
        WHILE used > _quota LOOP
            DELETE FROM journal WHERE caller = _caller AND key = (
                SELECT key FROM journal WHERE caller = _caller AND id > 0 ORDER BY used_at, id LIMIT 1
            ) RETURNING size INTO freed;
            -- With nothing left to remove, the new entry is all that there is.
            used := coalesce(used - freed, entry.size);
        END LOOP;
        INSERT INTO journal (caller, key, used_at, size, value)
        VALUES (_caller, entry.key, _now, entry.size, entry.value);
    END LOOP;
    UPDATE journal_usage SET size = used WHERE caller = _caller;
    RETURN true;
END $$;

-- Removes some of one caller's old entries, and gives whether there were any.
CREATE FUNCTION journal_expire(_since bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _caller text;
BEGIN
    SELECT caller INTO _caller FROM journal_usage shelf
    WHERE (SELECT min(used_at) FROM journal WHERE caller = shelf.caller AND id > 0) < _since LIMIT 1 FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    WITH removed AS (
        DELETE FROM journal WHERE caller = _caller AND key = ANY (ARRAY(
            SELECT key FROM journal WHERE caller = _caller AND id > 0 AND used_at < _since LIMIT 256
        )) RETURNING size
    )
    UPDATE journal_usage SET size = size - (SELECT coalesce(sum(size), 0) FROM removed) WHERE caller = _caller;
    RETURN true;
END $$;
