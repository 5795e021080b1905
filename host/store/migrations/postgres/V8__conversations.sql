-- Here `conversation` is a hash of the caller and the conversation's id. Times are milliseconds since 1970.

CREATE TABLE marks (
    conversation text COLLATE "C" PRIMARY KEY,
    caller text COLLATE "C" NOT NULL,
    -- Each mark is null or its cause, with the hash of the user whose cause that is.
    untrusted text,
    untrusted_by text COLLATE "C",
    private text,
    private_by text COLLATE "C",
    is_lasting boolean NOT NULL,
    -- Null once nothing is left to expire.
    written_at bigint
);

CREATE INDEX marks_by_age ON marks (caller, written_at) WHERE written_at IS NOT NULL;
CREATE INDEX marks_untrusted_by ON marks (untrusted_by) WHERE untrusted_by IS NOT NULL;
CREATE INDEX marks_private_by ON marks (private_by) WHERE private_by IS NOT NULL;

-- The links and recipients that an owner has learnt in a conversation.
CREATE TABLE known (
    -- Empty for no user.
    user_hash text COLLATE "C",
    conversation text COLLATE "C",
    caller text COLLATE "C" NOT NULL,
    written_at bigint NOT NULL,
    -- Oldest first, with commas between.
    digests text NOT NULL,
    -- What the row counts for against the limit.
    size bigint GENERATED ALWAYS AS (256 + length(digests)) STORED,
    PRIMARY KEY (user_hash, conversation)
);

-- Hashes hardly compress.
ALTER TABLE known ALTER digests SET STORAGE EXTERNAL;

-- The condition always holds. It keeps the planner from scanning this index to find one user.
CREATE INDEX known_by_age ON known (caller, written_at) WHERE written_at > 0;

-- The conversation that an owner is in when a request names none.
CREATE TABLE current_conversations (
    user_hash text COLLATE "C",
    caller text COLLATE "C",
    id text NOT NULL,
    conversation text COLLATE "C" NOT NULL,
    used_at bigint NOT NULL,
    PRIMARY KEY (user_hash, caller)
);

CREATE INDEX current_by_age ON current_conversations (used_at);
CREATE INDEX current_by_conversation ON current_conversations (conversation);

-- Every writer of `marks` or `known` locks its row here first, which keeps the sums right and rules out deadlocks.
CREATE TABLE conversation_usage (
    caller text COLLATE "C" PRIMARY KEY,
    marked bigint NOT NULL,
    known_size bigint NOT NULL
);

CREATE FUNCTION conversations_lock(_caller text) RETURNS conversation_usage LANGUAGE sql AS $$
    INSERT INTO conversation_usage VALUES (_caller, 0, 0)
    ON CONFLICT (caller) DO UPDATE SET marked = conversation_usage.marked RETURNING *
$$;

