-- First, since every writer locks it first: a replica that is still writing finishes, and cannot deadlock with this.
LOCK TABLE audit_usage;

-- Why the call failed, cut short.
ALTER TABLE audit ADD COLUMN error text;

-- What each caller's records take, since each has a limit of its own.
CREATE TABLE audit_shares (caller text PRIMARY KEY, size bigint NOT NULL);
INSERT INTO audit_shares SELECT caller, sum(size) FROM audit GROUP BY caller;

CREATE INDEX audit_by_caller ON audit (caller, id);

DROP FUNCTION audit_append;
CREATE FUNCTION audit_append(
    _ids bigint[], _times bigint[], _sizes bigint[], _call_ids text[], _callers text[], _plugins text[],
    _digests text[], _tools text[], _outcomes text[], _input_digests text[], _approvals text[], _receipts text[],
    _inputs text[], _errors text[] DEFAULT NULL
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
        _approvals, _receipts, _inputs, _errors
    ) records (
        id, time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input, error
    )
    LOOP
        place := given.id;
        IF place IS NULL THEN
            INSERT INTO audit (
                time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input,
                error
            ) VALUES (
                given.time, given.size, given.call_id, given.caller, given.plugin, given.digest, given.tool,
                given.outcome, given.input_digest, given.approval, given.receipt, given.input, given.error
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
            size = size + growth
        WHERE id = place AND call_id = given.call_id AND receipt IS NULL AND given.receipt IS NOT NULL;
        growths := growths || CASE WHEN FOUND THEN growth ELSE 0 END;
        RETURN NEXT place;
    END LOOP;
    INSERT INTO audit_shares SELECT caller, sum(size) FROM unnest(_callers, growths) grown (caller, size) GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET size = audit_shares.size + excluded.size;
    UPDATE audit_usage SET size = size + (SELECT coalesce(sum(size), 0) FROM unnest(growths) grown (size));
END $$;

-- Removes some records that are too old, or else some of the oldest of a caller that holds over `_limit`.
-- Gives whether it did.
CREATE OR REPLACE FUNCTION audit_prune(_since bigint, _limit bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    excess bigint;
    _caller text;
    oldest record;
    doomed bigint[] := '{}';
BEGIN
    PERFORM FROM audit_usage FOR UPDATE;
    FOR oldest IN SELECT id, time FROM audit ORDER BY id LIMIT 2000 LOOP
        EXIT WHEN oldest.time >= _since;
        doomed := doomed || oldest.id;
    END LOOP;
    SELECT caller, size - _limit INTO _caller, excess FROM audit_shares WHERE size > _limit LIMIT 1;
    IF FOUND AND doomed = '{}' THEN
        FOR oldest IN SELECT id, size FROM audit WHERE caller = _caller ORDER BY id LIMIT 2000 LOOP
            EXIT WHEN excess <= 0;
            doomed := doomed || oldest.id;
            excess := excess - oldest.size;
        END LOOP;
    END IF;
    IF doomed = '{}' THEN
        RETURN false;
    END IF;
    WITH removed AS (DELETE FROM audit WHERE id = ANY (doomed) RETURNING caller, size),
    freed AS (SELECT caller, sum(size) AS size FROM removed GROUP BY caller),
    shrunk AS (
        UPDATE audit_shares SET size = audit_shares.size - freed.size FROM freed WHERE audit_shares.caller = freed.caller
    )
    UPDATE audit_usage SET size = size - (SELECT sum(size) FROM freed);
    DELETE FROM audit_shares WHERE size = 0;
    RETURN true;
END $$;
