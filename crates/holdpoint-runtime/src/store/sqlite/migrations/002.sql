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

-- The tokens that models have used on each day in UTC, counted from 1970. It has no other index, so that a reply
-- changes one page.
CREATE TABLE token_usage (
    tenant           TEXT    NOT NULL,
    day              INTEGER NOT NULL,
    agent            TEXT    NOT NULL,
    provider         TEXT    NOT NULL,
    model            TEXT    NOT NULL,
    caller           TEXT    NOT NULL,
    replies          INTEGER NOT NULL,
    input_tokens     INTEGER NOT NULL,
    cached_tokens    INTEGER NOT NULL,
    output_tokens    INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    PRIMARY KEY (tenant, day, agent, provider, model, caller)
) STRICT, WITHOUT ROWID;

-- An entry of the audit trail need not be about a thread. One without a tenant is about the whole store, and is in
-- every tenant's trail. No column ever changes, but that an erasure sets `salt` and `content` to null.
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
    detail      TEXT,
    call        TEXT,
    outcome     TEXT,
    attempt     INTEGER,
    is_migrated INTEGER NOT NULL DEFAULT 0,
    digest      TEXT,
    serial      INTEGER,
    last_seal   INTEGER,
    signed_by   TEXT,
    signature   TEXT,
    salt        TEXT,
    content     TEXT
) STRICT;
INSERT INTO audit (
    number, tenant, thread, position, time, action, is_vote, principal, via, hold, kind, tool, rule, is_migrated
) SELECT *, 1 FROM old_audit;
DROP TABLE old_audit;
CREATE INDEX audit_by_call ON audit (thread, call);

-- Each is a JWS that lists one tenant's entries from `first` to `last`, and names that tenant's seal before it.
CREATE TABLE audit_seals (
    first  INTEGER PRIMARY KEY,
    last   INTEGER NOT NULL UNIQUE,
    tenant TEXT,
    seal   TEXT    NOT NULL
) STRICT;
CREATE INDEX audit_seals_by_tenant ON audit_seals (tenant, first);

-- The threads of format 1 whose entries have yet to be signed, and filled in from their logs.
CREATE TABLE audit_backlog (
    thread TEXT NOT NULL,
    tenant TEXT NOT NULL,
    PRIMARY KEY (thread, tenant)
) STRICT, WITHOUT ROWID;
INSERT INTO audit_backlog SELECT id, tenant FROM threads UNION SELECT thread, tenant FROM audit;

