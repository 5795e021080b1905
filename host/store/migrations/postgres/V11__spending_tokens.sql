-- Model tokens by the hour, which is its start in milliseconds since 1970.
CREATE TABLE spending (
    caller text COLLATE "C" NOT NULL,
    hour bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    PRIMARY KEY (caller, hour)
);

-- The same tokens by user. The name is empty for requests that named none.
CREATE TABLE user_spending (
    user_name text COLLATE "C" NOT NULL,
    caller text COLLATE "C" NOT NULL,
    hour bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    PRIMARY KEY (user_name, caller, hour)
);
CREATE INDEX user_spending_by_hour ON user_spending (hour);

CREATE TABLE oauth_tokens (
    id text COLLATE "C" NOT NULL PRIMARY KEY,
    sealed bytea NOT NULL,
    claim bigint NOT NULL
);