-- Waits for the disk only to store a new id. A host outlives a crash of the database, and would go on using an id
-- that other replicas could no longer find.
CREATE FUNCTION conversations_current(
    _user_hash text, _caller text, _fresh text, _fresh_conversation text, _now bigint, _since bigint
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    chosen text;
BEGIN
    INSERT INTO current_conversations AS stored VALUES (_user_hash, _caller, _fresh, _fresh_conversation, _now)
    ON CONFLICT (user_hash, caller) DO UPDATE SET
        id = CASE WHEN stored.used_at > _since THEN stored.id ELSE _fresh END,
        conversation = CASE WHEN stored.used_at > _since THEN stored.conversation ELSE _fresh_conversation END,
        used_at = greatest(stored.used_at, _now)
    RETURNING id INTO chosen;
    IF chosen <> _fresh THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    RETURN chosen;
END $$;

-- A mark takes the given cause only if it has none. Gives false, and changes nothing, for one conversation too many.
CREATE FUNCTION conversations_raise(
    _conversation text, _caller text, _user_hash text, _untrusted text, _private text, _is_lasting boolean,
    _now bigint, _max_conversations bigint, _is_durable boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    used conversation_usage := conversations_lock(_caller);
BEGIN
    IF NOT _is_durable THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    UPDATE marks SET
        untrusted = coalesce(nullif(untrusted, ''), _untrusted, untrusted),
        untrusted_by = CASE WHEN untrusted <> '' OR _untrusted IS NULL THEN untrusted_by ELSE _user_hash END,
        private = coalesce(nullif(private, ''), _private, private),
        private_by = CASE WHEN private <> '' OR _private IS NULL THEN private_by ELSE _user_hash END,
        is_lasting = is_lasting OR _is_lasting, written_at = _now
    WHERE conversation = _conversation;
    IF FOUND OR coalesce(_untrusted, _private) IS NULL THEN
        RETURN true;
    ELSIF used.marked >= _max_conversations THEN
        RETURN false;
    END IF;
    INSERT INTO marks VALUES (
        _conversation, _caller, _untrusted, CASE WHEN _untrusted IS NOT NULL THEN _user_hash END,
        _private, CASE WHEN _private IS NOT NULL THEN _user_hash END, _is_lasting, _now
    );
    UPDATE conversation_usage SET marked = marked + 1 WHERE caller = _caller;
    RETURN true;
END $$;

CREATE FUNCTION conversations_learn(
    _user_hash text, _conversation text, _caller text, _digests text, _now bigint, _max_digests bigint, _max_size bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    used bigint := (conversations_lock(_caller)).known_size;
    earlier text;
    bytes bigint;
BEGIN
    SET LOCAL synchronous_commit = off;
    DELETE FROM known WHERE user_hash = _user_hash AND conversation = _conversation
    RETURNING digests, size INTO earlier, bytes;
    used := used - coalesce(bytes, 0);
    WHILE used > _max_size LOOP
        DELETE FROM known WHERE ctid = (
            SELECT ctid FROM known WHERE caller = _caller AND written_at > 0 ORDER BY written_at LIMIT 1
        ) RETURNING size INTO bytes;
        used := coalesce(used - bytes, 0);
    END LOOP;
    INSERT INTO known SELECT _user_hash, _conversation, _caller, _now, string_agg(digest, ',' ORDER BY place) FROM (
        SELECT digest, max(place) AS place
        FROM unnest(string_to_array(concat_ws(',', earlier, _digests), ',')) WITH ORDINALITY given (digest, place)
        GROUP BY digest ORDER BY 2 DESC LIMIT _max_digests
    ) newest RETURNING size INTO bytes;
    UPDATE conversation_usage SET known_size = used + bytes WHERE caller = _caller;
    UPDATE marks SET written_at = _now WHERE conversation = _conversation;
END $$;

-- Expires some of a caller's conversations that are nobody's current one, and gives whether there were any.
CREATE FUNCTION conversations_expire(_caller text, _since bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    expired text[];
    freed bigint;
    unmarked bigint;
BEGIN
    PERFORM conversations_lock(_caller);
    WITH removed AS (
        DELETE FROM known WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM known WHERE caller = _caller AND written_at > 0 AND written_at <= _since
            AND coalesce((SELECT written_at FROM marks WHERE conversation = known.conversation), 0) <= _since
            AND NOT EXISTS (SELECT FROM current_conversations WHERE conversation = known.conversation) LIMIT 256
        )) RETURNING size
    )
    SELECT coalesce(sum(size), 0) INTO freed FROM removed;
    expired := ARRAY(
        SELECT conversation FROM marks WHERE caller = _caller AND written_at <= _since
        AND NOT EXISTS (SELECT FROM current_conversations WHERE conversation = marks.conversation) LIMIT 256
    );
    DELETE FROM marks WHERE conversation = ANY (expired) AND NOT is_lasting;
    GET DIAGNOSTICS unmarked = ROW_COUNT;
    UPDATE marks SET
        untrusted = left(untrusted, 0), private = left(private, 0), untrusted_by = NULL, private_by = NULL, written_at = NULL
    WHERE conversation = ANY (expired);
    UPDATE conversation_usage SET marked = marked - unmarked, known_size = known_size - freed WHERE caller = _caller;
    RETURN freed > 0 OR expired <> '{}';
END $$;

-- Erases what a user left in some conversations, and gives how many. The marks themselves stay up.
CREATE FUNCTION conversations_erase(_caller text, _user_hash text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    touched text[];
BEGIN
    PERFORM conversations_lock(_caller);
    touched := ARRAY(SELECT DISTINCT conversation FROM (
        SELECT conversation FROM marks WHERE caller = _caller AND (untrusted_by = _user_hash OR private_by = _user_hash)
        UNION ALL SELECT conversation FROM known WHERE caller = _caller AND user_hash = _user_hash
        UNION ALL SELECT conversation FROM current_conversations WHERE caller = _caller AND user_hash = _user_hash
        LIMIT 256
    ) places);
    UPDATE marks SET untrusted = '', untrusted_by = NULL WHERE conversation = ANY (touched) AND untrusted_by = _user_hash;
    UPDATE marks SET private = '', private_by = NULL WHERE conversation = ANY (touched) AND private_by = _user_hash;
    WITH removed AS (DELETE FROM known WHERE user_hash = _user_hash AND conversation = ANY (touched) RETURNING size)
    UPDATE conversation_usage SET known_size = known_size - (SELECT coalesce(sum(size), 0) FROM removed)
    WHERE caller = _caller;
    DELETE FROM current_conversations WHERE user_hash = _user_hash AND caller = _caller AND conversation = ANY (touched);
    RETURN cardinality(touched);
END $$;
