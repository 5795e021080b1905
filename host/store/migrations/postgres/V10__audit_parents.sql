-- Writers take these locks in this order, so a replica that is still writing cannot deadlock with the change.
SELECT audit_exclude_writers();
LOCK TABLE audit_usage;

-- The `call_id` of the call that made this one.
ALTER TABLE audit ADD COLUMN parent_id text;

-- Both functions gain `_parent_ids`. It has a default, so that an earlier host that still runs can record its calls.

-- Adds records one at a time, and skips or completes those that are already there.
DROP FUNCTION audit_append;
CREATE FUNCTION audit_append(
    _ids bigint[], _times bigint[], _sizes bigint[], _call_ids text[], _callers text[], _plugins text[],
    _digests text[], _tools text[], _outcomes text[], _input_digests text[], _approvals text[], _receipts text[],
    _inputs text[], _errors text[], _user_names text[], _conversations text[], _are_untrusted boolean[],
    _are_private boolean[], _parent_ids text[] DEFAULT NULL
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
        _approvals, _receipts, _inputs, _errors, _user_names, _conversations, _are_untrusted, _are_private, _parent_ids
    ) records (
        id, time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input, error,
        user_name, conversation, is_untrusted, is_private, parent_id
    )
    LOOP
        place := given.id;
        IF place IS NULL THEN
            INSERT INTO audit (
                time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input,
                error, user_name, conversation, is_untrusted, is_private, parent_id
            ) VALUES (
                given.time, given.size, given.call_id, given.caller, given.plugin, given.digest, given.tool,
                given.outcome, given.input_digest, given.approval, given.receipt, given.input, given.error,
                given.user_name, given.conversation, given.is_untrusted, given.is_private, given.parent_id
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

-- Adds records, and gives their ids. Also gives the marks of each conversation in `_keys`.
-- It keeps its first plans, or else the server would plan again for every small batch.
DROP FUNCTION audit_add;
CREATE FUNCTION audit_add(
    _times bigint[], _sizes bigint[], _call_ids text[], _callers text[], _plugins text[], _digests text[], _tools text[],
    _outcomes text[], _input_digests text[], _approvals text[], _receipts text[], _inputs text[], _errors text[],
    _user_names text[], _conversations text[], _are_untrusted boolean[], _are_private boolean[], _keys text[],
    _parent_ids text[] DEFAULT NULL, OUT ids bigint[], OUT untrusted_marks text[], OUT private_marks text[]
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
                user_name, conversation, is_untrusted, is_private, parent_id
            ) SELECT * FROM unnest(
                _times, _sizes, _call_ids, _callers, _plugins, _digests, _tools, _outcomes, _input_digests, _approvals,
                _receipts, _inputs, _errors, _user_names, _conversations, _are_untrusted, _are_private, _parent_ids
            ) RETURNING id
        )
        SELECT ARRAY(SELECT id FROM added) INTO ids;
    -- ON CONFLICT would cost more for every record than this does for the batch.
    EXCEPTION WHEN unique_violation THEN
        ids := ARRAY(SELECT audit_append(
            NULL, _times, _sizes, _call_ids, _callers, _plugins, _digests, _tools, _outcomes, _input_digests, _approvals,
            _receipts, _inputs, _errors, _user_names, _conversations, _are_untrusted, _are_private, _parent_ids
        ));
    END;
    FOR place IN 1..cardinality(_keys) LOOP
        SELECT untrusted, private INTO stored FROM marks WHERE conversation = _keys[place];
        untrusted_marks[place] := stored.untrusted;
        private_marks[place] := stored.private;
    END LOOP;
END $$;
