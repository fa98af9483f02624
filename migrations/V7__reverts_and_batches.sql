-- Two more kinds of change: `revert`, which is born ready and held, and `batch`, which has the state `writing`.

ALTER TYPE recast.version_6 RENAME TO version_7;

-- Readers lock the view before the table, and so does this.
ALTER VIEW recast.transforms RESET (check_option);
ALTER TABLE recast.registry
    -- The change that it would undo.
    ADD reverts uuid,
    ADD kept_until timestamptz,
    -- How many rows do not fit the old tables.
    ADD misfits bigint,
    -- How often the copy has had to start again.
    ADD restarts integer NOT NULL DEFAULT 0;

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
           WHEN l.key IS NULL THEN 'a monitor: none is working on it'
           ELSE r.waiting_for
       END AS waiting_for,
       r.hold AS held, r.max_rate, r.max_lag, r.max_active, r.max_backlog,
       (r.error ->> 'message') || coalesce(' (' || (r.error ->> 'sqlstate') || ')', '') AS error,
       r.login, r.created_at, r.finished_at,
       CASE WHEN r.finished_at IS NULL THEN r.ending END AS ending,
       make_interval(secs => (r.tuning #>> '{lock_timeout,secs}')::float8
                           + (r.tuning #>> '{lock_timeout,nanos}')::float8 / 1e9) AS lock_timeout,
       CASE WHEN l.key IS NOT NULL AND r.waiting_for IS NOT NULL THEN r.waiting_since END AS waiting_since,
       CASE WHEN l.key IS NOT NULL AND r.waiting_for IS NOT NULL THEN r.blocker_pid END AS blocker_pid,
       r.reverts, r.kept_until,
       CASE WHEN r.finished_at IS NULL THEN r.misfits END AS misfits,
       r.restarts
FROM recast.registry r
LEFT JOIN recast.mutex m ON m.kind = 'work' AND m.key = r.id::text
LEFT JOIN recast.locks l ON l.kind = 'work' AND l.key = r.id::text;

-- A table's name does not stand for a way back that nobody has asked to take.
CREATE OR REPLACE FUNCTION recast.find_change(target text, relation regclass) RETURNS uuid LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    found_id uuid;
BEGIN
    SELECT r.id INTO found_id FROM recast.registry r
    WHERE CASE WHEN target ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN r.id::text = lower(target)
          WHEN r.kind = 'revert' AND r.hold THEN false
          ELSE r.table_name = target
            OR r.table_name = (pg_identify_object('pg_class'::regclass, relation, 0)).identity
            OR r.id IN (SELECT c.id FROM recast.claims c WHERE c.relation = relation) END
    ORDER BY r.finished_at IS NOT NULL, r.created_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no transform for "%s"', target),
            HINT = 'Give an id or a table that `pgrecast status` lists.';
    END IF;
    RETURN found_id;
END $$;

CREATE OR REPLACE FUNCTION recast.lock_change(change_id uuid, verb text) RETURNS recast.registry LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change  recast.registry;
    allowed boolean;
BEGIN
    SELECT * INTO STRICT change FROM recast.registry WHERE id = change_id FOR NO KEY UPDATE;
    allowed := CASE
        WHEN change.finished_at IS NOT NULL THEN false
        WHEN change.state NOT IN ('pending', 'copying', 'indexing', 'verifying', 'ready', 'cutting_over',
                                  'paused', 'validating', 'writing') THEN false
        WHEN verb = 'set the lock timeout of' THEN true
        -- A cancellation cannot be withdrawn, since capture may have stopped.
        WHEN change.ending = 'cancelled' THEN verb = 'cancel'
        WHEN change.ending IS NOT NULL THEN verb = 'resume' OR (verb = 'cancel' AND change.state <> 'validating')
        -- What is past the point of no return can only be carried on.
        WHEN change.state = 'validating' THEN verb IN ('resume', 'cut over')
        ELSE true END;
    IF allowed THEN
        RETURN change;
    ELSIF change.finished_at IS NULL AND change.ending = 'cancelled' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot %s %s %s, which is being cancelled', verb, change.kind, change.id),
            HINT = format('A monitor or `pgrecast cancel %s` finishes that. Then apply the statement again.', change.id);
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('cannot %s %s %s, which is %s', verb, change.kind, change.id, coalesce(change.ending, change.state));
END $$;

-- Returns its argument, unless to cut that over would be to revert by mistake.
CREATE FUNCTION recast.spare_way_back(change_id uuid, verb text) RETURNS uuid LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF verb = 'cut over' AND (SELECT kind = 'revert' AND hold FROM recast.registry WHERE id = change_id) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot cut over %s, which is the way back from a change', change_id),
            HINT = 'To take it, use revert.';
    END IF;
    RETURN change_id;
END $$;

CREATE OR REPLACE FUNCTION recast.steer(target text, verb text) RETURNS recast.registry LANGUAGE sql
RETURN recast.lock_change(recast.spare_way_back(recast.find(target), verb), verb);

-- A revert that is under way is only held again, and keeps its tables.
CREATE OR REPLACE FUNCTION recast.cancel(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET ending = coalesce(ending, CASE WHEN kind <> 'revert' OR hold THEN 'cancelled' END),
        hold = hold OR kind = 'revert', error = CASE WHEN ending IS NOT NULL THEN error END
    WHERE id = (SELECT (recast.steer(target, 'cancel')).id) RETURNING id;
END;

-- The unfinished way back that has this id, undoes the change with this id, or holds this table.
CREATE FUNCTION recast.lock_way_back(target text, relation regclass, verb text) RETURNS uuid LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    way_back recast.registry;
BEGIN
    SELECT * INTO way_back FROM recast.registry r
    WHERE r.kind = 'revert' AND r.finished_at IS NULL
      AND (lower(target) IN (r.id::text, r.reverts::text) OR r.table_name = target
           OR r.id IN (SELECT c.id FROM recast.claims c WHERE c.relation = relation))
    FOR NO KEY UPDATE;
    IF NOT FOUND OR (verb = 'revert' AND (way_back.ending IS NOT NULL OR way_back.hold AND way_back.kept_until < clock_timestamp())) THEN
        RAISE undefined_object USING MESSAGE = format('no old table is kept for "%s"', target),
            HINT = 'Only a change with --keep-old keeps one, for as long as it says.';
    ELSIF verb = 'discard' AND way_back.state = 'validating' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('cannot discard revert %s, which has taken effect', way_back.id);
    END IF;
    RETURN way_back.id;
END $$;

-- The time for which to keep old tables, as `registry.tuning` holds it.
CREATE FUNCTION recast.stored_keep(keep interval) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF keep NOT BETWEEN '1 second' AND '366 days' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'old tables can be kept for between a second and a year';
    END IF;
    RETURN CASE WHEN keep IS NULL THEN 'null' ELSE jsonb_build_object('secs', ceil(extract(epoch FROM keep)), 'nanos', 0) END;
END $$;

CREATE FUNCTION recast.revert(target text, keep_old interval DEFAULT NULL) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET hold = false, error = NULL, state = coalesce(paused_in, state), paused_in = NULL,
        tuning = CASE WHEN hold THEN jsonb_set(tuning, '{keep_old}', recast.stored_keep(keep_old)) ELSE tuning END
    WHERE id = (SELECT recast.lock_way_back(target, to_regclass(target), 'revert')) RETURNING id;
END;

CREATE FUNCTION recast.discard(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET ending = coalesce(ending, 'cancelled'),
        error = CASE WHEN ending IS NOT NULL THEN error
                     ELSE '{"kind": "failed", "message": "the old tables were discarded on request"}' END
    WHERE id = (SELECT recast.lock_way_back(target, to_regclass(target), 'discard')) RETURNING id;
END;

DO $$
DECLARE
    grantee text;
    added   text := 'recast.spare_way_back, recast.lock_way_back, recast.stored_keep, recast.revert, recast.discard';
BEGIN
    -- The new functions are for whoever may call the others, whatever the default privileges say.
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.oid = 'recast.revert'::regproc AND a.grantee NOT IN (0, p.proowner)
        UNION SELECT 'PUBLIC'
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', added, grantee);
    END LOOP;
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.oid = 'recast.steer'::regproc AND a.grantee <> 0
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', added, grantee);
    END LOOP;
END $$;
