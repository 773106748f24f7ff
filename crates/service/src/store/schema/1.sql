-- Times are microseconds since the epoch.
CREATE TABLE queries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    iri TEXT NOT NULL UNIQUE,
    registration TEXT NOT NULL, -- JSON, as the HTTP API takes it
    since INTEGER NOT NULL,
    last_number INTEGER NOT NULL,
    bytes INTEGER NOT NULL DEFAULT 0, -- of all its reports so far, deleted or not
    progress INTEGER, -- every report before this time is stored
    at_progress INTEGER NOT NULL DEFAULT 0, -- and so are this many at that time
    finished INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE reports (
    query INTEGER NOT NULL REFERENCES queries ON DELETE CASCADE,
    number INTEGER NOT NULL,
    start INTEGER NOT NULL, -- the query's bytes before this report
    line TEXT NOT NULL, -- in the jsonl format
    PRIMARY KEY (query, number)
) STRICT;

CREATE TABLE outputs (
    query INTEGER NOT NULL REFERENCES queries ON DELETE CASCADE,
    position INTEGER NOT NULL, -- among the registration's outputs
    delivered INTEGER NOT NULL,
    PRIMARY KEY (query, position)
) STRICT;

-- A new query under an old name goes on counting, so that no reader takes its reports for repeats.
CREATE TABLE dropped (
    iri TEXT PRIMARY KEY,
    last_number INTEGER NOT NULL
) STRICT;

PRAGMA user_version = 1;
