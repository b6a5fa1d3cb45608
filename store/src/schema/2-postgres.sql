-- The tables of 2-sqlite.sql, which describes them.

CREATE TABLE nodes (
    number  BIGINT PRIMARY KEY,
    address TEXT COLLATE "C" NOT NULL UNIQUE,
    since   BIGINT NOT NULL,
    seen    BIGINT NOT NULL,
    alerted BIGINT NOT NULL,
    report  TEXT COLLATE "C" NOT NULL
);

CREATE TABLE shared_files (
    name     TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL,
    sealed   BYTEA NOT NULL
);
