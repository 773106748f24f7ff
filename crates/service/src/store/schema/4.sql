-- Reports move to the log, and each query's numbers into its ledger. `migrate.rs` has done both
-- when this runs.
DROP TRIGGER set_aside_grows;
DROP TRIGGER set_aside_shrinks;
DROP TABLE reports;
DROP TABLE outputs;
DROP TABLE members;
ALTER TABLE queries DROP COLUMN since;
ALTER TABLE queries DROP COLUMN last_number;
ALTER TABLE queries DROP COLUMN bytes;
ALTER TABLE queries DROP COLUMN progress;
ALTER TABLE queries DROP COLUMN at_progress;
ALTER TABLE queries DROP COLUMN finished;

-- Each query's ledger in postcard, as it was when the log ended at the place in `snapshot`.
CREATE TABLE ledgers (
    query INTEGER PRIMARY KEY REFERENCES queries ON DELETE CASCADE,
    ledger BLOB NOT NULL
) STRICT;

-- It has one row. `log` is the key in the names of the log's files.
CREATE TABLE snapshot (
    log INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    byte INTEGER NOT NULL
) STRICT;
INSERT INTO snapshot VALUES (0, 0, 0);

-- The messages that a receiver has refused for good. One report may have made several.
CREATE TABLE refused (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    query INTEGER NOT NULL REFERENCES queries ON DELETE CASCADE,
    position INTEGER NOT NULL, -- among the registration's outputs
    number INTEGER NOT NULL,
    part INTEGER NOT NULL, -- among the report's messages
    refused_at INTEGER NOT NULL,
    cause TEXT NOT NULL,
    queued INTEGER NOT NULL DEFAULT 0, -- it is to be sent again
    route TEXT,
    message TEXT NOT NULL, -- as it was sent
    is_flawed INTEGER NOT NULL, -- it could not be made, and only shows what it was about
    UNIQUE (query, position, number, part)
) STRICT;
INSERT INTO refused
    SELECT id, query, position, number, 0, refused_at, cause, queued, NULL, message, 0 FROM set_aside;
DROP TABLE set_aside;
ALTER TABLE refused RENAME TO set_aside;
CREATE INDEX set_aside_queue ON set_aside (query, position, number, part) WHERE queued;

PRAGMA user_version = 4;
