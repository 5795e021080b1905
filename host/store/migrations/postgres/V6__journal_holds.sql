-- Takes the place of journal_write, which stays for replicas that have not been restarted yet.
--
-- An entry is held by giving it a `used_at` in the future, `_held_until`. Only those before `_evict_before` make room.
-- Gives 'done'; or writes nothing and gives 'changed' if the key `_guard` does not have the value `_expected`, or 'full'.
CREATE FUNCTION journal_apply(
    _caller text, _quota bigint, _now bigint, _since bigint, _evict_before bigint, _held_until bigint,
    _keys text[], _sizes bigint[], _values bytea[], _hold text[], _release text[],
    _guard text, _expected bytea, _is_durable boolean
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    used bigint;
    freed bigint;
BEGIN
    IF NOT _is_durable THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    INSERT INTO journal_usage VALUES (_caller, 0)
    ON CONFLICT (caller) DO UPDATE SET size = journal_usage.size RETURNING size INTO used;
    IF _guard IS NOT NULL AND _expected IS DISTINCT FROM (
        SELECT value FROM journal WHERE caller = _caller AND key = _guard AND used_at >= _since
    ) THEN
        RETURN 'changed';
    END IF;
    WITH replaced AS (DELETE FROM journal WHERE caller = _caller AND key = ANY (_keys) RETURNING size)
    SELECT used - coalesce(sum(size), 0) + (SELECT coalesce(sum(given), 0) FROM unnest(_sizes) given)
    INTO used FROM replaced;
    UPDATE journal SET used_at = CASE WHEN key = ANY (_hold) THEN _held_until ELSE _now END
    WHERE caller = _caller AND key = ANY (_hold || _release) AND used_at >= _since;
    WHILE used > _quota LOOP
        DELETE FROM journal WHERE caller = _caller AND key = (
            SELECT key FROM journal WHERE caller = _caller AND id > 0 AND used_at < _evict_before
            ORDER BY used_at, id LIMIT 1
        ) RETURNING size INTO freed;
        IF NOT FOUND THEN
            RAISE SQLSTATE 'TC001';
        END IF;
        used := used - freed;
    END LOOP;
    INSERT INTO journal (caller, key, used_at, size, value)
    SELECT _caller, key, CASE WHEN key = ANY (_hold) THEN _held_until ELSE _now END, size, value
    FROM unnest(_keys, _sizes, _values) given (key, size, value);
    UPDATE journal_usage SET size = used WHERE caller = _caller;
    RETURN 'done';
-- Catching it undoes all of the above.
EXCEPTION WHEN SQLSTATE 'TC001' THEN
    RETURN 'full';
END $$;
