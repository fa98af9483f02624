-- A change paces itself by default, can be bounded in the disk that it adds, and resumes its verification.

ALTER TYPE recast.version_9 RENAME TO version_10;

-- A limit that has a default is NULL unless it was given, and zero once it is lifted.
ALTER TABLE recast.registry
    DROP CONSTRAINT registry_max_lag_check,
    ADD CHECK (max_lag >= '0'),
    ADD max_commit_delay interval CHECK (max_commit_delay >= '0'),
    ADD max_archive_backlog bigint CHECK (max_archive_backlog >= 0),
    ADD max_disk bigint CHECK (max_disk > 0),
    -- The size of the claimed tables, and the position in the WAL, when `max_disk` was first given.
    ADD disk_at_start bigint,
    ADD wal_at_start pg_lsn,
    -- How far the work of the present state has come, where no table of the workspace says so.
    ADD checkpoint jsonb;

-- The bytes that some tables take with their indexes. It passes over a table whose size it would have to wait for.
CREATE FUNCTION recast.size_of(tables oid[]) RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT coalesce(sum(pg_total_relation_size(relation)), 0)::bigint FROM (
        SELECT unnest(tables)
        EXCEPT
        SELECT coalesce(i.indrelid, l.relation) FROM pg_locks l LEFT JOIN pg_index i ON i.indexrelid = l.relation
        WHERE l.mode = 'AccessExclusiveLock' AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ) unlocked (relation);
END;

DROP FUNCTION recast.throttle;

CREATE FUNCTION recast.throttle(
    target text, max_rate bigint DEFAULT NULL, max_lag interval DEFAULT NULL,
    max_active integer DEFAULT NULL, max_backlog bigint DEFAULT NULL,
    max_commit_delay interval DEFAULT NULL, max_archive_backlog bigint DEFAULT NULL, max_disk bigint DEFAULT NULL
) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry r
    SET max_rate = nullif(coalesce($2, r.max_rate), 0), max_lag = coalesce($3, r.max_lag),
        max_active = nullif(coalesce($4, r.max_active), 0), max_backlog = nullif(coalesce($5, r.max_backlog), 0),
        max_commit_delay = coalesce($6, r.max_commit_delay), max_archive_backlog = coalesce($7, r.max_archive_backlog),
        max_disk = nullif(coalesce($8, r.max_disk), 0),
        disk_at_start = coalesce(r.disk_at_start, CASE WHEN $8 > 0 THEN
            recast.size_of(ARRAY(SELECT c.relation FROM recast.claims c WHERE c.id = r.id)) END),
        wal_at_start = coalesce(r.wal_at_start, CASE WHEN $8 > 0 THEN pg_current_wal_lsn() END)
    WHERE id = (SELECT (recast.steer(target, 'throttle')).id) RETURNING id;
END;

CREATE OR REPLACE VIEW recast.transforms AS
SELECT r.id, r.kind, r.table_name, r.statement, r.state,
       CASE WHEN r.state = 'completed' THEN 100 ELSE r.progress END::double precision AS progress,
       r.rows_copied,
       CASE WHEN l.key IS NOT NULL THEN r.rows_per_second END::double precision AS rows_per_second,
       CASE WHEN l.key IS NOT NULL THEN r.time_left END AS time_left,
       -- The statistics system counts the logs' rows even while no worker runs.
       CASE WHEN r.finished_at IS NOT NULL THEN 0 ELSE (
           SELECT coalesce(sum(pg_stat_get_live_tuples(c.oid)), 0)
           FROM pg_namespace n
           JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.oid
           JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
           WHERE n.nspname = 'recast_' || right(r.id::text, 12) AND c.relname LIKE 'log\_%'
       ) END::bigint AS backlog,
       l.owner AS worker,
       m.renewed_at AS heartbeat_at,
       CASE
           WHEN r.finished_at IS NOT NULL THEN NULL
           WHEN r.ending IS NULL AND r.state = 'paused' THEN 'resume'
           WHEN r.ending IS NULL AND r.state = 'ready' AND r.hold THEN CASE r.kind WHEN 'revert' THEN 'revert' ELSE 'cutover' END
           -- A monitor that has many ready changes takes them in turn, and holds no lease in between.
           WHEN r.ending IS NULL AND r.state = 'ready' AND (l.key IS NOT NULL OR m.renewed_at > clock_timestamp() - interval '30 s')
                AND (SELECT CASE WHEN window_opens < window_closes THEN clock < window_opens OR clock >= window_closes
                                 ELSE clock < window_opens AND clock >= window_closes END
                     FROM (SELECT (clock_timestamp() AT TIME ZONE r.window_zone)::time) local (clock)) THEN 'the cutover window'
           -- No worker could report this, or keep its lease.
           WHEN current_setting('synchronous_standby_names') <> '' AND EXISTS (
                SELECT FROM pg_stat_get_activity(NULL) WHERE wait_event = 'SyncRep' AND query_start < clock_timestamp() - interval '2 s')
                THEN 'a synchronous standby, which confirms no commit'
           WHEN l.key IS NULL THEN 'a monitor: none is working on it'
           ELSE r.waiting_for
       END AS waiting_for,
       r.hold AS held, r.max_rate, nullif(r.max_lag, '0') AS max_lag, r.max_active, r.max_backlog,
       (r.error ->> 'message') || coalesce(' (' || (r.error ->> 'sqlstate') || ')', '') AS error,
       r.login, r.created_at, r.finished_at,
       CASE WHEN r.finished_at IS NULL THEN r.ending END AS ending,
       make_interval(secs => (r.tuning #>> '{lock_timeout,secs}')::float8
                           + (r.tuning #>> '{lock_timeout,nanos}')::float8 / 1e9) AS lock_timeout,
       CASE WHEN l.key IS NOT NULL AND r.waiting_for IS NOT NULL THEN r.waiting_since END AS waiting_since,
       CASE WHEN l.key IS NOT NULL AND r.waiting_for IS NOT NULL THEN r.blocker_pid END AS blocker_pid,
       r.reverts, r.kept_until,
       CASE WHEN r.finished_at IS NULL THEN r.misfits END AS misfits,
       r.restarts,
       nullif(r.max_commit_delay, '0') AS max_commit_delay, nullif(r.max_archive_backlog, 0) AS max_archive_backlog, r.max_disk
FROM recast.registry r
LEFT JOIN recast.mutex m ON m.kind = 'work' AND m.key = r.id::text
LEFT JOIN recast.locks l ON l.kind = 'work' AND l.key = r.id::text;

DO $$
DECLARE
    new_function regproc;
    grantee text;
BEGIN
    -- The new functions are for whoever may call the others, whatever the default privileges say.
    FOREACH new_function IN ARRAY '{recast.throttle, recast.size_of}'::regproc[] LOOP
        FOR grantee IN
            SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.oid = new_function AND a.grantee NOT IN (0, p.proowner)
            UNION SELECT 'PUBLIC'
        LOOP
            EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', new_function, grantee);
        END LOOP;
        FOR grantee IN
            SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.oid = 'recast.discard'::regproc AND a.grantee <> 0
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', new_function, grantee);
        END LOOP;
    END LOOP;
END $$;
