-- Ways out for a change that was interrupted or is stuck, and functions that no search path misleads.

-- A schema-only dump has no rows in schema_history, so this name carries the version. Each later
-- migration renames it.
CREATE TYPE recast.version_5 AS ();

-- Readers lock the view before the table, and so does this.
ALTER VIEW recast.transforms RESET (check_option);
ALTER TABLE recast.registry ADD waiting_since timestamptz, ADD blocker_pid integer;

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
           WHEN r.ending IS NULL AND r.state = 'ready' AND r.hold THEN 'cutover'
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
       CASE WHEN l.key IS NOT NULL AND r.waiting_for IS NOT NULL THEN r.blocker_pid END AS blocker_pid
FROM recast.registry r
LEFT JOIN recast.mutex m ON m.kind = 'work' AND m.key = r.id::text
LEFT JOIN recast.locks l ON l.kind = 'work' AND l.key = r.id::text;

ALTER TABLE recast.registry
    -- Whether a command that gave the statement has yet to report its result.
    ADD unreported boolean NOT NULL DEFAULT false,
    -- How many statements of its script are done, once any that follows it is.
    ADD script_done integer,
    -- The table's outline at registration. From completion on, what the change has added to that.
    ADD outline text[],
    -- What `table_name` stood for when the change ended, or after its script's last statement. A table
    -- that is made again under that name has not had the change.
    ADD relation regclass,
    DISABLE TRIGGER before_write;

-- The table that a change's `table_name` stands for now. It takes no lock and needs no right on the table.
CREATE FUNCTION recast.named_table(table_name text) RETURNS regclass LANGUAGE sql STABLE AS $$
    SELECT c.oid::regclass
    FROM parse_ident(nullif(table_name, ''), false) path
    JOIN pg_namespace n ON n.nspname = path[1]::name
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = path[2]::name
$$;

-- A table's columns, indexes and constraints, in brief. What can change by itself is a part by itself.
CREATE FUNCTION recast.outline(table_name text) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(array_agg(part), '{}')
    FROM pg_class c, LATERAL (
        SELECT format('persistence %s', c.relpersistence)
        UNION ALL
        SELECT unnest(ARRAY[format('column %I %s', attname, format_type(atttypid, atttypmod)),
                            format('not null %I %s', attname, attnotnull)])
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT format('index %s', indexrelid::regclass) FROM pg_index WHERE indrelid = c.oid
        UNION ALL
        SELECT format('constraint %I', conname) FROM pg_constraint WHERE conrelid = c.oid
    ) parts (part)
    WHERE c.oid = (SELECT recast.named_table(table_name))
$$;

CREATE OR REPLACE FUNCTION recast.before_registry_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Any login's transform may replace the table of a change that has ended.
    IF NEW.relation <> OLD.relation AND OLD.finished_at IS NOT NULL
       AND to_jsonb(NEW) - 'relation' = to_jsonb(OLD) - 'relation' THEN
        RETURN NEW;
    END IF;
    -- A worker runs what the row holds as its own login, so only that login may write it.
    IF NOT pg_has_role(session_user, NEW.login, 'MEMBER')
       OR (TG_OP = 'UPDATE' AND NEW.login <> OLD.login) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('transform %s belongs to role "%s"', NEW.id, coalesce(OLD.login, NEW.login));
    END IF;
    IF TG_OP = 'INSERT' THEN
        NEW.outline := recast.outline(NEW.table_name);
    END IF;
    IF NEW.state IS DISTINCT FROM OLD.state THEN
        NEW.waiting_for := NULL;
        NEW.rows_per_second := NULL;
        NEW.time_left := NULL;
        NEW.failures := 0;
        NEW.error := CASE WHEN NEW.ending IS NOT NULL THEN NEW.error END;
        INSERT INTO recast.event_log (transform_id, table_name, event, detail)
        VALUES (NEW.id, NEW.table_name, NEW.state, NEW.error ->> 'message');
        IF NEW.state IN ('completed', 'failed', 'cancelled') THEN
            NEW.finished_at := clock_timestamp();
            NEW.outline := ARRAY(SELECT unnest(recast.outline(NEW.table_name)) EXCEPT SELECT unnest(NEW.outline));
            NEW.relation := recast.named_table(NEW.table_name);
            -- A transform claims both the tables that it replaces and those that take their place.
            UPDATE recast.registry r SET relation = successor.relation
            FROM recast.claims replaced, recast.claims successor
            WHERE r.unreported AND r.finished_at IS NOT NULL AND replaced.id = NEW.id AND successor.id = NEW.id
              AND replaced.relation = r.relation AND successor.relation <> r.relation
              AND successor.relation = recast.named_table(r.table_name);
            DELETE FROM recast.claims WHERE id = NEW.id;
        END IF;
    END IF;
    IF (NEW.state, NEW.hold, NEW.ending) IS DISTINCT FROM (OLD.state, OLD.hold, OLD.ending) THEN
        PERFORM pg_notify('recast', 'registry');
    END IF;
    RETURN NEW;
