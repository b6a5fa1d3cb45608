-- A database as schema version 1 wrote it. Never edited: later versions must open it as it is.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE records (
    seq    INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    trip   BLOB,
    digest BLOB NOT NULL,
    hash   BLOB NOT NULL,
    salt   BLOB,
    entry  TEXT
) STRICT;
INSERT INTO records VALUES(3,1772366400000,NULL,X'd0231768343ad913a603191c04109c82bd75e80c6f386917e1c5871b907ec5bb',X'8dd6709d0debacbd44504ff180303c96d3b9929720367e9186fbbfb9c83a7f85',NULL,NULL);
INSERT INTO records VALUES(4,1803988800000,NULL,X'dd3faa456939b8bc89652b6f736c5b5ba9349ef8ad9c64f185a9b9804b8e4e72',X'51af5cc78c71a3dab2ae64671dfc3f28fa1254eeb5ac5d72fc43e0a77e8a07f8',NULL,NULL);
INSERT INTO records VALUES(5,1803988800000,NULL,X'f9b633e7af80fb710babf0d26e83a93f1c3994adb53a43c959b1724e9672740f',X'6b8cf215ec2c94e51c87a7118d1c862cd25d1968172a6c0b14c10a7c5a36c59f',NULL,NULL);
INSERT INTO records VALUES(6,1803988800000,NULL,X'c3b9f06b3ff7dd21c92d454f3be3ef097a2f52f3ef461ac3b067132db96dbb86',X'eb29889649077f1f3a05ad21fc9217909b09bb899037c7eaa7f5d954be629382',NULL,NULL);
INSERT INTO records VALUES(7,1803988800000,X'00000000000000000000000000000003',X'9d702e09decf532eb65c439293ae1a4f53f468ff48f90f2078b29d13acc45e12',X'1e72f7d97b1fc4c98f79d502258bc8d1b3be0519e7d33a896cc9320ac88b0dff',X'ab8e39b857d3ef0d6594eaa7e7c1168f','{"kind":"admission","trip":"00000000-0000-0000-0000-000000000003","avatar":"ada01111-2222-4333-8444-555566667777","name":"Ada Lace","direction":"arrival","from":"http://beta.example:8002/","to":"http://home.example:8002/"}');
INSERT INTO records VALUES(8,1803988800000,X'00000000000000000000000000000003',X'f1c4e7bedccef937f8327e2b512efeb671dd7797decb582f1fa90598b5eea6a3',X'b9b62ea0fbe500d46ee7dcd5780d354b38a31f4502045de1b9a75e951cd64e80',X'e72e8311757afee6ab3806fbbf7b30a1','{"kind":"vetting","trip":"00000000-0000-0000-0000-000000000003","verdict":"clean"}');
INSERT INTO records VALUES(9,1803988800000,X'00000000000000000000000000000003',X'fae4a2a6d855ca63ff1ce9f7809c4f7840183e8ca606b38935fe58ee2b90b8cc',X'f9c91688032204202fc3f0cf8b6544b90a88cb47c66fedbec18abffc26f8eac9',X'8a5f090fe6729a9bd7256f7093cbc786','{"kind":"end","trip":"00000000-0000-0000-0000-000000000003","outcome":"arrived"}');
INSERT INTO records VALUES(10,1803988800000,X'00000000000000000000000000000003',X'9645d630f4c1c9ee2435cc3b120f4b3d8e8de26b076e7f8e808946d2a6f74016',X'152dc9d975614bf8475967f34497ac99ffb8e49ef99732b00736ebb3b54f9eb8',X'a31f0ed2c435155fedb2e1221bad1f1e','{"kind":"release","trip":"00000000-0000-0000-0000-000000000003","avatar":"ada01111-2222-4333-8444-555566667777","detail":{"number":1,"item":"00000000-0000-0000-0000-00000000004d","name":"Hat","sha256":"c5295568e8e9aa10bbc8f9a84682c24fbd28758d3ce7790c2331a2fa87f0f7fc"}}');
INSERT INTO records VALUES(11,1803988800000,NULL,X'cc9dc84f204167f8589e5a63db581e3f1d25585e433aa495ce74ea8a8b2f1515',X'27e9819efc9180ad3d6de230032c9cb6541237fe06ea2a899c02c6574e4ce1d5',X'03435c8dc90ef8c6d128a82b6010e4f0','{"kind":"retention","detail":{"records":[[1,3]],"faults":0,"signature":{"key":"3059301306072a8648ce3d020106082a8648ce3d03010703420004b9566083a5b8ce2bee45df9a18d44d73d570aee0a12bbe56192f38f4bed6bb7b7daca8fe8750e9817b48f0409fafe1e7fd14df08420032454f1d7de3bbcf67eb","value":"30450220500bc4c7840819c41a98a1dedfdc3e3f321cf0dbdd8c39dd1d7c67edb631380102210094b0eb9d8b11766aff8dfe8c488d9dc59197f8599a0d1fea739de755c8867f5c"}}}');
INSERT INTO records VALUES(12,1803988800000,NULL,X'8477614fd9dd5c700a5634c5f12bc1d26ace2964a8e7272fb3c5ebc14f9dca44',X'b5285cbfca88d4b9e8e6f1298492338eb25ad171d7a08bca4969cb927848fb62',X'ca854574af6a7118f32f4b8d86bb4bdb','{"kind":"erasure","detail":{"records":[[4,6]],"faults":0,"signature":{"key":"3059301306072a8648ce3d020106082a8648ce3d03010703420004b9566083a5b8ce2bee45df9a18d44d73d570aee0a12bbe56192f38f4bed6bb7b7daca8fe8750e9817b48f0409fafe1e7fd14df08420032454f1d7de3bbcf67eb","value":"3045022100e0e30ac4c3c1d95c9a7fc26d92c1bbdc76f5d735ffb629ea63c7258454cf079402203c4e3517da7e8a52d0f7159a487186f22ab80ea886cffff1ff690f89d3f1910b"}}}');
CREATE TABLE checkpoints (
    seq       INTEGER NOT NULL,
    hash      BLOB NOT NULL,
    at        INTEGER NOT NULL,
    key       BLOB NOT NULL,
    signature BLOB NOT NULL,
    PRIMARY KEY (seq, hash)
) STRICT;
INSERT INTO checkpoints VALUES(12,X'b5285cbfca88d4b9e8e6f1298492338eb25ad171d7a08bca4969cb927848fb62',1803988800000,X'3059301306072a8648ce3d020106082a8648ce3d03010703420004b9566083a5b8ce2bee45df9a18d44d73d570aee0a12bbe56192f38f4bed6bb7b7daca8fe8750e9817b48f0409fafe1e7fd14df08420032454f1d7de3bbcf67eb',X'304502200e99f6d03e1d0cda2b72d35d233935a8a58a4975d2c618472f275d68dd85f36a022100a73c9953e27b9620a00df6803a8696c6613dafc0d9ddb1d1c11349216ab07883');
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
INSERT INTO trips VALUES(7,X'00000000000000000000000000000003',1803988800000,1803988800000,X'ada01111222243338444555566667777','Ada Lace',NULL,'arrival','http://beta.example:8002/','http://home.example:8002/',NULL,'arrived','clean',NULL,NULL,NULL,NULL,'beta.example:8002','home.example:8002');
CREATE TABLE scrub_due (
    seq INTEGER PRIMARY KEY
) STRICT;
CREATE TABLE spent (
    trip    BLOB PRIMARY KEY,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO spent VALUES(X'00000000000000000000000000000003',1803988800000);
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
INSERT INTO logins VALUES(X'08d8cd5c54108e625c07519d95c3fadf145f9fbe6b1ae6d907b6e2ae5a63778e',1803988800000,X'ada01111222243338444555566667777','Ada Lace','http://beta.example:8002/',X'00000000000000000000000000000002',0,'["http://beta.example:8002/"]');
CREATE TABLE snapshots (
    session     BLOB NOT NULL PRIMARY KEY REFERENCES logins ON DELETE CASCADE,
    trip        BLOB NOT NULL,
    avatar_data BLOB NOT NULL
) STRICT;
INSERT INTO snapshots VALUES(X'08d8cd5c54108e625c07519d95c3fadf145f9fbe6b1ae6d907b6e2ae5a63778e',X'00000000000000000000000000000003',X'776f726e');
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
INSERT INTO quarantine VALUES(1,1803988800000,1803988800000,X'00000000000000000000000000000003',X'ada01111222243338444555566667777',X'0000000000000000000000000000004d','Hat','planted',X'3c6861742f3e');
CREATE TABLE written_outside (
    avatar BLOB NOT NULL,
    item   BLOB NOT NULL,
    PRIMARY KEY (avatar, item)
) STRICT, WITHOUT ROWID;
INSERT INTO written_outside VALUES(X'ada01111222243338444555566667777',X'0000000000000000000000000000004d');
CREATE TABLE relays (
    avatar BLOB PRIMARY KEY,
    grid   TEXT NOT NULL,
    seen   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO relays VALUES(X'ada01111222243338444555566667777','http://beta.example:8002/',1803988800000);
CREATE TABLE always_vet (
    avatar BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;
INSERT INTO always_vet VALUES(X'ada01111222243338444555566667777');
CREATE TABLE consents (
    avatar BLOB NOT NULL,
    home   TEXT NOT NULL,
    given  INTEGER NOT NULL,
    PRIMARY KEY (avatar, home)
) STRICT, WITHOUT ROWID;
INSERT INTO consents VALUES(X'ada01111222243338444555566667777','beta.example:8002',1803988800000);
CREATE TABLE short_ids (
    id    INTEGER PRIMARY KEY,
    freed INTEGER
) STRICT;
CREATE INDEX short_ids_by_rest ON short_ids (freed);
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
INSERT INTO links VALUES(1,X'00000000000000000000000000000008','http://beta.example:8002/',X'00000000000000000000000000000009','Docks');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('quarantine',1);
CREATE INDEX records_by_trip ON records (trip) WHERE trip IS NOT NULL;
CREATE INDEX trips_by_time    ON trips (began, number, direction, outcome, verdict, name);
CREATE INDEX trips_by_avatar  ON trips (avatar, began) WHERE avatar IS NOT NULL;
CREATE INDEX trips_by_verdict ON trips (verdict, began) WHERE verdict IS NOT NULL;
CREATE INDEX trips_by_outcome ON trips (outcome, began);
CREATE INDEX trips_by_home    ON trips (home_key, began) WHERE home_key IS NOT NULL;
CREATE INDEX trips_by_origin  ON trips (origin_key, began) WHERE origin_key IS NOT NULL;
CREATE INDEX trips_by_target  ON trips (target_key, began) WHERE target_key IS NOT NULL;
CREATE INDEX logins_by_avatar ON logins (avatar);
CREATE INDEX logins_abroad    ON logins (avatar) WHERE abroad_at IS NOT NULL;
CREATE INDEX quarantine_by_trip   ON quarantine (trip);
CREATE INDEX quarantine_by_avatar ON quarantine (avatar);
COMMIT;
PRAGMA user_version = 1;
