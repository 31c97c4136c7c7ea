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

-- An entry of the audit trail names the key that was used, and need not be about a thread. One that is not has
-- its content in `detail`, as JSON. One without a tenant is about the whole store, and is in every tenant's trail.
ALTER TABLE audit RENAME TO old_audit;
CREATE TABLE audit (
    number      INTEGER PRIMARY KEY,
    tenant      TEXT,
    thread      TEXT,
    position    INTEGER NOT NULL,
    time        INTEGER NOT NULL,
    action      TEXT    NOT NULL,
    is_vote     INTEGER NOT NULL,
    principal   TEXT,
    via         TEXT,
    hold        TEXT,
    kind        TEXT,
    tool        TEXT,
    rule        TEXT,
    key_id      TEXT,
    key_made_by TEXT,
    detail      TEXT
) STRICT;
INSERT INTO audit SELECT *, NULL, NULL, NULL FROM old_audit;
DROP TABLE old_audit;

-- Who made a hold's call, if an agent that runs elsewhere did. Each caller may have only so many open.
ALTER TABLE holds ADD COLUMN caller TEXT;
CREATE INDEX open_holds_by_caller ON holds (tenant, caller) WHERE caller IS NOT NULL AND status = 'open';