END $$;

-- An ordinary trigger does not fire under session_replication_role = replica, so a change that
-- ended under it still has its claims.
UPDATE recast.registry SET finished_at = clock_timestamp(), waiting_for = NULL
WHERE finished_at IS NULL AND state IN ('completed', 'failed', 'cancelled');
DELETE FROM recast.claims c WHERE NOT EXISTS (SELECT FROM recast.registry r WHERE r.id = c.id AND r.finished_at IS NULL);

-- Nothing says whether these still have a caller. To convert values twice is the worse mistake.
UPDATE recast.registry SET unreported = NOT (hold AND state = 'ready'), outline = recast.outline(table_name)
WHERE finished_at IS NULL;

ALTER TABLE recast.registry ENABLE ALWAYS TRIGGER before_write;

CREATE FUNCTION recast.find_change(target text, relation regclass) RETURNS uuid LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    found_id uuid;
BEGIN
    SELECT r.id INTO found_id FROM recast.registry r
    WHERE CASE WHEN target ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN r.id::text = lower(target)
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

-- Locks the change's row, and raises unless it can still be steered.
CREATE FUNCTION recast.lock_change(change_id uuid, verb text) RETURNS recast.registry LANGUAGE plpgsql AS $$
DECLARE
    change  recast.registry;
    allowed boolean;
BEGIN
    SELECT * INTO STRICT change FROM recast.registry WHERE id = change_id FOR NO KEY UPDATE;
    allowed := CASE
        WHEN change.finished_at IS NOT NULL THEN false
        WHEN change.state NOT IN ('pending', 'copying', 'indexing', 'verifying', 'ready', 'cutting_over',
                                  'paused', 'validating') THEN false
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

-- The functions that take a table's name must run under their caller's search path. Bodies of this
-- form are parsed here and now, so that name is all that the path decides.

CREATE OR REPLACE FUNCTION recast.find(target text) RETURNS uuid LANGUAGE sql STABLE
RETURN recast.find_change(target, to_regclass(target));

CREATE OR REPLACE FUNCTION recast.steer(target text, verb text) RETURNS recast.registry LANGUAGE sql
RETURN recast.lock_change(recast.find(target), verb);

