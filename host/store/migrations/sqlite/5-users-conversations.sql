-- A user's storage has `CALLER/HASH` in the `caller` of kv and kv_usage. This counts those that hold anything.
CREATE TABLE kv_users (
    plugin TEXT NOT NULL,
    caller TEXT NOT NULL,
    users INTEGER NOT NULL,
    PRIMARY KEY (plugin, caller)
) STRICT, WITHOUT ROWID;

ALTER TABLE audit ADD COLUMN user_name TEXT;
ALTER TABLE audit ADD COLUMN conversation TEXT;
ALTER TABLE audit ADD COLUMN is_untrusted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE audit ADD COLUMN is_private INTEGER NOT NULL DEFAULT 0;

ALTER TABLE approvals ADD COLUMN user_name TEXT;
ALTER TABLE approvals ADD COLUMN conversation TEXT;
ALTER TABLE approvals ADD COLUMN flow TEXT;

-- From here on, `conversation` is a hash of the caller and the conversation's id. Times are milliseconds since 1970.
CREATE TABLE marks (
    conversation TEXT NOT NULL PRIMARY KEY,
    caller TEXT NOT NULL,
    -- Each mark is null or its cause, with the hash of the user whose cause that is.
    untrusted TEXT,
    untrusted_by TEXT,
    private TEXT,
    private_by TEXT,
    is_lasting INTEGER NOT NULL,
    -- Null once nothing is left to expire.
    written_at INTEGER
) STRICT;

CREATE INDEX marks_by_age ON marks (written_at) WHERE written_at IS NOT NULL;
CREATE INDEX marks_untrusted_by ON marks (untrusted_by) WHERE untrusted_by IS NOT NULL;
CREATE INDEX marks_private_by ON marks (private_by) WHERE private_by IS NOT NULL;

-- The links and recipients that an owner has learnt in a conversation.
CREATE TABLE known (
    -- Empty for no user.
    user_hash TEXT NOT NULL,
    conversation TEXT NOT NULL,
    caller TEXT NOT NULL,
    written_at INTEGER NOT NULL,
    -- Oldest first, with commas between.
    digests TEXT NOT NULL,
    PRIMARY KEY (user_hash, conversation)
) STRICT;

CREATE INDEX known_by_age ON known (caller, written_at);

-- The conversation that an owner is in when a request names none.
CREATE TABLE current_conversations (
    user_hash TEXT NOT NULL,
    caller TEXT NOT NULL,
    id TEXT NOT NULL,
    conversation TEXT NOT NULL,
    used_at INTEGER NOT NULL,
    PRIMARY KEY (user_hash, caller)
) STRICT;

CREATE INDEX current_by_age ON current_conversations (used_at);
CREATE INDEX current_by_conversation ON current_conversations (conversation);

-- Kept beside the rows, so that a write need not count them. A row of `known` counts for 256 bytes and its digests.
CREATE TABLE conversation_usage (
    caller TEXT PRIMARY KEY,
    marked INTEGER NOT NULL,
    known_size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER marks_added AFTER INSERT ON marks BEGIN
    INSERT INTO conversation_usage VALUES (new.caller, 1, 0) ON CONFLICT DO UPDATE SET marked = marked + 1;
END;

CREATE TRIGGER marks_removed AFTER DELETE ON marks BEGIN
    UPDATE conversation_usage SET marked = marked - 1 WHERE caller = old.caller;
END;

CREATE TRIGGER known_added AFTER INSERT ON known BEGIN
    INSERT INTO conversation_usage VALUES (new.caller, 0, 256 + length(new.digests))
    ON CONFLICT DO UPDATE SET known_size = known_size + excluded.known_size;
END;

CREATE TRIGGER known_removed AFTER DELETE ON known BEGIN
    UPDATE conversation_usage SET known_size = known_size - 256 - length(old.digests) WHERE caller = old.caller;
END;
