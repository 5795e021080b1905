CREATE TABLE audit (
    -- Never reused, so that it can be a cursor.
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Milliseconds since 1970.
    time bigint NOT NULL,
    -- What the record counts for against the limit.
    size bigint NOT NULL,
    call_id text COLLATE "C" NOT NULL,
    caller text NOT NULL,
    plugin text NOT NULL,
    digest text NOT NULL,
    tool text NOT NULL,
    outcome text NOT NULL,
    input_digest text NOT NULL,
    approval text,
    receipt text,
    input text,
    -- A host that got no answer sends its records again.
    UNIQUE (time, call_id)
);

-- One row. Every writer locks it first, so ids appear in order and a reader's cursor passes over none.
CREATE TABLE audit_usage (size bigint NOT NULL);
INSERT INTO audit_usage VALUES (0);

CREATE FUNCTION audit_append(
    _ids bigint[], _times bigint[], _sizes bigint[], _call_ids text[], _callers text[], _plugins text[],
    _digests text[], _tools text[], _outcomes text[], _input_digests text[], _approvals text[], _receipts text[],
    _inputs text[]
) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    used bigint;
    place bigint;
    given record;
BEGIN
    SELECT size INTO used FROM audit_usage FOR UPDATE;
    FOR given IN SELECT * FROM unnest(
        _ids, _times, _sizes, _call_ids, _callers, _plugins, _digests, _tools, _outcomes, _input_digests,
        _approvals, _receipts, _inputs
    ) records (id, time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input)
    LOOP
        place := given.id;
        IF place IS NULL THEN
            INSERT INTO audit (
                time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input
            ) VALUES (
                given.time, given.size, given.call_id, given.caller, given.plugin, given.digest, given.tool,
                given.outcome, given.input_digest, given.approval, given.receipt, given.input
            ) ON CONFLICT (time, call_id) DO NOTHING RETURNING id INTO place;
            IF FOUND THEN
                used := used + given.size;
                RETURN NEXT place;
                CONTINUE;
            END IF;
            SELECT id INTO place FROM audit WHERE time = given.time AND call_id = given.call_id;
        END IF;
        -- By its call too, since a database that was restored gives ids out again.
        UPDATE audit SET outcome = given.outcome, receipt = given.receipt, size = size + octet_length(given.receipt)
        WHERE id = place AND call_id = given.call_id AND receipt IS NULL AND given.receipt IS NOT NULL;
        IF FOUND THEN
            used := used + octet_length(given.receipt);
        END IF;
        RETURN NEXT place;
    END LOOP;
    UPDATE audit_usage SET size = used;
END $$;

-- Removes some of the oldest records, and gives whether it did.
CREATE FUNCTION audit_prune(_since bigint, _limit bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    used bigint;
    newest bigint;
    oldest record;
BEGIN
    SELECT size INTO used FROM audit_usage FOR UPDATE;
    FOR oldest IN SELECT id, time, size FROM audit ORDER BY id LIMIT 2000 LOOP
        EXIT WHEN oldest.time >= _since AND used <= _limit;
        newest := oldest.id;
        used := used - oldest.size;
    END LOOP;
    IF newest IS NOT NULL THEN
        DELETE FROM audit WHERE id BETWEEN 0 AND newest;
        UPDATE audit_usage SET size = used;
    END IF;
    RETURN newest IS NOT NULL;
END $$;

CREATE TABLE approvals (
    id text COLLATE "C" PRIMARY KEY,
    fingerprint text COLLATE "C" NOT NULL UNIQUE,
    caller text NOT NULL,
    tool text NOT NULL,
    digest text NOT NULL,
    asked_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    -- Null until a person has decided.
    is_approved boolean,
    note text NOT NULL DEFAULT '',
    parameters text,
    input text NOT NULL
);

CREATE FUNCTION approvals_ask(
    _now bigint, _max_pending bigint, _id text, _fingerprint text, _caller text, _tool text, _digest text,
    _asked_at bigint, _expires_at bigint, _parameters text, _input text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    asked text;
BEGIN
    -- One at a time, so that two cannot both take a caller's last place.
    PERFORM pg_advisory_xact_lock('approvals'::regclass::oid::bigint);
    DELETE FROM approvals WHERE expires_at <= _now;
    SELECT id INTO asked FROM approvals WHERE fingerprint = _fingerprint;
    IF NOT FOUND AND (SELECT count(*) FROM approvals WHERE caller = _caller AND is_approved IS NULL) < _max_pending THEN
        INSERT INTO approvals (id, fingerprint, caller, tool, digest, asked_at, expires_at, parameters, input)
        VALUES (_id, _fingerprint, _caller, _tool, _digest, _asked_at, _expires_at, _parameters, _input)
        RETURNING id INTO asked;
    END IF;
    RETURN asked;
END $$;
