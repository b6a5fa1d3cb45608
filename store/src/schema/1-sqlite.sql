-- Times are milliseconds since 1970, and ids are 16 bytes. A released schema file is never edited:
-- a change is a new file.

-- The hash chain. Removing a record's content clears trip, salt and entry.
CREATE TABLE records (
    seq    INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    trip   BLOB,
    digest BLOB NOT NULL,
    hash   BLOB NOT NULL,
    salt   BLOB,
    entry  TEXT
) STRICT;
CREATE INDEX records_by_trip ON records (trip) WHERE trip IS NOT NULL;

CREATE TABLE checkpoints (
    seq       INTEGER NOT NULL,
    hash      BLOB NOT NULL,
    at        INTEGER NOT NULL,
    key       BLOB NOT NULL,
    signature BLOB NOT NULL,
    PRIMARY KEY (seq, hash)
) STRICT;

-- Folded from the records. The number is that of the trip's first record, and the last three
-- columns are grids as host:port, for searching.
CREATE TABLE trips (
    number    INTEGER PRIMARY KEY,
    id        BLOB NOT NULL UNIQUE,
    began     INTEGER NOT NULL,
    updated   INTEGER NOT NULL,
    avatar    BLOB,
    name      TEXT,
    home      TEXT,
    direction TEXT,
    origin    TEXT,
    target    TEXT,
    region    TEXT,
    outcome   TEXT NOT NULL,
    verdict   TEXT,
    rule      TEXT,
    code      TEXT,
    reason    TEXT,
    home_key   TEXT,
    origin_key TEXT,
    target_key TEXT
) STRICT;
-- Wide, so that searching names and counting crossings over time read nothing else.
CREATE INDEX trips_by_time    ON trips (began, number, direction, outcome, verdict, name);
CREATE INDEX trips_by_avatar  ON trips (avatar, began) WHERE avatar IS NOT NULL;
CREATE INDEX trips_by_verdict ON trips (verdict, began) WHERE verdict IS NOT NULL;
CREATE INDEX trips_by_outcome ON trips (outcome, began);
CREATE INDEX trips_by_home    ON trips (home_key, began) WHERE home_key IS NOT NULL;
CREATE INDEX trips_by_origin  ON trips (origin_key, began) WHERE origin_key IS NOT NULL;
CREATE INDEX trips_by_target  ON trips (target_key, began) WHERE target_key IS NOT NULL;

-- Has a row from a removal until the file has been rewritten without what was removed.
CREATE TABLE scrub_due (
    seq INTEGER PRIMARY KEY
) STRICT;

CREATE TABLE spent (
    trip    BLOB PRIMARY KEY,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A session is the SHA-256 of its id. The avatar is null until it has been learned.
CREATE TABLE logins (
    session      BLOB NOT NULL PRIMARY KEY,
    seen         INTEGER NOT NULL,
    avatar       BLOB,
    name         TEXT NOT NULL DEFAULT '',
    abroad_at    TEXT,
    trip         BLOB,
    overflowed   INTEGER NOT NULL DEFAULT 0,
    visited      TEXT NOT NULL DEFAULT '[]'
) STRICT;
CREATE INDEX logins_by_avatar ON logins (avatar);
CREATE INDEX logins_abroad    ON logins (avatar) WHERE abroad_at IS NOT NULL;

CREATE TABLE snapshots (
    session     BLOB NOT NULL PRIMARY KEY REFERENCES logins ON DELETE CASCADE,
    trip        BLOB NOT NULL,
    avatar_data BLOB NOT NULL
) STRICT;

CREATE TABLE quarantine (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    held     INTEGER NOT NULL,
    released INTEGER,
    trip     BLOB NOT NULL,
    avatar   BLOB NOT NULL,
    item     BLOB NOT NULL,
    name     TEXT NOT NULL,
    reason   TEXT NOT NULL,
    object   BLOB NOT NULL
) STRICT;
CREATE INDEX quarantine_by_trip   ON quarantine (trip);
CREATE INDEX quarantine_by_avatar ON quarantine (avatar);

CREATE TABLE written_outside (
    avatar BLOB NOT NULL,
    item   BLOB NOT NULL,
    PRIMARY KEY (avatar, item)
) STRICT, WITHOUT ROWID;

CREATE TABLE relays (
    avatar BLOB PRIMARY KEY,
    grid   TEXT NOT NULL,
    seen   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE always_vet (
    avatar BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;

CREATE TABLE consents (
    avatar BLOB NOT NULL,
    home   TEXT NOT NULL,
    given  INTEGER NOT NULL,
    PRIMARY KEY (avatar, home)
) STRICT, WITHOUT ROWID;

-- Every short id ever given out, with when it became free; null while it is held.
CREATE TABLE short_ids (
    id    INTEGER PRIMARY KEY,
    freed INTEGER
) STRICT;
CREATE INDEX short_ids_by_rest ON short_ids (freed);

-- The directory. A resident's home is null, and the name is null until its holder sets one.
CREATE TABLE stays (
    id          INTEGER PRIMARY KEY,
    session     BLOB NOT NULL UNIQUE,
    avatar      BLOB NOT NULL,
    avatar_name TEXT NOT NULL,
    home        TEXT,
    abroad_at   TEXT,
    region      TEXT,
    since       INTEGER NOT NULL,
    seen        INTEGER NOT NULL,
    name        TEXT,
    description TEXT NOT NULL DEFAULT '',
    address     TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX stays_by_avatar ON stays (avatar);

CREATE TABLE links (
    number INTEGER PRIMARY KEY,
    id     BLOB NOT NULL UNIQUE,
    grid   TEXT NOT NULL,
    region BLOB NOT NULL,
    name   TEXT NOT NULL
) STRICT;
