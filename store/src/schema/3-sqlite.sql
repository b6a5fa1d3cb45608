-- One row, once a gateway has served: the date by which old things are removed. See clock.rs.
CREATE TABLE clock (
    believed  INTEGER NOT NULL,
    doubted   INTEGER,                   -- a later date that the system clock shows
    probation INTEGER NOT NULL DEFAULT 0 -- milliseconds for which it has shown that
) STRICT;

-- A database that is in use already starts from the last thing that happened in it.
INSERT INTO clock (believed) SELECT max(at) FROM (
    SELECT at FROM records WHERE seq = (SELECT max(seq) FROM records)
    UNION ALL SELECT seen FROM logins
    UNION ALL SELECT held FROM quarantine
) AS times HAVING count(*) > 0;

CREATE INDEX snapshots_by_trip ON snapshots (trip);

-- A login says where its avatar is.
DROP TABLE relays;

-- The scripts that a resident has chosen for an item: assets, 16 bytes each. See items.rs.
CREATE TABLE chosen_scripts (
    avatar  BLOB NOT NULL,
    item    BLOB NOT NULL,
    scripts BLOB NOT NULL,
    PRIMARY KEY (avatar, item)
) STRICT, WITHOUT ROWID;

-- Items that another grid wrote, and that could dress their owner at the next login.
CREATE TABLE unchecked_items (
    avatar  BLOB NOT NULL,
    item    BLOB NOT NULL,
    was     BLOB,             -- the asset that was replaced
    is_worn INTEGER NOT NULL, -- whether the home grid may rez it at a login
    PRIMARY KEY (avatar, item)
) STRICT, WITHOUT ROWID;

-- The URLs of a journey through several grids, with a space between them.
ALTER TABLE trips ADD COLUMN visited TEXT;
CREATE INDEX trips_by_journey ON trips (began, number, visited) WHERE visited IS NOT NULL;

-- The hash of the terms that were agreed to, or nothing if there were none or they are not known.
ALTER TABLE consents ADD COLUMN terms TEXT NOT NULL DEFAULT '';

-- The trips and logins of people who were erased lately, by id and by the start of a session. See erase/marks.rs.
CREATE TABLE erased (
    key BLOB PRIMARY KEY,
    at  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Where an id occurs outside that avatar's own trips, so that an erasure need not read the whole log.
CREATE TABLE mentions (
    avatar BLOB NOT NULL,
    seq    INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    PRIMARY KEY (avatar, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX mentions_by_record ON mentions (seq);

-- The id of all zeros marks the last record from before this table.
INSERT INTO mentions SELECT zeroblob(16), seq FROM records ORDER BY seq DESC LIMIT 1;
