-- Outputs get every report but those that have only a `partial` mark.
ALTER TABLE reports ADD COLUMN for_outputs INTEGER NOT NULL DEFAULT 1;

-- `delivered` is the latest report that the receiver took. Each report up to `handled` was taken,
-- set aside or lost, or is not for outputs. `pending` counts those after it that are for outputs.
ALTER TABLE outputs ADD COLUMN handled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outputs ADD COLUMN pending INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outputs ADD COLUMN lost INTEGER NOT NULL DEFAULT 0;
-- The triggers below keep these two.
ALTER TABLE outputs ADD COLUMN set_aside INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outputs ADD COLUMN set_aside_bytes INTEGER NOT NULL DEFAULT 0;

UPDATE outputs SET handled = delivered, pending =
    (SELECT count(*) FROM reports WHERE query = outputs.query AND number > delivered);
UPDATE outputs SET lost =
    (SELECT last_number FROM queries WHERE id = outputs.query) - delivered - pending;

-- The reports that a receiver has refused for good.
CREATE TABLE set_aside (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    query INTEGER NOT NULL REFERENCES queries ON DELETE CASCADE,
    position INTEGER NOT NULL, -- of the output
    number INTEGER NOT NULL,
    refused_at INTEGER NOT NULL,
    cause TEXT NOT NULL,
    queued INTEGER NOT NULL DEFAULT 0, -- it is to be sent again
    message TEXT NOT NULL, -- as it was sent
    UNIQUE (query, position, number)
) STRICT;

CREATE INDEX set_aside_queue ON set_aside (query, position, number) WHERE queued;

CREATE TRIGGER set_aside_grows AFTER INSERT ON set_aside BEGIN
    UPDATE outputs
    SET set_aside = set_aside + 1, set_aside_bytes = set_aside_bytes + octet_length(new.message)
    WHERE query = new.query AND position = new.position;
END;

CREATE TRIGGER set_aside_shrinks AFTER DELETE ON set_aside BEGIN
    UPDATE outputs
    SET set_aside = set_aside - 1, set_aside_bytes = set_aside_bytes - octet_length(old.message)
    WHERE query = old.query AND position = old.position;
END;

PRAGMA user_version = 3;
