-- In every migration, a change is one function. So it costs one round trip, and a replica that stalls holds no lock.

CREATE TABLE kv (
    -- Never reused, so that it can be a cursor.
    id bigint GENERATED ALWAYS AS IDENTITY,
    plugin text COLLATE "C",
    caller text COLLATE "C",
    bucket text COLLATE "C",
    key text COLLATE "C",
    -- What the entry counts for against the quota.
    size bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (plugin, caller, bucket, key)
);

-- The condition always holds. It keeps the planner from scanning this index to find one key.
CREATE INDEX kv_listing ON kv (plugin, caller, bucket, id) WHERE id > 0;

-- Every writer locks its row here first, which keeps the sum right and rules out deadlocks.
CREATE TABLE kv_usage (
    plugin text COLLATE "C",
    caller text COLLATE "C",
    size bigint NOT NULL,
    PRIMARY KEY (plugin, caller)
);

CREATE FUNCTION kv_lock(_plugin text, _caller text) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO kv_usage VALUES (_plugin, _caller, 0)
    ON CONFLICT (plugin, caller) DO UPDATE SET size = kv_usage.size RETURNING size
$$;

-- No key may come twice. Gives null, or else changes nothing and gives the bytes that it would need.
CREATE FUNCTION kv_write(
    _plugin text, _caller text, _bucket text, _quota bigint, _keys text[], _sizes bigint[], _values bytea[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    used bigint := kv_lock(_plugin, _caller);
    growth bigint;
    change record;
BEGIN
    SELECT coalesce(sum(given.size - coalesce((
        SELECT size FROM kv WHERE plugin = _plugin AND caller = _caller AND bucket = _bucket AND key = given.key
    ), 0)), 0) INTO growth FROM unnest(_keys, _sizes) given (key, size);
    IF growth > 0 AND used + growth > _quota THEN
        RETURN used + growth;
    END IF;
    FOR change IN SELECT * FROM unnest(_keys, _sizes, _values) given (key, size, value) LOOP
        IF change.value IS NULL THEN
            DELETE FROM kv WHERE plugin = _plugin AND caller = _caller AND bucket = _bucket AND key = change.key;
        ELSE
            INSERT INTO kv (plugin, caller, bucket, key, size, value)
            VALUES (_plugin, _caller, _bucket, change.key, change.size, change.value)
            ON CONFLICT (plugin, caller, bucket, key) DO UPDATE SET size = excluded.size, value = excluded.value;
        END IF;
    END LOOP;
    UPDATE kv_usage SET size = used + growth WHERE plugin = _plugin AND caller = _caller;
    RETURN NULL;
END $$;

-- Changes nothing unless `previous` and the sum are 64-bit counters. `needed` is as from kv_write.
CREATE FUNCTION kv_increment(
    _plugin text, _caller text, _bucket text, _quota bigint, _key text, _empty_size bigint, _delta text,
    OUT previous bytea, OUT needed bigint
) LANGUAGE plpgsql AS $$
DECLARE
    digits text;
    total numeric;
BEGIN
    PERFORM kv_lock(_plugin, _caller);
    SELECT value INTO previous FROM kv WHERE plugin = _plugin AND caller = _caller AND bucket = _bucket AND key = _key;
    digits := coalesce(encode(previous, 'escape'), '0');
    IF digits ~ '^[+]?0*[0-9]{1,20}$' THEN
        total := right(digits, 20)::numeric + _delta::numeric;
    END IF;
    IF total <= 18446744073709551615 THEN
        needed := kv_write(
            _plugin, _caller, _bucket, _quota,
            ARRAY[_key], ARRAY[_empty_size + length(total::text)], ARRAY[convert_to(total::text, 'UTF8')]
        );
    END IF;
END $$;