CREATE OR REPLACE FUNCTION recast.pause(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET paused_in = coalesce(paused_in, replace(state, 'cutting_over', 'ready')), state = 'paused'
    WHERE id = (SELECT (recast.steer(target, 'pause')).id) RETURNING id;
END;

CREATE OR REPLACE FUNCTION recast.resume(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry SET state = coalesce(paused_in, state), paused_in = NULL
    WHERE id = (SELECT (recast.steer(target, 'resume')).id) RETURNING id;
END;

CREATE OR REPLACE FUNCTION recast.cancel(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry SET ending = coalesce(ending, 'cancelled'), error = CASE WHEN ending IS NOT NULL THEN error END
    WHERE id = (SELECT (recast.steer(target, 'cancel')).id) RETURNING id;
END;

CREATE OR REPLACE FUNCTION recast.cutover(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET hold = false, window_opens = NULL, window_closes = NULL,
        state = coalesce(paused_in, state), paused_in = NULL
    WHERE id = (SELECT (recast.steer(target, 'cut over')).id) RETURNING id;
END;

CREATE OR REPLACE FUNCTION recast.throttle(
    target text, max_rate bigint DEFAULT NULL, max_lag interval DEFAULT NULL,
    max_active integer DEFAULT NULL, max_backlog bigint DEFAULT NULL
) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry r
    SET max_rate = nullif(coalesce($2, r.max_rate), 0), max_lag = nullif(coalesce($3, r.max_lag), '0'),
        max_active = nullif(coalesce($4, r.max_active), 0), max_backlog = nullif(coalesce($5, r.max_backlog), 0)
    WHERE id = (SELECT (recast.steer(target, 'throttle')).id) RETURNING id;
END;

CREATE OR REPLACE FUNCTION recast.set_window(target text, opens time, closes time, zone text DEFAULT 'UTC')
RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    SELECT now() AT TIME ZONE zone;  -- Raises for a zone that the server does not know.
    UPDATE recast.registry SET window_opens = opens, window_closes = closes, window_zone = zone
    WHERE id = (SELECT (recast.steer(target, 'reschedule')).id) RETURNING id;
END;

-- A lock timeout as `registry.tuning` holds it.
CREATE FUNCTION recast.stored_timeout(timeout interval) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seconds numeric := extract(epoch FROM timeout);
BEGIN
    IF (seconds BETWEEN 0.001 AND 86400) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the lock timeout must be between 1 ms and a day';
    END IF;
    RETURN jsonb_build_object('secs', trunc(seconds)::bigint, 'nanos', (seconds % 1 * 1e9)::bigint);
END $$;

CREATE FUNCTION recast.set_lock_timeout(target text, timeout interval) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry SET tuning = jsonb_set(tuning, '{lock_timeout}', recast.stored_timeout(timeout))
    WHERE id = (SELECT (recast.steer(target, 'set the lock timeout of')).id) RETURNING id;
END;

-- The query behind find_row. It compares as the primary key's index does.
CREATE FUNCTION recast.row_query(relation regclass, key text[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    columns   bigint;
    condition text;
BEGIN
    SELECT count(*), string_agg(format('t.%I OPERATOR(%s.%s) $1[%s]::%s', k.name,
                                       coalesce(o.oprnamespace, 'pg_catalog'::regnamespace)::regnamespace,
                                       coalesce(o.oprname, '='), k.position, k.type), ' AND ')
    INTO columns, condition
    FROM recast.primary_key(relation) k
    JOIN pg_index i ON i.indrelid = relation AND i.indisprimary
    JOIN pg_opclass c ON c.oid = i.indclass[k.position - 1]
    LEFT JOIN pg_amop a ON (a.amopfamily, a.amoplefttype, a.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
        AND a.amopstrategy = 3 AND a.amopmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')
    LEFT JOIN pg_operator o ON o.oid = a.amopopr;
    IF columns = 0 OR columns <> cardinality(key) THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'table %s has %s primary key columns, and %s values were given', relation, columns, cardinality(key));
    END IF;
    RETURN format('SELECT recast.row_key($2, t.*) FROM %s t WHERE %s FOR NO KEY UPDATE', relation, condition);
END $$;

-- These two read a user's table, whose policies and domains may rely on the caller's search path.
-- So they keep that path, and name everything with its schema.

CREATE OR REPLACE FUNCTION recast.find_row(relation regclass, VARIADIC key text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    lock_key pg_catalog.text;
BEGIN
    EXECUTE recast.row_query(relation, key) INTO lock_key USING key, relation;
    IF lock_key IS NULL THEN
        RAISE no_data_found USING MESSAGE = pg_catalog.format('table %s has no row with key %s', relation, key);
    END IF;
    RETURN lock_key;
END $$;

CREATE OR REPLACE FUNCTION recast.lock_row(
    relation regclass, key text[], ttl interval DEFAULT '30 seconds', holder uuid DEFAULT gen_random_uuid(),
    owner text DEFAULT session_user, not_after timestamptz DEFAULT 'infinity'
) RETURNS recast.row_lease LANGUAGE plpgsql AS $$
DECLARE
    lock_key pg_catalog.text := recast.find_row(relation, VARIADIC key);
    token    pg_catalog.int8 := recast.try_lock(lock_key, holder, ttl, 'row', owner, not_after);
BEGIN
    IF token IS NULL THEN
        RAISE 'could not lock row %', lock_key USING ERRCODE = '42Z25';
    END IF;
    RETURN (lock_key, holder, token);
END $$;

DO $$
DECLARE
    routine regprocedure;
    grantee text;
    added   text := 'recast.named_table, recast.outline, recast.find_change, recast.lock_change,
                     recast.stored_timeout, recast.set_lock_timeout, recast.row_query';
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'recast'::regnamespace AND prosqlbody IS NULL AND proname NOT IN ('find_row', 'lock_row')
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp', routine);
    END LOOP;

    -- The new functions are for whoever may call the others, whatever the default privileges say.
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.oid = 'recast.outline'::regproc AND a.grantee NOT IN (0, p.proowner)
        UNION SELECT 'PUBLIC'
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', added, grantee);
    END LOOP;
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.pronamespace = 'recast'::regnamespace AND p.proname IN ('find', 'steer', 'find_row') AND a.grantee <> 0
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', added, grantee);
    END LOOP;
END $$;
