-- The tables of 3-sqlite.sql, which describes them.

CREATE TABLE clock (
    believed  BIGINT NOT NULL,
    doubted   BIGINT,
    probation BIGINT NOT NULL DEFAULT 0
);

INSERT INTO clock (believed) SELECT max(at) FROM (
    SELECT at FROM records WHERE seq = (SELECT max(seq) FROM records)
    UNION ALL SELECT seen FROM logins
    UNION ALL SELECT held FROM quarantine
) AS times HAVING count(*) > 0;

-- A login says where its avatar is.
DROP TABLE relays;

CREATE TABLE chosen_scripts (
    avatar  UUID NOT NULL,
    item    UUID NOT NULL,
    scripts BYTEA NOT NULL,
    PRIMARY KEY (avatar, item)
);

CREATE TABLE unchecked_items (
    avatar  UUID NOT NULL,
    item    UUID NOT NULL,
    was     UUID,
    is_worn BIGINT NOT NULL,
    PRIMARY KEY (avatar, item)
);

ALTER TABLE trips ADD COLUMN visited TEXT COLLATE "C";
CREATE INDEX trips_by_journey ON trips (began, number) WHERE visited IS NOT NULL;

ALTER TABLE consents ADD COLUMN terms TEXT COLLATE "C" NOT NULL DEFAULT '';

CREATE TABLE erased (
    key UUID PRIMARY KEY,
    at  BIGINT NOT NULL
);

CREATE TABLE mentions (
    avatar UUID NOT NULL,
    seq    BIGINT NOT NULL REFERENCES records ON DELETE CASCADE,
    PRIMARY KEY (avatar, seq)
);
CREATE INDEX mentions_by_record ON mentions (seq);

INSERT INTO mentions SELECT '00000000-0000-0000-0000-000000000000', seq FROM records ORDER BY seq DESC LIMIT 1;
