-- `audit_append` inserts one record at a time, and holds up every other writer while it completes records.
-- These functions take over its work, except for a batch that was sent before.

-- Counts the bytes by which callers' records have grown. A caller may come several times. This locks `audit_usage`.
CREATE FUNCTION audit_grow(_callers text[], _sizes bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    total bigint := 0;
    growth bigint;
BEGIN
    FOREACH growth IN ARRAY _sizes LOOP
        total := total + growth;
    END LOOP;
    UPDATE audit_usage SET size = size + total;
    INSERT INTO audit_shares SELECT caller, sum(size) FROM unnest(_callers, _sizes) grown (caller, size) GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET size = audit_shares.size + excluded.size;
END $$;

-- Adds records, and gives their ids. Also gives the marks of each conversation in `_keys`.
-- It keeps its first plans, or else the server would plan again for every small batch.
CREATE FUNCTION audit_add(
    _times bigint[], _sizes bigint[], _call_ids text[], _callers text[], _plugins text[], _digests text[], _tools text[],
    _outcomes text[], _input_digests text[], _approvals text[], _receipts text[], _inputs text[], _errors text[],
    _user_names text[], _conversations text[], _are_untrusted boolean[], _are_private boolean[], _keys text[],
    OUT ids bigint[], OUT untrusted_marks text[], OUT private_marks text[]
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    stored record;
BEGIN
    ids := '{}';
    untrusted_marks := '{}';
    private_marks := '{}';
    IF cardinality(_times) = 0 THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM audit_grow(_callers, _sizes);
        WITH added AS (
            INSERT INTO audit (
                time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input, error,
                user_name, conversation, is_untrusted, is_private
            ) SELECT * FROM unnest(
                _times, _sizes, _call_ids, _callers, _plugins, _digests, _tools, _outcomes, _input_digests, _approvals,
                _receipts, _inputs, _errors, _user_names, _conversations, _are_untrusted, _are_private
            ) RETURNING id
        )
        SELECT ARRAY(SELECT id FROM added) INTO ids;
    -- ON CONFLICT would cost more for every record than this does for the batch.
    EXCEPTION WHEN unique_violation THEN
        ids := ARRAY(SELECT audit_append(
            NULL, _times, _sizes, _call_ids, _callers, _plugins, _digests, _tools, _outcomes, _input_digests, _approvals,
            _receipts, _inputs, _errors, _user_names, _conversations, _are_untrusted, _are_private
        ));
    END;
    FOR place IN 1..cardinality(_keys) LOOP
        SELECT untrusted, private INTO stored FROM marks WHERE conversation = _keys[place];
        untrusted_marks[place] := stored.untrusted;
        private_marks[place] := stored.private;
    END LOOP;
END $$;

-- Completes the records of calls that have ended. It locks the row of `audit_usage` last, so that calls can start meanwhile.
CREATE FUNCTION audit_finish(
    _ids bigint[], _call_ids text[], _outcomes text[], _approvals text[], _receipts text[], _errors text[],
    _are_untrusted boolean[], _are_private boolean[]
) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    finished_for text;
    growth bigint;
    callers text[] := '{}';
    growths bigint[] := '{}';
BEGIN
    PERFORM pg_advisory_xact_lock_shared('audit_usage'::regclass::oid::bigint);
    FOR place IN 1..cardinality(_ids) LOOP
        CONTINUE WHEN _receipts[place] IS NULL;
        growth := octet_length(_receipts[place]) + coalesce(octet_length(_errors[place]), 0);
        -- By its call too, since a database that was restored gives ids out again.
        UPDATE audit SET
            outcome = _outcomes[place], approval = _approvals[place], receipt = _receipts[place], error = _errors[place],
            is_untrusted = _are_untrusted[place], is_private = _are_private[place], size = size + growth
        WHERE id = _ids[place] AND call_id = _call_ids[place] AND receipt IS NULL RETURNING caller INTO finished_for;
        IF FOUND THEN
            callers := callers || finished_for;
            growths := growths || growth;
        END IF;
    END LOOP;
    IF cardinality(callers) > 0 THEN
        PERFORM audit_grow(callers, growths);
    END IF;
END $$;

-- Must come before `audit_prune` or `audit_erase` in a transaction. They lock `audit_usage` and then records, and could
-- otherwise deadlock with `audit_finish`. A lock on the table would also wait for a vacuum.
CREATE FUNCTION audit_exclude_writers() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock('audit_usage'::regclass::oid::bigint)
$$;
