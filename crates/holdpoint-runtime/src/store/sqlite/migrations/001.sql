-- The log: one row for each commit, holding its records as a JSON array. A thread's rows begin at its
-- `start`, and its `base` has the records before that.
CREATE TABLE records (
    thread   TEXT    NOT NULL,
    position INTEGER NOT NULL,
    format   INTEGER NOT NULL,
    body     TEXT    NOT NULL,
    UNIQUE (thread, position)
) STRICT;

-- Agents and tool lists, which records name by digest.
CREATE TABLE definitions (
    digest TEXT NOT NULL UNIQUE,
    body   TEXT NOT NULL
) STRICT;

-- Who did what and when. It is derived from the log, holds none of its content, and outlives it.
CREATE TABLE audit (
    number    INTEGER PRIMARY KEY,
    tenant    TEXT    NOT NULL,
    thread    TEXT    NOT NULL,
    position  INTEGER NOT NULL,
    time      INTEGER NOT NULL,
    action    TEXT    NOT NULL,
    is_vote   INTEGER NOT NULL,
    principal TEXT,
    via       TEXT,
    hold      TEXT,
    kind      TEXT,
    tool      TEXT,
    rule      TEXT
) STRICT;

-- API keys and console sessions, by the digests of their secrets.
CREATE TABLE keys (
    id         TEXT    NOT NULL PRIMARY KEY,
    digest     TEXT    NOT NULL UNIQUE,
    tenant     TEXT    NOT NULL,
    is_session INTEGER NOT NULL,
    parent     TEXT,
    expires_at INTEGER,
    body       TEXT    NOT NULL
) STRICT, WITHOUT ROWID;

-- What webhooks are owed. A number is never used twice, since a slow sender may still have it.
CREATE TABLE outbox (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    webhook    TEXT    NOT NULL,
    hold       TEXT    NOT NULL,
    is_closing INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    attempts   INTEGER NOT NULL,
    due_at     INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_by_due ON outbox (webhook, due_at);

-- The PostgreSQL store that this one has been copied to, after which no server may open it.
CREATE TABLE successor (
    id    TEXT NOT NULL PRIMARY KEY,
    place TEXT NOT NULL
) STRICT;

-- The remaining tables are indexes: all that they say follows from the log and from where its rows are.

CREATE TABLE threads (
    id         TEXT    NOT NULL PRIMARY KEY,
    tenant     TEXT    NOT NULL,
    owner      TEXT    NOT NULL,
    base       TEXT,
    start      INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    status     TEXT    NOT NULL,
    unstored   INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    wake_at    INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX threads_by_status ON threads (status, id) WHERE status != 'idle';
CREATE INDEX threads_by_base ON threads (base, start) WHERE base IS NOT NULL;
CREATE INDEX threads_by_owner ON threads (tenant, owner, id);
CREATE INDEX threads_by_wake ON threads (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX threads_finished ON threads (updated_at) WHERE status IN ('idle', 'failed');
CREATE INDEX threads_unstored ON threads (updated_at) WHERE unstored;

CREATE TABLE holds (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    tenant   TEXT NOT NULL,
    thread   TEXT NOT NULL,
    status   TEXT NOT NULL,
    agent    TEXT NOT NULL,
    kind     TEXT NOT NULL,
    tool     TEXT,
    rule     TEXT,
    deadline INTEGER
) STRICT;
CREATE INDEX holds_by_status ON holds (tenant, status);
CREATE INDEX holds_by_deadline ON holds (tenant, status, deadline) WHERE deadline IS NOT NULL;
CREATE INDEX holds_by_thread ON holds (thread);

-- Running totals, so that counting the open holds does not read them.
CREATE TABLE open_holds (
    tenant TEXT    NOT NULL,
    kind   TEXT    NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (tenant, kind)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER hold_added AFTER INSERT ON holds WHEN new.status = 'open' BEGIN
    INSERT INTO open_holds VALUES (new.tenant, new.kind, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER hold_changed AFTER UPDATE OF status ON holds WHEN (old.status = 'open') != (new.status = 'open') BEGIN
    INSERT INTO open_holds VALUES (new.tenant, new.kind, iif(new.status = 'open', 1, -1))
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER hold_removed AFTER DELETE ON holds WHEN old.status = 'open' BEGIN
    UPDATE open_holds SET count = count - 1 WHERE tenant = old.tenant AND kind = old.kind;
END;

-- Where each thread's rows first name a definition, so that it is erased with the last of them.
CREATE TABLE pins (
    thread   TEXT    NOT NULL,
    digest   TEXT    NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (thread, digest)
) STRICT, WITHOUT ROWID;
CREATE INDEX pins_by_digest ON pins (digest);

-- Digests of names that clients chose, such as idempotency keys.
CREATE TABLE names (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX names_by_thread ON names (thread);
