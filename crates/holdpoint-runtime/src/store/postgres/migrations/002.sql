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
    ) AND EXISTS (SELECT FROM continuity WHERE revision = _revision AND xmin = written_by)
    RETURNING ARRAY[slot, count] INTO _counted;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'the store may have gone back in time';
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
    ADD detail text;

-- The one way into the audit trail. `_entries` is a list of objects that have the table's columns.
CREATE FUNCTION add_to_audit(_tenant text, _entries jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit (
        tenant, thread, position, time, action, is_vote, principal, via, hold, kind, tool, rule,
        key_id, key_made_by, detail
    )
    SELECT _tenant, thread, new.position, new.time, action, is_vote, principal, via, hold, kind, tool, rule,
        key_id, key_made_by, detail
    FROM jsonb_populate_recordset(NULL::audit, _entries) new;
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
        INSERT INTO holds (id, tenant, thread, status, agent, kind, tool, rule, deadline, caller)
        SELECT id, _tenant, _thread, status, agent, kind, tool, rule, deadline, caller
        FROM jsonb_populate_recordset(NULL::holds, _rows -> 'holds')
        ON CONFLICT (thread, id) DO UPDATE SET status = excluded.status;
    END IF;
    IF _rows ? 'audit' THEN
        PERFORM add_to_audit(_tenant, _rows -> 'audit');
    END IF;
    IF _rows ? 'outbox' THEN
        INSERT INTO outbox (webhook, hold, is_closing, position, attempts, due_at)
        SELECT webhook, hold, is_closing, new.position, 0, _time
        FROM jsonb_populate_recordset(NULL::outbox, _rows -> 'outbox') new;
    END IF;
    IF cardinality(_digests) > 0 THEN
        INSERT INTO definitions SELECT * FROM unnest(_digests, _definitions) ON CONFLICT DO NOTHING;
        INSERT INTO pins SELECT _thread, * FROM unnest(_digests, _pinned_at) ON CONFLICT DO NOTHING;
    END IF;
    RETURN coalesce(_held, 0);
END $$;

DROP FUNCTION erase;

-- Gives false if the thread is not as expected. Only an erasure that a person asked for has an `_entry`.
CREATE FUNCTION erase(
    _thread text, _expected bigint, _tenant text, _owner text, _entry jsonb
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
    IF _entry IS NOT NULL THEN
        PERFORM add_to_audit(_gone.tenant, jsonb_build_array(jsonb_set(_entry, '{position}', to_jsonb(_gone.position))));
    END IF;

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
