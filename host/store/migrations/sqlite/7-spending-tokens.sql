-- Model tokens by the hour, which is its start in milliseconds since 1970.
CREATE TABLE spending (
    caller TEXT NOT NULL,
    hour INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    PRIMARY KEY (caller, hour)
) STRICT;

-- The same tokens by user. The name is empty for requests that named none.
CREATE TABLE user_spending (
    user_name TEXT NOT NULL,
    caller TEXT NOT NULL,
    hour INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    PRIMARY KEY (user_name, caller, hour)
) STRICT;
CREATE INDEX user_spending_by_hour ON user_spending (hour);

CREATE TABLE oauth_tokens (
    id TEXT NOT NULL PRIMARY KEY,
    sealed BLOB NOT NULL,
    claim INTEGER NOT NULL
) STRICT;
