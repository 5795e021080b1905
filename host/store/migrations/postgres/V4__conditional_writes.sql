-- Changes nothing unless each of `_seen_keys` has its value, where null is none. `needed` is as from kv_write.
CREATE FUNCTION kv_write_if(
    _plugin text, _caller text, _bucket text, _quota bigint, _keys text[], _sizes bigint[], _values bytea[],
    _seen_keys text[], _seen_values bytea[], OUT is_as_expected boolean, OUT needed bigint
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM kv_lock(_plugin, _caller);
    is_as_expected := NOT EXISTS (
        SELECT FROM unnest(_seen_keys, _seen_values) seen (key, value) WHERE seen.value IS DISTINCT FROM (
            SELECT value FROM kv WHERE plugin = _plugin AND caller = _caller AND bucket = _bucket AND key = seen.key
        )
    );
    IF is_as_expected THEN
        needed := kv_write(_plugin, _caller, _bucket, _quota, _keys, _sizes, _values);
    END IF;
END $$;
