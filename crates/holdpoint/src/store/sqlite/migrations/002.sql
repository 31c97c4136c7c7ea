-- Whether the store has gone back in time. It has one row.
CREATE TABLE continuity (
    -- A random name, which the mark beside the file repeats. It is null until the store has a mark.
    id       TEXT,
    commits  INTEGER NOT NULL,
    -- Changes whenever `state` does. A commit that was worked out under another is refused.
    revision INTEGER NOT NULL,
    state    TEXT    NOT NULL
) STRICT;
INSERT INTO continuity VALUES (NULL, 0, 0, '{}');