-- The responses that clients can list. `model` is a digest of the name that the request gave.
CREATE TABLE runs (
    thread  TEXT    NOT NULL,
    id      TEXT    NOT NULL,
    tenant  TEXT    NOT NULL,
    owner   TEXT    NOT NULL,
    model   TEXT    NOT NULL,
    started INTEGER NOT NULL,
    PRIMARY KEY (thread, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_by_owner ON runs (tenant, owner, started, id);
CREATE INDEX runs_by_model ON runs (tenant, owner, model, started, id);
CREATE TRIGGER runs_removed AFTER DELETE ON threads BEGIN
    DELETE FROM runs WHERE thread = old.id;
END;

-- The deleted threads whose entries still have content, for retention to find.
CREATE TABLE deleted_threads (
    thread     TEXT    NOT NULL,
    tenant     TEXT    NOT NULL,
    unstored   INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (thread, tenant)
) STRICT, WITHOUT ROWID;
CREATE INDEX deleted_threads_by_age ON deleted_threads (updated_at);
CREATE INDEX deleted_threads_unstored ON deleted_threads (updated_at) WHERE unstored;

-- Who made a hold's call, if an agent that runs elsewhere did. Each caller may have only so many open.
ALTER TABLE holds ADD COLUMN caller TEXT;
CREATE INDEX open_holds_by_caller ON holds (tenant, caller) WHERE caller IS NOT NULL AND status = 'open';

-- Whom an open hold waits for: its approvers as a JSON list, which is empty for anyone, less the people in `barred`.
-- The holds of format 1 are for anyone until the upgrade has read their logs.
ALTER TABLE holds ADD COLUMN audience TEXT;
ALTER TABLE holds ADD COLUMN barred TEXT;
UPDATE holds SET audience = '[]' WHERE status = 'open';
CREATE INDEX holds_by_audience ON holds (tenant, audience) WHERE audience IS NOT NULL;
CREATE INDEX urgent_holds_by_audience ON holds (tenant, audience, deadline)
WHERE audience IS NOT NULL AND deadline IS NOT NULL;

-- A notice may also tell of a reminder or an escalation.
ALTER TABLE outbox ADD COLUMN event TEXT NOT NULL DEFAULT 'hold.opened';
UPDATE outbox SET event = 'hold.closed' WHERE is_closing;
ALTER TABLE outbox DROP COLUMN is_closing;

-- With `threads_finished`, it lists threads by their last activity. A running thread is in neither, so its commits
-- change no index. The `+` keeps a query that repeats this condition from choosing `threads_by_status`.
CREATE INDEX threads_paused ON threads (updated_at)
WHERE status != 'running' AND status != 'failed' AND +status != 'idle';

-- What a search for threads reads: the user messages of one record. It has no other index, so that they change one page.
CREATE TABLE thread_texts (
    thread   TEXT    NOT NULL,
    position INTEGER NOT NULL,
    tenant   TEXT    NOT NULL,
    owner    TEXT    NOT NULL,
    agent    TEXT    NOT NULL,
    text     TEXT    NOT NULL,
    PRIMARY KEY (thread, position)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER thread_texts_removed AFTER DELETE ON threads BEGIN
    DELETE FROM thread_texts WHERE thread = old.id;
END;

-- A long thread's state between two turns. A model then needed nothing from before `context_start`.
CREATE TABLE snapshots (
    thread        TEXT    NOT NULL,
    position      INTEGER NOT NULL,
    context_start INTEGER NOT NULL,
    format        INTEGER NOT NULL,
    state         TEXT    NOT NULL,
    PRIMARY KEY (thread, position)
) STRICT;
CREATE TRIGGER snapshots_removed AFTER DELETE ON threads BEGIN
    DELETE FROM snapshots WHERE thread = old.id;
END;

-- The Slack messages that show open holds, each with the digest of what it shows.
CREATE TABLE slack_messages (
    thread  TEXT NOT NULL,
    hold    TEXT NOT NULL,
    webhook TEXT NOT NULL,
    channel TEXT NOT NULL,
    ts      TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (thread, hold, webhook)
) STRICT, WITHOUT ROWID;
-- A deletion commits no record, and so would leave no notice.
CREATE TRIGGER slack_messages_orphaned AFTER DELETE ON threads BEGIN
    INSERT INTO outbox (webhook, hold, event, position, attempts, due_at)
    SELECT webhook, hold, 'hold.changed', 0, 0, 0 FROM slack_messages WHERE thread = old.id;
END;

-- When each Slack channel or incoming webhook may next be sent a notice.
CREATE TABLE slack_turns (destination TEXT NOT NULL PRIMARY KEY, free_at INTEGER NOT NULL) STRICT;

-- The digest of the configuration that was loaded last. It has one row at most.
CREATE TABLE configuration (id INTEGER PRIMARY KEY, digest TEXT NOT NULL) STRICT;

-- What each budget has spent for each key: the sum of its `charges`. Amounts are decimal numbers as text, to be exact.
CREATE TABLE budgets (
    tenant  TEXT    NOT NULL,
    name    TEXT    NOT NULL,
    key     TEXT    NOT NULL,
    total   TEXT    NOT NULL,
    -- When its last charge leaves the window.
    ends_at INTEGER NOT NULL,
    PRIMARY KEY (tenant, name, key)
) STRICT, WITHOUT ROWID;
CREATE TABLE charges (
    tenant TEXT    NOT NULL,
    name   TEXT    NOT NULL,
    key    TEXT    NOT NULL,
    time   INTEGER NOT NULL,
    call   TEXT    NOT NULL,
    amount TEXT    NOT NULL,
    PRIMARY KEY (tenant, name, key, time, call)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER budget_removed AFTER DELETE ON budgets BEGIN
    DELETE FROM charges WHERE tenant = old.tenant AND name = old.name AND key = old.key;
END;

-- Grants, by the holds that they were given on. One that other threads can use has a `body`, and its uses are counted here.
CREATE TABLE grants (
    id         TEXT    NOT NULL PRIMARY KEY,
    tenant     TEXT    NOT NULL,
    thread     TEXT    NOT NULL,
    owner      TEXT    NOT NULL,
    scope      TEXT    NOT NULL,
    expires_at INTEGER,
    uses       INTEGER,
    used       INTEGER NOT NULL,
    body       TEXT
) STRICT;
CREATE INDEX grants_by_thread ON grants (thread);
CREATE INDEX shared_grants ON grants (tenant, owner, scope) WHERE body IS NOT NULL;
CREATE TRIGGER thread_removed AFTER DELETE ON threads BEGIN
    DELETE FROM grants WHERE thread = old.id;
END;
-- The remembered approvals of format 1. A list leaves out those that their logs have revoked.
INSERT OR IGNORE INTO grants
SELECT h.id, t.tenant, t.id, t.owner, '', NULL, NULL, 0, NULL
FROM records r JOIN holds h ON h.thread = r.thread JOIN threads t ON t.id = r.thread
WHERE instr(r.body, '"grant_made"') AND instr(r.body, '"grant_made":{"hold":"' || h.id);

-- Each MCP server's sign-in, or its need of one. `identity` is a digest of the server's URL.
CREATE TABLE mcp_sign_ins (
    server     TEXT    NOT NULL,
    identity   TEXT    NOT NULL,
    -- A random number for each set of tokens, or 0 if there has been none.
    revision   INTEGER NOT NULL,
    -- Encrypted, under a key that is not in the store.
    tokens     TEXT,
    -- Who signed in and where, with any replaced tokens still encrypted, and what is wrong now. Both are JSON.
    about      TEXT,
    problem    TEXT,
    -- Until when no other refresh may begin, or 0 if the last one has succeeded.
    busy_until INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    PRIMARY KEY (server, identity)
) STRICT;

-- The sign-ins that have lately been begun. `id` is a digest of OAuth's `state`.
CREATE TABLE mcp_sign_in_attempts (
    id         TEXT    NOT NULL PRIMARY KEY,
    server     TEXT    NOT NULL,
    -- As JSON.
    author     TEXT    NOT NULL,
    -- Encrypted, like the tokens.
    consent    TEXT    NOT NULL,
    status     TEXT    NOT NULL,
    error      TEXT,
    expires_at INTEGER NOT NULL
) STRICT;
