-- The streams that a query's labels have matched, so that those which do not come back are missed.
CREATE TABLE members (
    query INTEGER NOT NULL REFERENCES queries ON DELETE CASCADE,
    iri TEXT NOT NULL,
    PRIMARY KEY (query, iri)
) STRICT;

PRAGMA user_version = 2;
