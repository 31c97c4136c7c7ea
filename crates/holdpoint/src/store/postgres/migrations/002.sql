CREATE TABLE continuity (
    revision   bigint NOT NULL,
    state      text   NOT NULL,
    -- The cluster, timeline and database in which a node last found the store.
    place      text,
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

-- Some hosted services hide the cluster's identifier or the timeline.
CREATE FUNCTION current_place() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _cluster  text;
    _timeline text;
BEGIN
    BEGIN
        _cluster := (pg_control_system()).system_identifier;
    EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function THEN
    END;
    BEGIN
        _timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
        OR object_not_in_prerequisite_state THEN
    END;
    RETURN format('%s/%s/%s', _cluster, _timeline, (SELECT oid FROM pg_database WHERE datname = current_database()));
END $$;
