-- A user's storage has `CALLER/HASH` in the `caller` of kv and kv_usage. This counts those that hold anything.
-- A writer locks its row here after its row of kv_usage, and only when a user's storage begins or ends.
CREATE TABLE kv_users (
    plugin text COLLATE "C",
    caller text COLLATE "C",
    users bigint NOT NULL,
    PRIMARY KEY (plugin, caller)
);

-- Counts an owner whose storage has been empty. Gives false, and does not count, for one user too many.
CREATE FUNCTION kv_admit(_plugin text, _owner text, _max_users bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF strpos(_owner, '/') = 0 THEN
        RETURN true;
    END IF;
    INSERT INTO kv_users SELECT _plugin, split_part(_owner, '/', 1), 1 WHERE _max_users > 0
    ON CONFLICT (plugin, caller) DO UPDATE SET users = kv_users.users + 1 WHERE kv_users.users < _max_users;
    RETURN FOUND;
END $$;

-- Stores the size of storage that kv_lock has locked.
-- A user with nothing stored has no row, since nothing else would limit the number of those rows.
CREATE FUNCTION kv_resize(_plugin text, _owner text, _before bigint, _after bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _after = 0 AND strpos(_owner, '/') > 0 THEN
        DELETE FROM kv_usage WHERE plugin = _plugin AND caller = _owner;
        UPDATE kv_users SET users = users - 1
        WHERE plugin = _plugin AND caller = split_part(_owner, '/', 1) AND _before > 0;
    ELSIF _after <> _before THEN
        UPDATE kv_usage SET size = _after WHERE plugin = _plugin AND caller = _owner;
    END IF;
END $$;

-- No key may come twice. Changes nothing if it gives the bytes that it would need, or that there are too many users.
DROP FUNCTION kv_write;
CREATE FUNCTION kv_write(
    _plugin text, _owner text, _bucket text, _quota bigint, _max_users bigint,
    _keys text[], _sizes bigint[], _values bytea[], OUT needed bigint, OUT has_too_many_users boolean
) LANGUAGE plpgsql AS $$
DECLARE
    used bigint := kv_lock(_plugin, _owner);
    growth bigint;
    change record;
BEGIN
    SELECT coalesce(sum(given.size - coalesce((
        SELECT size FROM kv WHERE plugin = _plugin AND caller = _owner AND bucket = _bucket AND key = given.key
    ), 0)), 0) INTO growth FROM unnest(_keys, _sizes) given (key, size);
    IF growth > 0 AND used + growth > _quota THEN
        needed := used + growth;
    ELSIF growth > 0 AND used = 0 THEN
        has_too_many_users := NOT kv_admit(_plugin, _owner, _max_users);
    END IF;
    IF needed IS NOT NULL OR has_too_many_users THEN
        PERFORM kv_resize(_plugin, _owner, used, used);
        RETURN;
    END IF;
    FOR change IN SELECT * FROM unnest(_keys, _sizes, _values) given (key, size, value) LOOP
        IF change.value IS NULL THEN
            DELETE FROM kv WHERE plugin = _plugin AND caller = _owner AND bucket = _bucket AND key = change.key;
        ELSE
            INSERT INTO kv (plugin, caller, bucket, key, size, value)
            VALUES (_plugin, _owner, _bucket, change.key, change.size, change.value)
            ON CONFLICT (plugin, caller, bucket, key) DO UPDATE SET size = excluded.size, value = excluded.value;
        END IF;
    END LOOP;
    PERFORM kv_resize(_plugin, _owner, used, used + growth);
END $$;

-- Changes nothing unless each of `_seen_keys` has its value, where null is none. The rest is as from kv_write.
DROP FUNCTION kv_write_if;
CREATE FUNCTION kv_write_if(
    _plugin text, _owner text, _bucket text, _quota bigint, _max_users bigint,
    _keys text[], _sizes bigint[], _values bytea[], _seen_keys text[], _seen_values bytea[],
    OUT is_as_expected boolean, OUT needed bigint, OUT has_too_many_users boolean
) LANGUAGE plpgsql AS $$
DECLARE
    used bigint := kv_lock(_plugin, _owner);
BEGIN
    is_as_expected := NOT EXISTS (
        SELECT FROM unnest(_seen_keys, _seen_values) seen (key, value) WHERE seen.value IS DISTINCT FROM (
            SELECT value FROM kv WHERE plugin = _plugin AND caller = _owner AND bucket = _bucket AND key = seen.key
        )
    );
    IF is_as_expected THEN
        SELECT * INTO needed, has_too_many_users
        FROM kv_write(_plugin, _owner, _bucket, _quota, _max_users, _keys, _sizes, _values);
    ELSE
        PERFORM kv_resize(_plugin, _owner, used, used);
    END IF;
END $$;

-- Changes nothing unless `previous` and the sum are 64-bit counters. The rest is as from kv_write.
DROP FUNCTION kv_increment;
CREATE FUNCTION kv_increment(
    _plugin text, _owner text, _bucket text, _quota bigint, _max_users bigint, _key text, _empty_size bigint, _delta text,
    OUT previous bytea, OUT needed bigint, OUT has_too_many_users boolean
) LANGUAGE plpgsql AS $$
DECLARE
    digits text;
    total numeric;
BEGIN
    PERFORM kv_lock(_plugin, _owner);
    SELECT value INTO previous FROM kv WHERE plugin = _plugin AND caller = _owner AND bucket = _bucket AND key = _key;
    digits := coalesce(encode(previous, 'escape'), '0');
    IF digits ~ '^[+]?0*[0-9]{1,20}$' THEN
        total := right(digits, 20)::numeric + _delta::numeric;
    END IF;
    IF total <= 18446744073709551615 THEN
        SELECT * INTO needed, has_too_many_users FROM kv_write(
            _plugin, _owner, _bucket, _quota, _max_users,
            ARRAY[_key], ARRAY[_empty_size + length(total::text)], ARRAY[convert_to(total::text, 'UTF8')]
        );
    END IF;
END $$;

-- Removes some of an owner's keys, and gives how many.
CREATE FUNCTION kv_erase(_plugin text, _owner text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    used bigint := kv_lock(_plugin, _owner);
    erased bigint;
    freed bigint;
BEGIN
    WITH removed AS (
        DELETE FROM kv WHERE ctid = ANY (ARRAY(SELECT ctid FROM kv WHERE plugin = _plugin AND caller = _owner LIMIT 256))
        RETURNING size
    )
    SELECT count(*), coalesce(sum(size), 0) INTO erased, freed FROM removed;
    PERFORM kv_resize(_plugin, _owner, used, used - freed);
    RETURN erased;
END $$;

-- Removes some of the entries whose keys are from `_first` to before `_end`, and gives how many.
CREATE FUNCTION journal_erase(_caller text, _first text, _end text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    erased bigint;
    freed bigint;
BEGIN
    PERFORM FROM journal_usage WHERE caller = _caller FOR UPDATE;
    WITH removed AS (
        DELETE FROM journal WHERE caller = _caller AND key = ANY (ARRAY(
            SELECT key FROM journal WHERE caller = _caller AND key >= _first AND key < _end LIMIT 256
        )) RETURNING size
    )
    SELECT count(*), coalesce(sum(size), 0) INTO erased, freed FROM removed;
    UPDATE journal_usage SET size = size - freed WHERE caller = _caller;
    RETURN erased;
END $$;

-- Every writer locks this before the audit, so a replica that is still writing cannot deadlock with the change.
LOCK TABLE audit_usage;

ALTER TABLE audit
    ADD COLUMN user_name text,
    ADD COLUMN conversation text,
    ADD COLUMN is_untrusted boolean NOT NULL DEFAULT false,
    ADD COLUMN is_private boolean NOT NULL DEFAULT false;

DROP FUNCTION audit_append;
CREATE FUNCTION audit_append(
    _ids bigint[], _times bigint[], _sizes bigint[], _call_ids text[], _callers text[], _plugins text[],
    _digests text[], _tools text[], _outcomes text[], _input_digests text[], _approvals text[], _receipts text[],
    _inputs text[], _errors text[], _user_names text[], _conversations text[], _are_untrusted boolean[],
    _are_private boolean[]
) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    place bigint;
    given record;
    growth bigint;
    -- One for each of `_callers`.
    growths bigint[] := '{}';
BEGIN
    PERFORM FROM audit_usage FOR UPDATE;
    FOR given IN SELECT * FROM unnest(
        _ids, _times, _sizes, _call_ids, _callers, _plugins, _digests, _tools, _outcomes, _input_digests,
        _approvals, _receipts, _inputs, _errors, _user_names, _conversations, _are_untrusted, _are_private
    ) records (
        id, time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input, error,
        user_name, conversation, is_untrusted, is_private
    )
    LOOP
        place := given.id;
        IF place IS NULL THEN
            INSERT INTO audit (
                time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input,
                error, user_name, conversation, is_untrusted, is_private
            ) VALUES (
                given.time, given.size, given.call_id, given.caller, given.plugin, given.digest, given.tool,
                given.outcome, given.input_digest, given.approval, given.receipt, given.input, given.error,
                given.user_name, given.conversation, given.is_untrusted, given.is_private
            ) ON CONFLICT (time, call_id) DO NOTHING RETURNING id INTO place;
            IF FOUND THEN
                growths := growths || given.size;
                RETURN NEXT place;
                CONTINUE;
            END IF;
            SELECT id INTO place FROM audit WHERE time = given.time AND call_id = given.call_id;
        END IF;
        growth := octet_length(given.receipt) + coalesce(octet_length(given.error), 0);
        -- By its call too, since a database that was restored gives ids out again.
        UPDATE audit SET
            outcome = given.outcome, receipt = given.receipt, error = given.error, approval = given.approval,
            is_untrusted = given.is_untrusted, is_private = given.is_private, size = size + growth
        WHERE id = place AND call_id = given.call_id AND receipt IS NULL AND given.receipt IS NOT NULL;
        growths := growths || CASE WHEN FOUND THEN growth ELSE 0 END;
        RETURN NEXT place;
    END LOOP;
    INSERT INTO audit_shares SELECT caller, sum(size) FROM unnest(_callers, growths) grown (caller, size) GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET size = audit_shares.size + excluded.size;
    UPDATE audit_usage SET size = size + (SELECT coalesce(sum(size), 0) FROM unnest(growths) grown (size));
END $$;

-- Removes these records of one caller, and gives how many were still there.
CREATE FUNCTION audit_erase(_caller text, _ids bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    erased bigint;
    freed bigint;
BEGIN
    PERFORM FROM audit_usage FOR UPDATE;
    WITH removed AS (DELETE FROM audit WHERE id = ANY (_ids) RETURNING size)
    SELECT count(*), coalesce(sum(size), 0) INTO erased, freed FROM removed;
    UPDATE audit_shares SET size = size - freed WHERE caller = _caller;
    UPDATE audit_usage SET size = size - freed;
    RETURN erased;
END $$;

ALTER TABLE approvals ADD COLUMN user_name text, ADD COLUMN conversation text, ADD COLUMN flow text;

DROP FUNCTION approvals_ask;
CREATE FUNCTION approvals_ask(
    _now bigint, _max_for_owner bigint, _max_for_caller bigint, _asked_at bigint, _expires_at bigint,
    _id text, _fingerprint text, _caller text, _tool text, _digest text, _input text,
    _user_name text, _conversation text, _parameters text, _flow text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    asked text;
BEGIN
    -- One at a time, so that two cannot both take the last place.
    PERFORM pg_advisory_xact_lock('approvals'::regclass::oid::bigint);
    DELETE FROM approvals WHERE expires_at <= _now;
    SELECT id INTO asked FROM approvals WHERE fingerprint = _fingerprint;
    IF NOT FOUND AND (
        SELECT count(*) FILTER (WHERE user_name IS NOT DISTINCT FROM _user_name) < _max_for_owner
            AND count(*) < _max_for_caller
        FROM approvals WHERE caller = _caller AND is_approved IS NULL
    ) THEN
        INSERT INTO approvals (
            id, fingerprint, caller, user_name, conversation, tool, digest, asked_at, expires_at, parameters, input, flow
        ) VALUES (
            _id, _fingerprint, _caller, _user_name, _conversation, _tool, _digest, _asked_at, _expires_at, _parameters,
            _input, _flow
        ) RETURNING id INTO asked;
    END IF;
    RETURN asked;
END $$;
