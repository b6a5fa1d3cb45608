-- What several nodes need. Only PostgreSQL serves several; here these tables hold a backup's copy.

-- Each node rewrites its row every second.
CREATE TABLE nodes (
    number  INTEGER PRIMARY KEY,  -- ends the ids of its trips
    address TEXT NOT NULL UNIQUE,
    since   INTEGER NOT NULL,     -- later for each that joins
    seen    INTEGER NOT NULL,     -- by its own clock
    alerted INTEGER NOT NULL,     -- the last record that the webhook has dealt with
    report  TEXT NOT NULL         -- JSON
) STRICT;

-- The policy, keys and invites, encrypted under the key that the nodes share.
CREATE TABLE shared_files (
    name     TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    sealed   BLOB NOT NULL
) STRICT;
