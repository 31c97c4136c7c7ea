CREATE TABLE continuity (
    revision   bigint NOT NULL,
    state      text   NOT NULL,
    -- Where a node last found the store, as `current_place` gives it.
    place      text[],
    -- The transaction that wrote this row. In a restored dump, the row's `xmin` is another.
    written_by xid,
    -- What the nodes have said since the store was last found in another place, as JSON.
    roll_call  text
);
INSERT INTO continuity (revision, state) VALUES (0, '{}');

-- Commits are counted in many rows, so that none waits for another. A count never falls, unless commits are lost.
CREATE TABLE commit_counts (
    slot  integer PRIMARY KEY,
    count bigint NOT NULL
) WITH (fillfactor = 10);
INSERT INTO commit_counts SELECT slot, 0 FROM generate_series(0, 127) slot;

-- Gives the slot and its new count. It fails if the writer's knowledge of `continuity` is out of date.
CREATE FUNCTION count_commit(_revision bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _own     integer := pg_backend_pid() % 64;
    _counted bigint[];
BEGIN
    UPDATE commit_counts SET count = count + 1
    WHERE slot = coalesce(
        (SELECT slot FROM commit_counts WHERE slot >= _own ORDER BY slot LIMIT 1 FOR UPDATE SKIP LOCKED), _own
    ) RETURNING ARRAY[slot, count] INTO _counted;
    -- Only once it has the slot, so that whoever has changed the row can wait for the commits that did not see that.
    PERFORM FROM continuity WHERE revision = _revision AND xmin = written_by;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'the row of continuity has changed';
    END IF;
    RETURN _counted;
END $$;

-- The cluster, its timeline, the base backup that it began as, and the database. A part that this role or service
-- may not see is null, and is not compared.
CREATE FUNCTION current_place() RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _place text[];
    _part  text;
    _query text;
BEGIN
    FOREACH _query IN ARRAY ARRAY[
        'SELECT system_identifier FROM pg_control_system()',
        'SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)',
        -- A base backup that is started without recovery.signal stays on its timeline.
        $query$
            SELECT coalesce(encode(pg_read_binary_file('backup_label.old', 0, 80, true), 'hex'), '')
        $query$,
        'SELECT oid FROM pg_database WHERE datname = current_database()'
    ] LOOP
        BEGIN
            EXECUTE _query INTO _part;
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
            OR object_not_in_prerequisite_state THEN
            _part := NULL;
        END;
        _place := array_append(_place, _part);
    END LOOP;
    RETURN _place;
END $$;

ALTER TABLE audit
    ALTER tenant DROP NOT NULL,
    ALTER thread DROP NOT NULL,
    ADD key_id text,
    ADD key_made_by text,
    ADD detail text,
    ADD call text COLLATE "C",
    ADD outcome text,
    ADD attempt bigint,
    ADD is_migrated boolean NOT NULL DEFAULT true,
    ADD digest text,
    ADD serial bigint,
    ADD last_seal bigint,
    ADD signed_by text,
    ADD signature text,
    ADD salt text,
    ADD content text;
ALTER TABLE audit ALTER is_migrated SET DEFAULT false;
DROP INDEX audit_by_thread;
CREATE INDEX audit_by_call ON audit (thread, call);

-- Each is a JWS that lists one tenant's entries from `first` to `last`, and names that tenant's seal before it.
CREATE TABLE audit_seals (
    first  bigint PRIMARY KEY,
    last   bigint NOT NULL UNIQUE,
    tenant text,
    seal   text   NOT NULL
);
CREATE INDEX audit_seals_by_tenant ON audit_seals (tenant, first);

-- Numbers do not commit in order. This waits out the transactions that may have drawn a lower one than the highest,
-- as `CREATE INDEX CONCURRENTLY` would, and makes none of them wait.
CREATE FUNCTION settled_audit_number() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _number  bigint := (SELECT max(number) FROM audit WHERE number <= (SELECT last_value FROM audit_number_seq));
    _writers text[] := ARRAY (
        SELECT virtualtransaction FROM pg_locks WHERE relation = 'audit'::regclass AND mode = 'RowExclusiveLock'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    );
BEGIN
    FOR _look IN 1..50 LOOP
        IF NOT EXISTS (SELECT FROM pg_locks WHERE virtualtransaction = ANY (_writers)) THEN
            RETURN _number;
        END IF;
        PERFORM pg_sleep(0.015);
    END LOOP;
    RAISE 'a transaction that writes to the audit trail has not ended';
END $$;

-- The threads of format 1 whose entries have yet to be signed, and filled in from their logs.
CREATE TABLE audit_backlog (
    thread text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    PRIMARY KEY (thread, tenant)
);
INSERT INTO audit_backlog SELECT id, tenant COLLATE "C" FROM threads UNION SELECT thread, tenant FROM audit;

-- With `finished_at`, it lists threads by their last activity. Both are null while a thread runs.
ALTER TABLE threads ADD COLUMN paused_at bigint
GENERATED ALWAYS AS (CASE WHEN status NOT IN ('running', 'idle', 'failed') THEN updated_at END) STORED;
CREATE INDEX threads_paused ON threads (paused_at, id) WHERE paused_at IS NOT NULL;

-- What a search for threads reads: the user messages of one record.
CREATE TABLE thread_texts (
    thread   text COLLATE "C" NOT NULL REFERENCES threads ON DELETE CASCADE,
    position bigint           NOT NULL,
    tenant   text COLLATE "C" NOT NULL,
    owner    text COLLATE "C" NOT NULL,
    agent    text COLLATE "C" NOT NULL,
    text     text COLLATE "C" NOT NULL,
    PRIMARY KEY (thread, position)
);

-- A long thread's state between two turns. A model then needed nothing from before `context_start`.
CREATE TABLE snapshots (
    thread        text COLLATE "C" NOT NULL REFERENCES threads ON DELETE CASCADE,
    position      bigint           NOT NULL,
    context_start bigint           NOT NULL,
    format        bigint           NOT NULL,
    state         text             NOT NULL,
    PRIMARY KEY (thread, position)
);

-- The deleted threads whose entries still have content, for retention to find.
CREATE TABLE deleted_threads (
    thread     text COLLATE "C" NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    unstored   boolean          NOT NULL,
    updated_at bigint           NOT NULL,
    PRIMARY KEY (thread, tenant)
);
CREATE INDEX deleted_threads_by_age ON deleted_threads (updated_at);
CREATE INDEX deleted_threads_unstored ON deleted_threads (updated_at) WHERE unstored;

-- The responses that clients can list. `model` is a digest of the name that the request gave.
CREATE TABLE runs (
    thread  text COLLATE "C" NOT NULL REFERENCES threads ON DELETE CASCADE,
    id      text COLLATE "C" NOT NULL,
    tenant  text COLLATE "C" NOT NULL,
    owner   text COLLATE "C" NOT NULL,
    model   text COLLATE "C" NOT NULL,
    started bigint           NOT NULL,
    PRIMARY KEY (thread, id)
);
CREATE INDEX runs_by_owner ON runs (tenant, owner, started, id);
CREATE INDEX runs_by_model ON runs (tenant, owner, model, started, id);

-- `_entries` is a list of objects that have the table's columns.
CREATE FUNCTION add_to_audit(_tenant text, _entries jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit (
        tenant, thread, position, time, action, is_vote, principal, via, hold, kind, tool, rule,
        key_id, key_made_by, detail, call, outcome, attempt, digest, serial, last_seal, signed_by, signature, salt,
        content
    )
    SELECT _tenant, thread, new.position, new.time, action, is_vote, principal, via, hold, kind, tool, rule,
        key_id, key_made_by, detail, new.call, outcome, attempt, digest, serial, last_seal, signed_by, signature, salt,
        content
    FROM jsonb_populate_recordset(NULL::audit, _entries) new;
END $$;

-- The tokens that models have used on each day in UTC, counted from 1970. A sum may be spread over several rows.
CREATE TABLE token_usage (
    tenant           text COLLATE "C" NOT NULL,
    day              bigint           NOT NULL,
    agent            text COLLATE "C" NOT NULL,
    provider         text COLLATE "C" NOT NULL,
    model            text COLLATE "C" NOT NULL,
    caller           text COLLATE "C" NOT NULL,
    slot             bigint GENERATED BY DEFAULT AS IDENTITY,
    replies          bigint           NOT NULL,
    input_tokens     bigint           NOT NULL,
    cached_tokens    bigint           NOT NULL,
    output_tokens    bigint           NOT NULL,
    reasoning_tokens bigint           NOT NULL,
    PRIMARY KEY (tenant, day, agent, provider, model, caller, slot)
) WITH (fillfactor = 70);

-- Each of `_rows` goes to a row that no other commit has locked, or to a new one, so none waits.
CREATE FUNCTION add_usage(_rows jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new token_usage;
BEGIN
    FOR _new IN SELECT * FROM jsonb_populate_recordset(NULL::token_usage, _rows) LOOP
        UPDATE token_usage SET
            replies = replies + _new.replies,
            input_tokens = input_tokens + _new.input_tokens,
            cached_tokens = cached_tokens + _new.cached_tokens,
            output_tokens = output_tokens + _new.output_tokens,
            reasoning_tokens = reasoning_tokens + _new.reasoning_tokens
        WHERE (tenant, day, agent, provider, model, caller, slot) = (
            SELECT tenant, day, agent, provider, model, caller, slot FROM token_usage
            WHERE (tenant, day, agent, provider, model, caller)
                = (_new.tenant, _new.day, _new.agent, _new.provider, _new.model, _new.caller)
            LIMIT 1 FOR UPDATE SKIP LOCKED
        );
        IF NOT FOUND THEN
            INSERT INTO token_usage VALUES (
                _new.tenant, _new.day, _new.agent, _new.provider, _new.model, _new.caller, DEFAULT,
                _new.replies, _new.input_tokens, _new.cached_tokens, _new.output_tokens, _new.reasoning_tokens
            );
        END IF;
    END LOOP;
END $$;

-- A range of the names that the attempts of like requests have: `REQUEST/TIME/NUMBER/RUN`.
CREATE FUNCTION like_attempts(_tenant text, _low text, _high text, _only_retries boolean)
RETURNS SETOF names LANGUAGE sql STABLE AS $$
    SELECT * FROM holdpoint.names
    WHERE tenant = _tenant AND name >= _low AND name < _high AND NOT (_only_retries AND name LIKE '%/0/%')
$$;

-- Fails unless each range has as many names as the writer saw. The lock keeps that so until the commit.
-- First attempts only look for retries, so they need not wait for each other.
CREATE FUNCTION check_attempts(_tenant text, _preconditions jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _seen record;
BEGIN
    FOR _seen IN
        SELECT * FROM jsonb_to_recordset(_preconditions) AS (low text, high text, only_retries boolean, count bigint)
    LOOP
        IF _seen.only_retries THEN
            PERFORM pg_advisory_xact_lock_shared(1213156421, hashtext(_seen.high));
        ELSE
            PERFORM pg_advisory_xact_lock(1213156421, hashtext(_seen.high));
        END IF;
        IF (SELECT count(*) FROM like_attempts(_tenant, _seen.low, _seen.high, _seen.only_retries)) != _seen.count THEN
            RAISE unique_violation USING MESSAGE = 'a like request came first';
        END IF;
    END LOOP;
END $$;

-- Who made a hold's call, if an agent that runs elsewhere did. Each caller may have only so many open.
ALTER TABLE holds ADD caller text COLLATE "C";
CREATE INDEX open_holds_by_caller ON holds (tenant, caller) WHERE caller IS NOT NULL AND status = 'open';

-- Whom an open hold waits for: its approvers as a JSON list, which is empty for anyone, less the people in `barred`.
-- The holds of format 1 are for anyone until the upgrade has read their logs.
ALTER TABLE holds ADD audience text COLLATE "C", ADD barred text COLLATE "C";
UPDATE holds SET audience = '[]' WHERE status = 'open';
CREATE INDEX holds_by_audience ON holds (tenant, audience, seq) WHERE audience IS NOT NULL;
CREATE INDEX urgent_holds_by_audience ON holds (tenant, audience, deadline, seq)
WHERE audience IS NOT NULL AND deadline IS NOT NULL;

-- Fails if the caller has `ceiling` open holds. The commits that add one wait for each other, so none slips past.
CREATE FUNCTION check_hold_limit(_tenant text, _caller text, _limit jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (_limit -> 'is_held')::boolean THEN
        PERFORM pg_advisory_xact_lock(1213156422, hashtext(_tenant || '/' || _caller));
    END IF;
    IF (SELECT count(*) FROM holds WHERE tenant = _tenant AND caller = _caller AND status = 'open')
        >= (_limit -> 'ceiling')::bigint THEN
        RAISE SQLSTATE 'HP001' USING MESSAGE = _limit ->> 'setting';
    END IF;
END $$;

CREATE TABLE budgets (
    tenant  text COLLATE "C" NOT NULL,
    name    text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    total   text             NOT NULL,
    ends_at bigint           NOT NULL,
    PRIMARY KEY (tenant, name, key)
) WITH (fillfactor = 50);
CREATE TABLE charges (
    tenant text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    key    text COLLATE "C" NOT NULL,
    time   bigint           NOT NULL,
    call   text COLLATE "C" NOT NULL,
    amount text             NOT NULL,
    PRIMARY KEY (tenant, name, key, time, call),
    FOREIGN KEY (tenant, name, key) REFERENCES budgets ON DELETE CASCADE
);

-- Fails with what is left of each account that has no room for its new charges. An account's row is its lock.
CREATE FUNCTION change_accounts(_tenant text, _accounts jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _account   record;
    _charge    record;
    _total     numeric;
    _added     numeric;
    _index     integer := 0;
    _overspent jsonb   := '[]';
BEGIN
    FOR _account IN
        SELECT * FROM jsonb_to_recordset(_accounts)
            AS (name text, key text, max numeric, since bigint, ends_at bigint, removed jsonb, added jsonb)
    LOOP
        INSERT INTO budgets VALUES (_tenant, _account.name, _account.key, '0', _account.ends_at)
        ON CONFLICT (tenant, name, key) DO UPDATE SET ends_at = greatest(budgets.ends_at, excluded.ends_at)
        RETURNING total::numeric INTO _total;
        WITH expired AS (
            DELETE FROM charges
            WHERE tenant = _tenant AND name = _account.name AND key = _account.key AND time <= _account.since
            RETURNING amount
        ) SELECT _total - coalesce(sum(amount::numeric), 0) INTO _total FROM expired;
        FOR _charge IN SELECT * FROM jsonb_to_recordset(_account.removed) AS (call text, time bigint, amount numeric) LOOP
            DELETE FROM charges
            WHERE tenant = _tenant AND name = _account.name AND key = _account.key
                AND time = _charge.time AND call = _charge.call;
            _total := _total - CASE WHEN FOUND THEN _charge.amount ELSE 0 END;
        END LOOP;
        WITH added AS (
            INSERT INTO charges
            SELECT _tenant, _account.name, _account.key, new.time, call, amount
            FROM jsonb_to_recordset(_account.added) AS new (call text, time bigint, amount text)
            RETURNING amount
        ) SELECT sum(amount::numeric) INTO _added FROM added;
        IF _total + _added > _account.max THEN
            _overspent := _overspent || jsonb_build_array(jsonb_build_array(_index, (_account.max - _total)::text));
        END IF;
        UPDATE budgets SET total = (_total + coalesce(_added, 0))::text
        WHERE tenant = _tenant AND name = _account.name AND key = _account.key;
        _index := _index + 1;
    END LOOP;
    IF _overspent != '[]' THEN
        RAISE SQLSTATE 'HP002' USING MESSAGE = _overspent::text;
    END IF;
END $$;

CREATE TABLE grants (
    id         text COLLATE "C" PRIMARY KEY,
    tenant     text COLLATE "C" NOT NULL,
    thread     text COLLATE "C" NOT NULL REFERENCES threads ON DELETE CASCADE,
    owner      text COLLATE "C" NOT NULL,
    scope      text COLLATE "C" NOT NULL,
    expires_at bigint,
    uses       bigint,
    used       bigint           NOT NULL,
    body       text
);
CREATE INDEX grants_by_thread ON grants (thread);
CREATE INDEX shared_grants ON grants (tenant, owner, scope) WHERE body IS NOT NULL;
INSERT INTO grants
SELECT h.id, t.tenant, t.id, t.owner, '', NULL, NULL, 0, NULL
FROM records r JOIN holds h ON h.thread = r.thread JOIN threads t ON t.id = r.thread
WHERE strpos(r.body, '"grant_made"') > 0 AND strpos(r.body, '"grant_made":{"hold":"' || h.id) > 0
ON CONFLICT DO NOTHING;

-- Fails unless the shared grants are as the writer took them to be. A use locks its grant, so a revocation waits for it.
CREATE FUNCTION change_grants(_tenant text, _thread text, _time bigint, _grants jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _owner text := _grants ->> 'owner';
    _each  record;
BEGIN
    FOR _each IN SELECT value FROM jsonb_array_elements_text(_grants -> 'unexpected') LOOP
        PERFORM FROM grants
        WHERE tenant = _tenant AND owner = _owner AND scope = _each.value AND body IS NOT NULL AND expires_at > _time LIMIT 1;
        IF FOUND THEN
            RAISE SQLSTATE 'HP003' USING MESSAGE = 'a grant may cover the call';
        END IF;
    END LOOP;
    FOR _each IN SELECT key, value::bigint AS count FROM jsonb_each_text(_grants -> 'used') LOOP
        UPDATE grants SET used = used + _each.count WHERE id = _each.key AND (uses IS NULL OR used + _each.count <= uses);
        IF NOT FOUND THEN
            RAISE SQLSTATE 'HP003' USING MESSAGE = 'a grant has ended';
        END IF;
    END LOOP;
    IF _grants -> 'kept' != 'null' THEN
        DELETE FROM grants WHERE thread = _thread AND NOT _grants -> 'kept' ? id;
        INSERT INTO grants
        SELECT id, _tenant, _thread, _owner, scope, expires_at, uses, 0, body
        FROM jsonb_populate_recordset(NULL::grants, _grants -> 'added')
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Gives null for a conflict, the lease's epoch if `_node` has it afterwards, and otherwise 0.
-- Only a thread's first commit has an `_owner`.
CREATE OR REPLACE FUNCTION append(
    _thread text, _tenant text, _owner text, _base text,
    _expected bigint, _follows bigint, _position bigint, _time bigint,
    _status text, _unstored boolean, _wake_at bigint, _format bigint, _body text,
    _rows jsonb, _digests text[], _definitions text[], _pinned_at bigint[],
    _node bigint, _epoch bigint, _lease_seconds float8
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _runs  boolean     := _status = 'running';
    _until timestamptz := clock_timestamp() + make_interval(secs => _lease_seconds);
    _held  bigint;
BEGIN
    IF _base IS NOT NULL OR cardinality(_digests) > 0 THEN
        PERFORM pg_advisory_xact_lock_shared(1213156420, 1);
    END IF;
    IF _owner IS NULL THEN
        UPDATE threads SET
            position = _position, status = _status, unstored = _unstored, updated_at = _time, wake_at = _wake_at,
            holder = CASE WHEN _runs THEN coalesce(holder, _node) END,
            epoch = CASE WHEN _runs THEN coalesce(epoch, nextval('epochs')) END,
            leased_until = CASE WHEN NOT _runs THEN NULL WHEN holder != _node THEN leased_until ELSE _until END
        WHERE id = _thread AND position = _expected AND updated_at = coalesce(_follows, updated_at)
            AND (_epoch IS NULL OR epoch = _epoch)
        RETURNING CASE WHEN holder = _node THEN epoch END INTO _held;
    ELSE
        IF _base IS NOT NULL THEN
            PERFORM FROM threads WHERE id = _base AND position >= _expected;
            IF NOT FOUND THEN
                RETURN NULL;
            END IF;
        END IF;
        INSERT INTO threads VALUES (
            _thread, _tenant, _owner, _base, _expected, _position, _status, _unstored, _time, _wake_at, DEFAULT,
            CASE WHEN _runs THEN _node END, CASE WHEN _runs THEN nextval('epochs') END, CASE WHEN _runs THEN _until END
        ) ON CONFLICT DO NOTHING RETURNING epoch INTO _held;
    END IF;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    INSERT INTO records VALUES (_thread, _expected, _format, _body);
    IF _rows ? 'replaces_texts' THEN
        DELETE FROM thread_texts WHERE thread = _thread;
    END IF;
    IF _rows ? 'texts' THEN
        INSERT INTO thread_texts
        SELECT _thread, (added ->> 'position')::bigint, _tenant, added ->> 'owner', added ->> 'agent', added ->> 'text'
        FROM jsonb_array_elements(_rows -> 'texts') added;
    END IF;
    IF _rows ? 'runs' THEN
        INSERT INTO runs SELECT _thread, id, _tenant, owner, model, started
        FROM jsonb_populate_recordset(NULL::runs, _rows -> 'runs') ON CONFLICT DO NOTHING;
    END IF;
    IF _rows ? 'removed_runs' THEN
        DELETE FROM runs WHERE thread = _thread AND id IN (SELECT jsonb_array_elements_text(_rows -> 'removed_runs'));
    END IF;
    IF _rows ? 'preconditions' THEN
        PERFORM check_attempts(_tenant, _rows -> 'preconditions');
    END IF;
    IF _rows ? 'names' THEN
        INSERT INTO names SELECT _tenant, new, _thread FROM jsonb_array_elements_text(_rows -> 'names') new
        ORDER BY new ON CONFLICT DO NOTHING;
        PERFORM FROM jsonb_array_elements_text(_rows -> 'names') new
        WHERE (SELECT thread FROM names WHERE tenant = _tenant AND name = new) != _thread;
        IF FOUND THEN
            RAISE unique_violation USING MESSAGE = 'another thread has the name';
        END IF;
    END IF;
    IF _rows ? 'hold_limit' THEN
        PERFORM check_hold_limit(_tenant, _owner, _rows -> 'hold_limit' -> 0);
    END IF;
    IF _rows ? 'holds' THEN
        INSERT INTO holds (id, tenant, thread, status, agent, kind, tool, rule, deadline, caller, audience, barred)
        SELECT id, _tenant, _thread, status, agent, kind, tool, rule, deadline, caller, audience, barred
        FROM jsonb_populate_recordset(NULL::holds, _rows -> 'holds')
        ON CONFLICT (thread, id) DO UPDATE
        SET status = excluded.status, audience = excluded.audience, barred = excluded.barred;
    END IF;
    IF _rows ? 'audit' THEN
        PERFORM add_to_audit(_tenant, _rows -> 'audit');
    END IF;
    IF _rows ? 'grants' THEN
        PERFORM change_grants(_tenant, _thread, _time, _rows -> 'grants' -> 0);
    END IF;
    IF _rows ? 'outbox' THEN
        INSERT INTO outbox (webhook, hold, event, position, attempts, due_at)
        SELECT webhook, hold, event, new.position, 0, _time
        FROM jsonb_populate_recordset(NULL::outbox, _rows -> 'outbox') new;
    END IF;
    IF _rows ? 'usage' THEN
        PERFORM add_usage(_rows -> 'usage');
    END IF;
    IF cardinality(_digests) > 0 THEN
        INSERT INTO definitions SELECT * FROM unnest(_digests, _definitions) ON CONFLICT DO NOTHING;
        INSERT INTO pins SELECT _thread, * FROM unnest(_digests, _pinned_at) ON CONFLICT DO NOTHING;
    END IF;
    -- Last, since other commits may queue for the same account.
    IF _rows ? 'accounts' THEN
        PERFORM change_accounts(_tenant, _rows -> 'accounts');
    END IF;
    RETURN coalesce(_held, 0);
END $$;

DROP FUNCTION erase;

-- Gives false if the thread is not as expected.
CREATE FUNCTION erase(
    _thread text, _expected bigint, _tenant text, _owner text, _entries jsonb, _unstored boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _gone threads;
    _heir threads;
BEGIN
    PERFORM pg_advisory_xact_lock(1213156420, 1);
    DELETE FROM threads WHERE id = _thread AND position = coalesce(_expected, position)
        AND tenant = coalesce(_tenant, tenant) AND owner = coalesce(_owner, owner)
    RETURNING * INTO _gone;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM add_to_audit(_gone.tenant, _entries);
    INSERT INTO deleted_threads AS earlier SELECT _thread, _gone.tenant, _unstored, _gone.updated_at
    WHERE EXISTS (SELECT FROM audit WHERE thread = _thread AND salt IS NOT NULL)
    ON CONFLICT (thread, tenant) DO UPDATE
    SET unstored = earlier.unstored AND excluded.unstored, updated_at = excluded.updated_at;

    SELECT * INTO _heir FROM threads WHERE base = _thread ORDER BY start DESC LIMIT 1;
    IF FOUND THEN
        UPDATE records SET body = coalesce(first_records(body, _heir.start - position), body)
        WHERE thread = _thread
            AND position = (SELECT max(position) FROM records WHERE thread = _thread AND position < _heir.start);
        UPDATE records SET thread = _heir.id WHERE thread = _thread AND position < _heir.start;
        INSERT INTO pins SELECT _heir.id, digest, position FROM pins WHERE thread = _thread AND position < _heir.start
        ON CONFLICT (thread, digest) DO UPDATE SET position = excluded.position;
        UPDATE threads SET base = _gone.base, start = _gone.start WHERE id = _heir.id;
        UPDATE threads SET base = _heir.id WHERE base = _thread;
    END IF;

    DELETE FROM definitions WHERE digest IN (
        SELECT digest FROM pins own WHERE thread = _thread
        AND (SELECT true FROM pins WHERE digest = own.digest AND thread != _thread LIMIT 1) IS NULL
    );
    DELETE FROM records WHERE thread = _thread;
    DELETE FROM holds WHERE thread = _thread;
    DELETE FROM names WHERE thread = _thread;
    DELETE FROM pins WHERE thread = _thread;
    RETURN true;
END $$;

-- A notice may also tell of a reminder or an escalation.
ALTER TABLE outbox ADD COLUMN event text NOT NULL DEFAULT 'hold.opened';
UPDATE outbox SET event = 'hold.closed' WHERE is_closing;
ALTER TABLE outbox DROP COLUMN is_closing;

-- The Slack messages that show open holds, each with the digest of what it shows.
CREATE TABLE slack_messages (
    thread  text COLLATE "C" NOT NULL,
    hold    text COLLATE "C" NOT NULL,
    webhook text COLLATE "C" NOT NULL,
    channel text             NOT NULL,
    ts      text             NOT NULL,
    digest  text             NOT NULL,
    PRIMARY KEY (thread, hold, webhook)
);
-- A deletion commits no record, and so would leave no notice.
CREATE FUNCTION note_orphaned_slack_messages() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO holdpoint.outbox (webhook, hold, event, position, attempts, due_at)
    SELECT webhook, hold, 'hold.changed', 0, 0, 0 FROM holdpoint.slack_messages WHERE thread = old.id;
    RETURN NULL;
END $$;
CREATE TRIGGER slack_messages_orphaned AFTER DELETE ON threads FOR EACH ROW
EXECUTE FUNCTION note_orphaned_slack_messages();

-- When each Slack channel or incoming webhook may next be sent a notice, by any node.
CREATE TABLE slack_turns (destination text COLLATE "C" PRIMARY KEY, free_at bigint NOT NULL);

-- The digest of the configuration that any node loaded last. It has one row at most.
CREATE TABLE configuration (id bigint PRIMARY KEY, digest text NOT NULL);

-- Each node renews its row every second, and reloads if it has been asked more often than it has answered.
CREATE TABLE nodes (
    id         text PRIMARY KEY,
    digest     text NOT NULL,
    -- What it says of itself, as JSON.
    status     text NOT NULL,
    asked      bigint NOT NULL,
    answered   bigint NOT NULL,
    -- Who asked last, as JSON.
    asked_by   text,
    live_until timestamptz NOT NULL
) WITH (fillfactor = 10);

-- Each MCP server's sign-in, or its need of one. `identity` is a digest of the server's URL.
CREATE TABLE mcp_sign_ins (
    server     text   NOT NULL,
    identity   text   NOT NULL,
    -- A random number for each set of tokens, or 0 if there has been none.
    revision   bigint NOT NULL,
    -- Encrypted, under a key that is not in the store.
    tokens     text,
    -- Who signed in and where, with any replaced tokens still encrypted, and what is wrong now. Both are JSON.
    about      text,
    problem    text,
    -- Until when no other refresh may begin, or 0 if the last one has succeeded.
    busy_until bigint NOT NULL,
    changed_at bigint NOT NULL,
    PRIMARY KEY (server, identity)
);

-- The sign-ins that have lately been begun. `id` is a digest of OAuth's `state`.
CREATE TABLE mcp_sign_in_attempts (
    id         text   NOT NULL PRIMARY KEY,
    server     text   NOT NULL,
    -- As JSON.
    author     text   NOT NULL,
    -- Encrypted, like the tokens.
    consent    text   NOT NULL,
    status     text   NOT NULL,
    error      text,
    expires_at bigint NOT NULL
);
