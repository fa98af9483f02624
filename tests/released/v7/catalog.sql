SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA recast;
CREATE SCHEMA recast_df36eb721ab3;
CREATE SCHEMA recast_df36eb721ab3_new_0;
CREATE SCHEMA recast_f2d9d2c1c2d8;
CREATE SCHEMA recast_f2d9d2c1c2d8_new_0;
CREATE SCHEMA recast_f2d9d2c1c2d8_new_made;
CREATE TYPE recast.row_lease AS (
	key text,
	holder uuid,
	token bigint
);
CREATE TYPE recast.version_7 AS (
);
CREATE TYPE recast_f2d9d2c1c2d8_new_made.size AS ENUM (
    'small',
    'large'
);
CREATE PROCEDURE recast.apply(IN sql text, IN options jsonb DEFAULT '{}'::jsonb)
    LANGUAGE plpgsql
    AS $$
DECLARE
    id pg_catalog.uuid;
BEGIN
    CALL recast.check_can_wait();
    id := recast.enqueue(sql, options, pg_catalog.current_setting('search_path'), true);
    CALL recast.await_submission(id, true);
END $$;
CREATE PROCEDURE recast.await_submission(IN id uuid, IN stops_it boolean)
    LANGUAGE plpgsql
    AS $$
DECLARE
    attended     pg_catalog.timestamptz := pg_catalog.clock_timestamp();
    told         pg_catalog.timestamptz := attended;
    goes_on      pg_catalog.bool;
    interruption pg_catalog.text;
    was_stopped  pg_catalog.bool := false;
BEGIN
    LOOP
        -- The change waits for every older snapshot, and so would wait for one that lasted here.
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        BEGIN
            PERFORM pg_catalog.pg_sleep(0.05);
            SELECT * INTO attended, goes_on FROM recast.look_at_submission(id, attended);
            EXIT WHEN NOT goes_on;
            told := recast.tell_progress(id, told);
        EXCEPTION WHEN query_canceled THEN
            interruption := SQLERRM;
            EXIT;
        END;
    END LOOP;
    IF stops_it THEN
        was_stopped := recast.stop_submission(id, CASE WHEN interruption IS NULL THEN 'No monitor was running.'
                                                       ELSE 'The call that waited for it was cancelled.' END);
        COMMIT;
    END IF;
    PERFORM recast.tell_result(id, interruption, was_stopped);
END $$;
CREATE FUNCTION recast.before_queue_write() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    -- A submission can say RESET ROLE, so code that may not say that itself must not write one.
    BEGIN
        PERFORM set_config('role', current_setting('role'), true);
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'cannot write a submission from code that runs with its owner''s rights',
            DETAIL = format('The submission would have those of role "%s".', session_user);
    END;
    IF TG_OP = 'INSERT' THEN
        IF NEW.login <> session_user AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user) THEN
            RAISE insufficient_privilege USING MESSAGE = format('cannot submit SQL as role "%s"', NEW.login);
        END IF;
    ELSIF OLD.finished_at IS NOT NULL OR NEW.done < OLD.done
          OR (NEW.id, NEW.login, NEW.sql, NEW.options, NEW.settings, NEW.origin)
          <> (OLD.id, OLD.login, OLD.sql, OLD.options, OLD.settings, OLD.origin) THEN
        RAISE insufficient_privilege USING MESSAGE = format('cannot alter submission %s', OLD.id);
    END IF;
    IF NEW.state IN ('completed', 'failed', 'cancelled') THEN
        NEW.finished_at := coalesce(NEW.finished_at, clock_timestamp());
        NEW.settings := '{}';
    END IF;
    IF TG_OP = 'INSERT' THEN
        PERFORM pg_notify('recast', 'queue');
    END IF;
    RETURN NEW;
END $$;
CREATE FUNCTION recast.before_registry_write() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION recast.break_lock(key text, kind text DEFAULT 'application'::text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
DECLARE
    broken recast.locks;
BEGIN
    SELECT * INTO broken FROM recast.locks l WHERE l.kind = kind AND l.key = key;
    IF NOT recast.release_lock(key, broken.holder, kind) THEN
        RETURN false;
    END IF;
    IF kind NOT IN ('application', 'row') THEN
        PERFORM recast.log_lock(kind, key, 'lock broken', format('of %s, by %s', broken.owner, session_user));
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION recast.find_change(target text, relation regclass) RETURNS uuid
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
END $_$;
CREATE FUNCTION recast.find(target text) RETURNS uuid
    LANGUAGE sql STABLE
    RETURN recast.find_change(target, to_regclass(target));
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE recast.registry (
    id uuid NOT NULL,
    kind text NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    table_name text NOT NULL,
    statement text NOT NULL,
    script bytea,
    "position" integer,
    login name DEFAULT SESSION_USER NOT NULL,
    settings jsonb NOT NULL,
    tuning jsonb NOT NULL,
    spec jsonb NOT NULL,
    format integer NOT NULL,
    step integer DEFAULT 0 NOT NULL,
    horizon xid8,
    hold boolean NOT NULL,
    window_opens time without time zone,
    window_closes time without time zone,
    window_zone text,
    max_rate bigint,
    max_lag interval,
    max_active integer,
    max_backlog bigint,
    paused_in text,
    ending text,
    failures integer DEFAULT 0 NOT NULL,
    error jsonb,
    progress real DEFAULT 0 NOT NULL,
    rows_copied bigint DEFAULT 0 NOT NULL,
    rows_per_second real,
    time_left interval,
    waiting_for text,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    finished_at timestamp with time zone,
    waiting_since timestamp with time zone,
    blocker_pid integer,
    unreported boolean DEFAULT false NOT NULL,
    script_done integer,
    outline text[],
    relation regclass,
    reverts uuid,
    kept_until timestamp with time zone,
    misfits bigint,
    restarts integer DEFAULT 0 NOT NULL,
    CONSTRAINT registry_max_active_check CHECK ((max_active > 0)),
    CONSTRAINT registry_max_backlog_check CHECK ((max_backlog > 0)),
    CONSTRAINT registry_max_lag_check CHECK ((max_lag > '00:00:00'::interval)),
    CONSTRAINT registry_max_rate_check CHECK ((max_rate > 0))
);
CREATE FUNCTION recast.lock_change(change_id uuid, verb text) RETURNS recast.registry
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION recast.spare_way_back(change_id uuid, verb text) RETURNS uuid
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF verb = 'cut over' AND (SELECT kind = 'revert' AND hold FROM recast.registry WHERE id = change_id) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot cut over %s, which is the way back from a change', change_id),
            HINT = 'To take it, use revert.';
    END IF;
    RETURN change_id;
END $$;
CREATE FUNCTION recast.steer(target text, verb text) RETURNS recast.registry
    LANGUAGE sql
    RETURN recast.lock_change(recast.spare_way_back(recast.find(target), verb), verb);
CREATE FUNCTION recast.cancel(target text) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET ending = COALESCE(registry.ending,
         CASE
             WHEN ((registry.kind <> 'revert'::text) OR registry.hold) THEN 'cancelled'::text
             ELSE NULL::text
         END), hold = (registry.hold OR (registry.kind = 'revert'::text)), error =
         CASE
             WHEN (registry.ending IS NOT NULL) THEN registry.error
             ELSE NULL::jsonb
         END
   WHERE (registry.id = ( SELECT (recast.steer(cancel.target, 'cancel'::text)).id AS id))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.cancel_submission(id uuid) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF NOT recast.stop_submission(id, format('Role "%s" asked for that.', session_user)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot cancel submission %s, which is %s', id, (recast.find_submission(id)).state);
    END IF;
    RETURN id;
END $$;
CREATE PROCEDURE recast.check_can_wait()
    LANGUAGE plpgsql
    AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    PERFORM recast.refuse_to_wait(SQLERRM);
END $$;
CREATE FUNCTION recast.custom_setting_names(sql text) RETURNS SETOF text
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    WITH call (pattern) AS (
        SELECT format(':funcid (%s) ', string_agg(oid::text, '|')) FROM pg_proc
        WHERE proname = 'current_setting' AND pronamespace = 'pg_catalog'::regnamespace
    ), code (source) AS (
        SELECT sql
        UNION ALL
        SELECT prosrc FROM pg_proc WHERE prosrc ILIKE '%current\_setting%'
        UNION ALL
        SELECT pg_get_functiondef(oid) FROM pg_proc, call WHERE prosqlbody::text ~ pattern
        UNION ALL
        SELECT pg_get_expr(tree, relation)
        FROM call, (SELECT adbin, adrelid FROM pg_attrdef
                    UNION ALL SELECT conbin, conrelid FROM pg_constraint
                    UNION ALL SELECT polqual, polrelid FROM pg_policy
                    UNION ALL SELECT polwithcheck, polrelid FROM pg_policy) expression (tree, relation)
        WHERE tree::text ~ pattern
    )
    SELECT lower(name[1]) FROM code, regexp_matches(source, 'current_setting\s*\(\s*''+([\w$]+\.[\w$.]+)''', 'gi') name
    UNION
    SELECT lower(name) FROM pg_db_role_setting, unnest(setconfig) item, split_part(item, '=', 1) name WHERE name LIKE '%.%'
$_$;
CREATE FUNCTION recast.cutover(target text) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET hold = false, window_opens = NULL::time without time zone, window_closes = NULL::time without time zone, state = COALESCE(registry.paused_in, registry.state), paused_in = NULL::text
   WHERE (registry.id = ( SELECT (recast.steer(cutover.target, 'cut over'::text)).id AS id))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.lock_way_back(target text, relation regclass, verb text) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION recast.discard(target text) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET ending = COALESCE(registry.ending, 'cancelled'::text), error =
         CASE
             WHEN (registry.ending IS NOT NULL) THEN registry.error
             ELSE '{"kind": "failed", "message": "the old tables were discarded on request"}'::jsonb
         END
   WHERE (registry.id = ( SELECT recast.lock_way_back(discard.target, to_regclass(discard.target), 'discard'::text) AS lock_way_back))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.enqueue(sql text, options jsonb, search_path text, is_awaited boolean) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
#variable_conflict use_variable
DECLARE
    new_id    uuid := gen_random_uuid();
    temporary name;
BEGIN
    IF sql IS NULL OR jsonb_typeof(options) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the SQL must not be null, and the options must be a JSON object';
    END IF;
    IF NOT current_setting('standard_conforming_strings')::boolean THEN
        RAISE feature_not_supported USING MESSAGE = 'cannot run with standard_conforming_strings off';
    END IF;
    -- In the monitor's session that name could stand for another table.
    SELECT relname INTO temporary FROM pg_class
    WHERE relnamespace = pg_my_temp_schema() AND sql ~* format(E'(^|\\W)%s(\\W|$)', regexp_replace(relname, '\W', '.', 'g'));
    IF FOUND THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot submit SQL that names temporary relation "%s"', temporary),
            DETAIL = 'The SQL runs in a monitor''s session, which cannot see it.';
    END IF;
    INSERT INTO recast.own_queue (id, sql, options, settings, origin, caller_pid, caller_since)
    VALUES (new_id, sql, options, recast.session_settings(sql, search_path), recast.queue_origin(),
            CASE WHEN is_awaited THEN pg_backend_pid() END, CASE WHEN is_awaited THEN statement_timestamp() END);
    RETURN new_id;
END $_$;
CREATE FUNCTION recast.expect(condition boolean, code text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF condition IS NOT TRUE THEN
        RAISE 'the change is no longer as its worker last saw it' USING ERRCODE = code;
    END IF;
END $$;
CREATE FUNCTION recast.fence(key text, holder uuid, token bigint, kind text DEFAULT 'application'::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
BEGIN
    -- The holder is matched too, since a promoted standby can issue a token again.
    PERFORM FROM recast.mutex m
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND m.token = token
      AND m.expires_at > clock_timestamp()
    FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'the lease on % lock "%" has ended', kind, key USING ERRCODE = '42Z26';
    END IF;
END $$;
CREATE FUNCTION recast.find_row(relation regclass, VARIADIC key text[]) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    lock_key pg_catalog.text;
BEGIN
    EXECUTE recast.row_query(relation, key) INTO lock_key USING key, relation;
    IF lock_key IS NULL THEN
        RAISE no_data_found USING MESSAGE = pg_catalog.format('table %s has no row with key %s', relation, key);
    END IF;
    RETURN lock_key;
END $$;
CREATE TABLE recast.queue (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    "position" bigint NOT NULL,
    login name DEFAULT SESSION_USER NOT NULL,
    sql text NOT NULL,
    options jsonb NOT NULL,
    settings jsonb NOT NULL,
    origin oid[] NOT NULL,
    caller_pid integer,
    caller_since timestamp with time zone,
    state text DEFAULT 'queued'::text NOT NULL,
    stopping boolean DEFAULT false NOT NULL,
    done integer DEFAULT 0 NOT NULL,
    change_id uuid,
    change_done integer,
    in_doubt boolean DEFAULT false NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    notes text[] DEFAULT '{}'::text[] NOT NULL,
    error jsonb,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone
);
CREATE VIEW recast.own_queue WITH (security_barrier='true') AS
 SELECT q.id,
    q."position",
    q.login,
    q.sql,
    q.options,
    q.settings,
    q.origin,
    q.caller_pid,
    q.caller_since,
    q.state,
    q.stopping,
    q.done,
    q.change_id,
    q.change_done,
    q.in_doubt,
    q.attempts,
    q.notes,
    q.error,
    q.created_at,
    q.started_at,
    q.finished_at
   FROM recast.queue q
  WHERE ((q.login = SESSION_USER) OR pg_has_role(SESSION_USER, ( SELECT pg_roles.oid
           FROM pg_roles
          WHERE (pg_roles.rolname = q.login)), 'MEMBER'::text));
CREATE FUNCTION recast.find_submission(id uuid) RETURNS recast.own_queue
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    submission recast.own_queue;
BEGIN
    SELECT * INTO submission FROM recast.own_queue q WHERE q.id = find_submission.id;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('role "%s" has no submission %s', session_user, id);
    END IF;
    RETURN submission;
END $$;
CREATE FUNCTION recast.grant_access(role name, level text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
BEGIN
    IF level NOT IN ('status', 'locks', 'operator') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('there is no level of access "%s"', level),
            HINT = 'The levels are status, locks and operator.';
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA recast TO %1$I;
                    GRANT SELECT ON recast.schema_history TO %1$I', role);
    IF level IN ('status', 'operator') THEN
        EXECUTE format('GRANT SELECT ON recast.transforms, recast.events, recast.submissions TO %I', role);
    END IF;
    IF level IN ('locks', 'operator') THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON recast.mutex TO %1$I;
                        GRANT SELECT ON recast.locks TO %1$I;
                        GRANT ALL ON SEQUENCE recast.tokens TO %1$I;
                        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA recast TO %1$I', role);
    END IF;
    IF level = 'operator' THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE ON recast.registry, recast.own_queue TO %1$I;
                        GRANT SELECT, INSERT ON recast.event_log TO %1$I;
                        GRANT SELECT, INSERT, UPDATE, DELETE ON recast.claims, recast.files TO %1$I;
                        GRANT EXECUTE ON ALL PROCEDURES IN SCHEMA recast TO %1$I', role);
    END IF;
END $_$;
CREATE FUNCTION recast.guard_rows(relation regclass, guarded boolean DEFAULT true) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
BEGIN
    IF NOT guarded THEN
        EXECUTE format('DROP TRIGGER IF EXISTS recast_row_guard ON %1$s;
                        DROP TRIGGER IF EXISTS recast_truncate_guard ON %1$s', relation);
    ELSIF EXISTS (SELECT FROM recast.primary_key(relation)) THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER recast_row_guard AFTER INSERT OR UPDATE OR DELETE ON %1$s
                            FOR EACH ROW EXECUTE FUNCTION recast.reject_locked_rows();
                        CREATE OR REPLACE TRIGGER recast_truncate_guard BEFORE TRUNCATE ON %1$s
                            EXECUTE FUNCTION recast.reject_locked_rows()', relation);
    ELSE
        RAISE invalid_parameter_value USING MESSAGE = format('table %s has no primary key', relation);
    END IF;
END $_$;
CREATE FUNCTION recast.is_calling(pid integer, since timestamp with time zone) RETURNS boolean
    LANGUAGE sql
    SET role TO 'none'
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    SELECT EXISTS (SELECT FROM pg_stat_get_activity($1) WHERE query_start IS NULL OR (query_start = since AND state = 'active'))
$_$;
CREATE FUNCTION recast.lock_row(relation regclass, key text[], ttl interval DEFAULT '00:00:30'::interval, holder uuid DEFAULT gen_random_uuid(), owner text DEFAULT SESSION_USER, not_after timestamp with time zone DEFAULT 'infinity'::timestamp with time zone) RETURNS recast.row_lease
    LANGUAGE plpgsql
    AS $$
DECLARE
    lock_key pg_catalog.text := recast.find_row(relation, VARIADIC key);
    token    pg_catalog.int8 := recast.try_lock(lock_key, holder, ttl, 'row', owner, not_after);
BEGIN
    IF token IS NULL THEN
        RAISE 'could not lock row %', lock_key USING ERRCODE = '42Z25';
    END IF;
    RETURN (lock_key, holder, token);
END $$;
CREATE FUNCTION recast.log_lock(kind text, key text, event text, detail text) RETURNS void
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    INSERT INTO recast.event_log (transform_id, table_name, event, detail)
    SELECT r.id, coalesce(r.table_name, $2), $3, format('%s lock %s', $1, $4)
    FROM (SELECT) one LEFT JOIN recast.registry r ON r.finished_at IS NULL AND r.id::text = $2
$_$;
CREATE FUNCTION recast.look_at_submission(id uuid, INOUT attended timestamp with time zone, OUT goes_on boolean) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    submission recast.own_queue := recast.find_submission(id);
    lease      recast.mutex;
    deadline   timestamptz;
BEGIN
    SELECT * INTO lease FROM recast.mutex WHERE kind = 'work' AND key = 'submissions of ' || submission.login;
    attended := greatest(attended, CASE WHEN lease.expires_at > clock_timestamp() THEN clock_timestamp() ELSE lease.renewed_at END);
    -- Work that is under way outlasts a monitor's restart.
    deadline := greatest(attended + '5 s', CASE WHEN submission.state = 'running' THEN lease.renewed_at + '30 s' END);
    goes_on := submission.finished_at IS NULL AND clock_timestamp() < deadline;
END $$;
CREATE FUNCTION recast.named_table(table_name text) RETURNS regclass
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT c.oid::regclass
    FROM parse_ident(nullif(table_name, ''), false) path
    JOIN pg_namespace n ON n.nspname = path[1]::name
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = path[2]::name
$$;
CREATE FUNCTION recast.outline(table_name text) RETURNS text[]
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION recast.pause(target text) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET paused_in = COALESCE(registry.paused_in, replace(registry.state, 'cutting_over'::text, 'ready'::text)), state = 'paused'::text
   WHERE (registry.id = ( SELECT (recast.steer(pause.target, 'pause'::text)).id AS id))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.present(key text, holder uuid, token bigint) RETURNS void
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT recast.fence(key, holder, token, 'row');
    SELECT set_config('recast.presented', concat(current_setting('recast.presented', true), holder, ' '), true);
$$;
CREATE FUNCTION recast.primary_key(relation regclass) RETURNS TABLE("position" bigint, name name, type text)
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT k.position, a.attname, format_type(a.atttypid, -1)
    FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (attnum, position), pg_attribute a
    WHERE c.conrelid = relation AND c.contype = 'p' AND a.attrelid = relation AND a.attnum = k.attnum
$$;
CREATE FUNCTION recast.queue_origin() RETURNS oid[]
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT ARRAY[oid, 'recast.queue'::regclass::oid] FROM pg_database WHERE datname = current_database()
$$;
CREATE FUNCTION recast.raise_tokens(token bigint) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    -- Waits out every request that has drawn a token and not yet stored it.
    LOCK recast.mutex IN SHARE ROW EXCLUSIVE MODE;
    PERFORM setval('recast.tokens', greatest(token, last_value)) FROM recast.tokens;
END $$;
CREATE FUNCTION recast.reap_locks(age interval DEFAULT '01:00:00'::interval) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    cutoff timestamptz := clock_timestamp() - age;
    reaped bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM recast.mutex WHERE greatest(expires_at, renewed_at) <= cutoff) THEN
        RETURN 0;
    END IF;
    -- The first call takes the table lock, so the second sees the final tokens.
    PERFORM recast.raise_tokens(0);
    PERFORM recast.raise_tokens(max(token)) FROM recast.mutex;
    DELETE FROM recast.mutex WHERE ctid IN (
        SELECT ctid FROM recast.mutex WHERE greatest(expires_at, renewed_at) <= cutoff
        FOR UPDATE SKIP LOCKED);
    GET DIAGNOSTICS reaped = ROW_COUNT;
    RETURN reaped;
END $$;
CREATE FUNCTION recast.refuse_to_wait(commit_error text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF current_setting('recast.submission', true) <> '' THEN
        RAISE feature_not_supported USING MESSAGE = 'cannot wait for a submission from within another';
    END IF;
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    IF SQLERRM = commit_error THEN
        RAISE active_sql_transaction USING
            MESSAGE = 'cannot wait for a change inside a transaction block',
            DETAIL = 'The change would wait for that transaction to end.',
            HINT = 'Send the CALL by itself, in autocommit mode. BEGIN and COMMIT can be part of its argument.';
    END IF;
END $$;
CREATE FUNCTION recast.reject_locked_rows() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    keys  text[];
    lease recast.mutex;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        keys := ARRAY(SELECT key FROM recast.locks WHERE kind = 'row'
                      AND starts_with(key, coalesce(pg_partition_root(TG_RELID), TG_RELID::regclass) || ' ['));
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        keys := keys || recast.row_key(TG_RELID, OLD);
    END IF;
    IF TG_OP IN ('UPDATE', 'INSERT') THEN
        keys := keys || recast.row_key(TG_RELID, NEW);
    END IF;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        -- This snapshot may predate a lease. Each of these statements raises 40001 if it does.
        INSERT INTO recast.mutex
        SELECT 'row', k, gen_random_uuid(), 0, '', now(), now(), '-infinity' FROM unnest(keys) k
        ON CONFLICT DO NOTHING;
        PERFORM FROM recast.mutex WHERE kind = 'row' AND key = ANY (keys) FOR KEY SHARE;
    END IF;
    SELECT * INTO lease FROM recast.mutex
    WHERE kind = 'row' AND key = ANY (keys) AND expires_at > clock_timestamp()
      AND strpos(coalesce(current_setting('recast.presented', true), ''), holder::text) = 0;
    IF FOUND THEN
        RAISE 'could not write locked row %', lease.key USING ERRCODE = '42Z25',
            DETAIL = format('%s holds it until %s, unless it renews.', lease.owner, lease.expires_at);
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION recast.release_lock(key text, holder uuid, kind text DEFAULT 'application'::text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
DECLARE
    awaited boolean;
BEGIN
    UPDATE recast.mutex m SET expires_at = '-infinity'
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND isfinite(m.expires_at)
    RETURNING m.awaited INTO awaited;
    IF awaited THEN
        PERFORM pg_notify('recast', 'lock');
    END IF;
    RETURN awaited IS NOT NULL;
END $$;
CREATE FUNCTION recast.renew_lock(key text, holder uuid, ttl interval, kind text DEFAULT 'application'::text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
BEGIN
    UPDATE recast.mutex m SET renewed_at = clock_timestamp(), expires_at = clock_timestamp() + ttl
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND m.expires_at > clock_timestamp();
    RETURN FOUND;
END $$;
CREATE FUNCTION recast.resume(target text) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET state = COALESCE(registry.paused_in, registry.state), paused_in = NULL::text
   WHERE (registry.id = ( SELECT (recast.steer(resume.target, 'resume'::text)).id AS id))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.stored_keep(keep interval) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF keep NOT BETWEEN '1 second' AND '366 days' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'old tables can be kept for between a second and a year';
    END IF;
    RETURN CASE WHEN keep IS NULL THEN 'null' ELSE jsonb_build_object('secs', ceil(extract(epoch FROM keep)), 'nanos', 0) END;
END $$;
CREATE FUNCTION recast.revert(target text, keep_old interval DEFAULT NULL::interval) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET hold = false, error = NULL::jsonb, state = COALESCE(registry.paused_in, registry.state), paused_in = NULL::text, tuning =
         CASE
             WHEN registry.hold THEN jsonb_set(registry.tuning, '{keep_old}'::text[], recast.stored_keep(revert.keep_old))
             ELSE registry.tuning
         END
   WHERE (registry.id = ( SELECT recast.lock_way_back(revert.target, to_regclass(revert.target), 'revert'::text) AS lock_way_back))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.row_key(relation regclass, stored anyelement) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "TimeZone" TO 'UTC'
    SET "IntervalStyle" TO 'postgres'
    SET bytea_output TO 'hex'
    SET extra_float_digits TO '3'
    AS $_$
DECLARE
    root regclass := coalesce(pg_partition_root(relation), relation);
    key  text;
BEGIN
    EXECUTE (SELECT format('SELECT jsonb_build_array(%s)', string_agg(format('($1).%I', name), ', ' ORDER BY position))
             FROM recast.primary_key(root))
    INTO key USING stored;
    RETURN root::text || ' ' || key;
END $_$;
CREATE FUNCTION recast.row_query(relation regclass, key text[]) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
END $_$;
CREATE FUNCTION recast.session_settings(sql text, search_path text) RETURNS jsonb
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    settings jsonb;
    custom   text;
BEGIN
    SELECT jsonb_object_agg(lower(name), current_setting(name)) INTO settings FROM pg_settings
    WHERE (context = 'user' AND (name NOT LIKE '%.%' OR source <> 'default')
           OR context = 'superuser' AND (source IN ('session', 'client') OR name = 'session_replication_role'))
      AND name NOT LIKE '%\_timeout' AND name NOT LIKE '%transaction\_%' AND name NOT LIKE 'tcp\_keepalives\_%'
      AND name NOT IN ('application_name', 'client_encoding', 'client_connection_check_interval', 'jit',
                       'standard_conforming_strings');
    FOR custom IN
        SELECT name FROM recast.custom_setting_names(sql) name WHERE name NOT LIKE 'recast.%'
        EXCEPT SELECT lower(name) FROM pg_settings
    LOOP
        BEGIN
            settings := settings || jsonb_build_object(custom, current_setting(custom));
        -- It is not set, or it is an extension's and this role can neither read nor set it.
        EXCEPTION WHEN undefined_object OR insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
    RETURN settings || jsonb_build_object('search_path', search_path, 'role', current_setting('role'));
END $$;
CREATE FUNCTION recast.stored_timeout(timeout interval) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    seconds numeric := extract(epoch FROM timeout);
BEGIN
    IF (seconds BETWEEN 0.001 AND 86400) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the lock timeout must be between 1 ms and a day';
    END IF;
    RETURN jsonb_build_object('secs', trunc(seconds)::bigint, 'nanos', (seconds % 1 * 1e9)::bigint);
END $$;
CREATE FUNCTION recast.set_lock_timeout(target text, timeout interval) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry SET tuning = jsonb_set(registry.tuning, '{lock_timeout}'::text[], recast.stored_timeout(set_lock_timeout.timeout))
   WHERE (registry.id = ( SELECT (recast.steer(set_lock_timeout.target, 'set the lock timeout of'::text)).id AS id))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.set_window(target text, opens time without time zone, closes time without time zone, zone text DEFAULT 'UTC'::text) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 SELECT (now() AT TIME ZONE zone) AS timezone;
 UPDATE recast.registry SET window_opens = set_window.opens, window_closes = set_window.closes, window_zone = set_window.zone
   WHERE (registry.id = ( SELECT (recast.steer(set_window.target, 'reschedule'::text)).id AS id))
   RETURNING registry.id;
END;
CREATE FUNCTION recast.stop_abandoned() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    submission record;
BEGIN
    FOR submission IN
        SELECT id, origin, caller_pid, caller_since FROM recast.own_queue
        WHERE login = session_user AND finished_at IS NULL AND NOT stopping ORDER BY position
    LOOP
        IF submission.origin <> recast.queue_origin() THEN
            PERFORM recast.stop_submission(submission.id, 'It was copied or restored from another database.');
        ELSIF submission.caller_pid IS NOT NULL AND NOT recast.is_calling(submission.caller_pid, submission.caller_since) THEN
            PERFORM recast.stop_submission(submission.id, 'The call that waited for it has ended.');
        END IF;
    END LOOP;
END $$;
CREATE FUNCTION recast.stop_submission(id uuid, reason text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
DECLARE
    change uuid;
BEGIN
    UPDATE recast.own_queue q
    SET stopping = true, state = replace(q.state, 'queued', 'cancelled'),
        error = CASE WHEN q.stopping THEN q.error ELSE jsonb_build_object(
            'kind', 'failed', 'sqlstate', '57014', 'message', format('submission %s was cancelled', id), 'detail', reason) END
    WHERE q.id = id AND q.finished_at IS NULL
    RETURNING q.change_id INTO change;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF EXISTS (SELECT FROM recast.registry r WHERE r.id = change) THEN
        BEGIN
            PERFORM recast.cancel(change::text);
        -- It has ended, or has taken effect.
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            NULL;
        END;
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION recast.submit(sql text, options jsonb DEFAULT '{}'::jsonb) RETURNS uuid
    LANGUAGE sql
    RETURN recast.enqueue(sql, options, current_setting('search_path'::text), false);
CREATE FUNCTION recast.tell_progress(id uuid, told timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF clock_timestamp() < told + '10 s' THEN
        RETURN told;
    END IF;
    RAISE INFO '%', (
        SELECT concat('submission ', s.id, ' is ', coalesce(t.state, s.state), ', ' || floor(t.progress) || '% done',
                      ', and waits for ' || s.waiting_for)
        FROM recast.submissions s LEFT JOIN recast.transforms t ON t.id = s.change_id AND t.finished_at IS NULL
        WHERE s.id = tell_progress.id);
    RETURN clock_timestamp();
END $$;
CREATE FUNCTION recast.tell_result(id uuid, interruption text, was_stopped boolean) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    submission recast.own_queue := recast.find_submission(id);
    code       text := submission.error ->> 'sqlstate';
    message    text := submission.error ->> 'message';
    detail     text := submission.error ->> 'detail';
    hint       text := submission.error ->> 'hint';
    note       text;
    fate       text;
BEGIN
    IF submission.state = 'completed' THEN
        FOREACH note IN ARRAY submission.notes LOOP
            RAISE NOTICE '%', note;
        END LOOP;
        RETURN;
    END IF;
    IF submission.finished_at IS NOT NULL AND NOT was_stopped THEN
        -- RAISE takes no null.
        IF detail IS NULL AND hint IS NULL THEN
            RAISE USING ERRCODE = code, MESSAGE = message;
        ELSIF detail IS NULL THEN
            RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
        ELSIF hint IS NULL THEN
            RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
        END IF;
        RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
    END IF;
    fate := CASE
        WHEN NOT submission.stopping THEN 'Submission %s is unfinished, and a monitor will carry it on.'
        WHEN submission.started_at IS NULL THEN 'Submission %s is cancelled. Nothing was changed.'
        ELSE 'Submission %s had begun, and is being cancelled. View recast.submissions will show whether that came in time.' END;
    IF interruption IS NOT NULL THEN
        RAISE query_canceled USING MESSAGE = interruption, DETAIL = format(fate, id),
            HINT = 'A statement_timeout counts the whole wait. Set it to 0 before the call.';
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('no monitor is running as role "%s"', submission.login), DETAIL = format(fate, id),
        HINT = 'Start `pgrecast monitor` on this database with that login.';
END $$;
CREATE FUNCTION recast.throttle(target text, max_rate bigint DEFAULT NULL::bigint, max_lag interval DEFAULT NULL::interval, max_active integer DEFAULT NULL::integer, max_backlog bigint DEFAULT NULL::bigint) RETURNS uuid
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE recast.registry r SET max_rate = NULLIF(COALESCE(throttle.max_rate, r.max_rate), 0), max_lag = NULLIF(COALESCE(throttle.max_lag, r.max_lag), '00:00:00'::interval), max_active = NULLIF(COALESCE(throttle.max_active, r.max_active), 0), max_backlog = NULLIF(COALESCE(throttle.max_backlog, r.max_backlog), 0)
   WHERE (r.id = ( SELECT (recast.steer(throttle.target, 'throttle'::text)).id AS id))
   RETURNING r.id;
END;
CREATE FUNCTION recast.try_lock(key text, holder uuid, ttl interval, kind text DEFAULT 'application'::text, owner text DEFAULT SESSION_USER, not_after timestamp with time zone DEFAULT 'infinity'::timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
DECLARE
    granted   bigint;
    abandoned text;
BEGIN
    IF kind NOT IN ('application', 'row') THEN
        SELECT m.owner INTO abandoned FROM recast.mutex m
        WHERE m.kind = kind AND m.key = key AND isfinite(m.expires_at);
    END IF;
    INSERT INTO recast.mutex AS m
    SELECT kind, key, holder, nextval('recast.tokens'), owner,
           clock_timestamp(), clock_timestamp(), clock_timestamp() + ttl
    -- ON CONFLICT locks the row even when it changes nothing, and would queue behind fences.
    WHERE clock_timestamp() <= not_after AND NOT EXISTS (
        SELECT FROM recast.mutex l
        WHERE l.kind = kind AND l.key = key AND l.expires_at > clock_timestamp())
    ON CONFLICT ON CONSTRAINT mutex_pkey DO UPDATE
    SET holder = excluded.holder, token = greatest(excluded.token, m.token + 1),
        owner = excluded.owner, acquired_at = clock_timestamp(), renewed_at = clock_timestamp(),
        expires_at = clock_timestamp() + ttl, awaited = false
    WHERE m.expires_at <= clock_timestamp() AND clock_timestamp() <= not_after
    RETURNING m.token INTO granted;
    IF granted IS NOT NULL AND (abandoned IS NOT NULL OR kind IN ('transform', 'cutover')) THEN
        PERFORM recast.log_lock(kind, key,
            CASE WHEN abandoned IS NULL THEN 'lock granted' ELSE 'lock taken over' END,
            'to ' || owner || coalesce(', from ' || abandoned, ''));
    END IF;
    RETURN granted;
END $$;
CREATE PROCEDURE recast.wait(IN id uuid)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL recast.check_can_wait();
    CALL recast.await_submission(id, false);
END $$;
CREATE FUNCTION recast_df36eb721ab3.check_suspects(boolean) RETURNS void
    LANGUAGE plpgsql
    AS $_$#variable_conflict use_column
DECLARE recast_orphan text;
BEGIN IF $1 THEN IF EXISTS (SELECT FROM "recast_df36eb721ab3"."stash_0" WHERE code IS NOT NULL) THEN RAISE USING
                     ERRCODE = (SELECT code FROM "recast_df36eb721ab3"."stash_0" WHERE code IS NOT NULL LIMIT 1),
                     MESSAGE = pg_catalog.format('could not revert: rows of %s do not fit the old table, %s in all', 'public.people', 0::bigint OPERATOR(pg_catalog.+) (SELECT pg_catalog.count(*) FROM "recast_df36eb721ab3"."stash_0" WHERE code IS NOT NULL)),
                     DETAIL = (SELECT pg_catalog.string_agg(pg_catalog.concat(pg_catalog.format('(%s)=(%s)', 'id', pg_catalog.concat_ws(', ', k0)), ': ', error), E'\n')
                               FROM (SELECT * FROM "recast_df36eb721ab3"."stash_0" WHERE code IS NOT NULL ORDER BY k0 LIMIT 10) recast_first),
                     HINT = 'Change or delete those rows, and revert again.';
                 END IF;  END IF; END$_$;
CREATE FUNCTION recast_df36eb721ab3.formula_0() RETURNS text
    LANGUAGE sql
    RETURN NULL::text;
CREATE TABLE public.people (
    id integer NOT NULL,
    age bigint
);
CREATE FUNCTION recast_df36eb721ab3.log_0_anchor() RETURNS boolean
    LANGUAGE sql
    RETURN (EXISTS (SELECT people.id FROM ONLY public.people));
CREATE FUNCTION recast_df36eb721ab3.log_0_append() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $_$BEGIN  IF "recast_df36eb721ab3"."log_0_names"('16891'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN INSERT INTO "recast_df36eb721ab3"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO "recast_df36eb721ab3"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN INSERT INTO "recast_df36eb721ab3"."log_0" VALUES (OLD."id"); INSERT INTO "recast_df36eb721ab3"."moves_0" VALUES (pg_catalog.pg_current_wal_insert_lsn(), OLD."id", NEW."id");
             ELSE INSERT INTO "recast_df36eb721ab3"."log_0" VALUES (OLD."id"), (NEW."id"); INSERT INTO "recast_df36eb721ab3"."moves_0" VALUES (pg_catalog.pg_current_wal_insert_lsn(), OLD."id", NEW."id");
             END IF;
             ELSIF TG_RELID OPERATOR(pg_catalog.=) '16891' THEN BEGIN
                 EXECUTE pg_catalog.format('INSERT INTO "recast_df36eb721ab3"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_df36eb721ab3"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
             EXCEPTION WHEN undefined_column THEN END;
             END IF; RETURN NULL; END$_$;
CREATE FUNCTION recast_df36eb721ab3.log_0_names(regclass) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY[(pg_identify_object_as_address(('pg_class'::regclass)::oid, ($1)::oid, 1)).object_names[3]];
CREATE FUNCTION recast_df36eb721ab3.reject(text, text) RETURNS boolean
    LANGUAGE plpgsql PARALLEL SAFE
    AS $_$#variable_conflict use_column
DECLARE 
BEGIN RAISE USING ERRCODE = $1, MESSAGE = $2; END$_$;
CREATE FUNCTION recast_df36eb721ab3.replay(recast_limit bigint, OUT recast_entries bigint, OUT recast_is_last boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$#variable_conflict use_column
DECLARE recast_room bigint := recast_limit; recast_count bigint; recast_move record; recast_places pg_catalog.tid[]; recast_place pg_catalog.tid;
BEGIN IF recast_room OPERATOR(pg_catalog.>) 0 AND EXISTS (SELECT FROM "recast_df36eb721ab3"."log_0") THEN
             UPDATE "recast_df36eb721ab3"."stash_0" SET code = NULL WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(
                 SELECT ctid FROM "recast_df36eb721ab3"."stash_0" WHERE code OPERATOR(pg_catalog.=) ANY ('{23505,23P01}') LIMIT 100));
             WITH recast_log AS (
                 DELETE FROM "recast_df36eb721ab3"."log_0" WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM "recast_df36eb721ab3"."log_0" LIMIT recast_room)) RETURNING *
             ), recast_gone AS (
                 DELETE FROM ONLY "recast_df36eb721ab3_new_0"."people" AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_log.k0) RETURNING recast_row."id" AS k0, recast_row AS kept
             ), recast_stashed AS (
                 INSERT INTO "recast_df36eb721ab3"."stash_0" AS recast_old (k0, kept)
                 SELECT DISTINCT ON (k0) k0, kept
                 FROM (SELECT k0, kept, 0 FROM recast_gone UNION ALL SELECT k0, NULL, 1 FROM recast_log) recast_all (k0, kept, rank)
                 ORDER BY k0, rank
                 ON CONFLICT (k0) DO UPDATE SET kept = coalesce(recast_old.kept, excluded.kept), code = NULL)
             SELECT pg_catalog.count(*) INTO recast_count FROM recast_log;
             recast_room := recast_room OPERATOR(pg_catalog.-) recast_count;
         END IF; IF recast_room OPERATOR(pg_catalog.>) 0 AND EXISTS (SELECT FROM "recast_df36eb721ab3"."moves_0") THEN
             FOR recast_move IN
                 WITH recast_taken AS (
                     DELETE FROM "recast_df36eb721ab3"."moves_0" WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM "recast_df36eb721ab3"."moves_0" ORDER BY position LIMIT recast_room))
                     RETURNING *)
                 SELECT * FROM recast_taken ORDER BY position
             LOOP
                 UPDATE "recast_df36eb721ab3"."stash_0" SET kept = (SELECT kept FROM "recast_df36eb721ab3"."stash_0" WHERE k0 OPERATOR(pg_catalog.=) recast_move.k0) WHERE k0 OPERATOR(pg_catalog.=) recast_move.to0;
                 UPDATE "recast_df36eb721ab3"."stash_0" SET kept = NULL WHERE k0 OPERATOR(pg_catalog.=) recast_move.k0;
                 recast_room := recast_room OPERATOR(pg_catalog.-) 1;
             END LOOP;
         END IF; recast_places := ARRAY(SELECT ctid FROM "recast_df36eb721ab3"."stash_0" WHERE code IS NULL LIMIT recast_room);
         IF pg_catalog.cardinality(recast_places) OPERATOR(pg_catalog.>) 0 THEN
             SET CONSTRAINTS ALL IMMEDIATE;
             BEGIN WITH recast_batch AS (DELETE FROM "recast_df36eb721ab3"."stash_0" WHERE ctid OPERATOR(pg_catalog.=) ANY (recast_places) RETURNING *),
              recast_gone AS (DELETE FROM ONLY "recast_df36eb721ab3_new_0"."people" AS recast_row WHERE EXISTS (SELECT FROM recast_batch WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_batch.k0) RETURNING true)
         INSERT INTO "recast_df36eb721ab3_new_0"."people" AS recast_row ("id", "age", "fax") OVERRIDING SYSTEM VALUE SELECT "recast_source"."id", "recast_source"."age", CASE pg_catalog.num_nulls(recast_batch.kept) WHEN 0 THEN CASE WHEN true THEN recast_kept."fax" ELSE "recast_df36eb721ab3"."formula_0"() END ELSE "recast_df36eb721ab3"."formula_0"() END FROM recast_batch, LATERAL (SELECT (recast_batch.kept).*) recast_kept, ONLY "public"."people" AS "recast_source" WHERE (SELECT pg_catalog.count(*) FROM recast_gone) IS NOT NULL AND "recast_source"."id" OPERATOR(pg_catalog.=) recast_batch.k0;
             EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception OR program_limit_exceeded THEN
                 FOREACH recast_place IN ARRAY recast_places LOOP
                     BEGIN WITH recast_batch AS (DELETE FROM "recast_df36eb721ab3"."stash_0" WHERE ctid OPERATOR(pg_catalog.=) recast_place RETURNING *),
              recast_gone AS (DELETE FROM ONLY "recast_df36eb721ab3_new_0"."people" AS recast_row WHERE EXISTS (SELECT FROM recast_batch WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_batch.k0) RETURNING true)
         INSERT INTO "recast_df36eb721ab3_new_0"."people" AS recast_row ("id", "age", "fax") OVERRIDING SYSTEM VALUE SELECT "recast_source"."id", "recast_source"."age", CASE pg_catalog.num_nulls(recast_batch.kept) WHEN 0 THEN CASE WHEN true THEN recast_kept."fax" ELSE "recast_df36eb721ab3"."formula_0"() END ELSE "recast_df36eb721ab3"."formula_0"() END FROM recast_batch, LATERAL (SELECT (recast_batch.kept).*) recast_kept, ONLY "public"."people" AS "recast_source" WHERE (SELECT pg_catalog.count(*) FROM recast_gone) IS NOT NULL AND "recast_source"."id" OPERATOR(pg_catalog.=) recast_batch.k0;
                     EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception OR program_limit_exceeded THEN
                         UPDATE "recast_df36eb721ab3"."stash_0" SET code = SQLSTATE, error = SQLERRM WHERE ctid OPERATOR(pg_catalog.=) recast_place;
                     END;
                 END LOOP;
             END;
             recast_room := recast_room OPERATOR(pg_catalog.-) pg_catalog.cardinality(recast_places);
             PERFORM WHERE pg_catalog.set_config('recast.search_path', pg_catalog.current_setting('search_path'), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; IF ((SELECT (
    SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg(
        concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum))))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."people"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16891) = 'base/16384/16891 9d6180645c9452425b26c0ba437867d5') IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '42Z28'; END IF; PERFORM WHERE pg_catalog.set_config('search_path', pg_catalog.current_setting('recast.search_path'), true) IS NULL;
         END IF; recast_entries := recast_limit OPERATOR(pg_catalog.-) recast_room;
             recast_is_last := recast_room OPERATOR(pg_catalog.>) 0; END$$;
CREATE FUNCTION recast_f2d9d2c1c2d8.check_suspects(boolean) RETURNS void
    LANGUAGE plpgsql
    AS $_$#variable_conflict use_column
DECLARE recast_orphan text;
BEGIN IF $1 THEN   END IF; END$_$;
CREATE TABLE public.orders (
    id integer NOT NULL,
    total integer NOT NULL,
    CONSTRAINT orders_total_check CHECK ((total > 0))
);
CREATE FUNCTION recast_f2d9d2c1c2d8.log_0_anchor() RETURNS boolean
    LANGUAGE sql
    RETURN (EXISTS (SELECT orders.id FROM ONLY public.orders));
CREATE FUNCTION recast_f2d9d2c1c2d8.log_0_append() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $_$BEGIN  IF "recast_f2d9d2c1c2d8"."log_0_names"('16386'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN INSERT INTO "recast_f2d9d2c1c2d8"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO "recast_f2d9d2c1c2d8"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN INSERT INTO "recast_f2d9d2c1c2d8"."log_0" VALUES (OLD."id"); 
             ELSE INSERT INTO "recast_f2d9d2c1c2d8"."log_0" VALUES (OLD."id"), (NEW."id"); 
             END IF;
             ELSIF TG_RELID OPERATOR(pg_catalog.=) '16386' THEN BEGIN
                 EXECUTE pg_catalog.format('INSERT INTO "recast_f2d9d2c1c2d8"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_f2d9d2c1c2d8"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
             EXCEPTION WHEN undefined_column THEN END;
             END IF; RETURN NULL; END$_$;
CREATE FUNCTION recast_f2d9d2c1c2d8.log_0_names(regclass) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY[(pg_identify_object_as_address(('pg_class'::regclass)::oid, ($1)::oid, 1)).object_names[3]];
CREATE FUNCTION recast_f2d9d2c1c2d8.reject(text, text) RETURNS boolean
    LANGUAGE plpgsql PARALLEL SAFE
    AS $_$#variable_conflict use_column
DECLARE 
BEGIN RAISE USING ERRCODE = $1, MESSAGE = $2; END$_$;
CREATE FUNCTION recast_f2d9d2c1c2d8.replay(recast_limit bigint, OUT recast_entries bigint, OUT recast_is_last boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$#variable_conflict use_column
DECLARE recast_room bigint := recast_limit; recast_count bigint; recast_move record; recast_places pg_catalog.tid[]; recast_place pg_catalog.tid;
BEGIN IF recast_room OPERATOR(pg_catalog.>) 0
            AND (EXISTS (SELECT FROM "recast_f2d9d2c1c2d8"."log_0") OR EXISTS (SELECT FROM "recast_f2d9d2c1c2d8"."log_0_evicted" WHERE link OPERATOR(pg_catalog.=) 0)) THEN
             SELECT pg_catalog.count(*) INTO recast_count FROM (SELECT FROM "recast_f2d9d2c1c2d8"."log_0" LIMIT recast_room) recast_first;
             IF recast_count OPERATOR(pg_catalog.=) recast_room THEN
                 WITH recast_log AS (DELETE FROM "recast_f2d9d2c1c2d8"."log_0" WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM "recast_f2d9d2c1c2d8"."log_0" LIMIT recast_room)) RETURNING *), recast_gone AS (DELETE FROM ONLY "recast_f2d9d2c1c2d8_new_0"."orders" AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_log.k0) RETURNING true)
                 INSERT INTO "recast_f2d9d2c1c2d8"."log_0_evicted" SELECT 0, k0 FROM recast_log;
             ELSE
                 WITH recast_new AS (DELETE FROM "recast_f2d9d2c1c2d8"."log_0" RETURNING k0),
                      recast_old AS (DELETE FROM "recast_f2d9d2c1c2d8"."log_0_evicted" WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM "recast_f2d9d2c1c2d8"."log_0_evicted" WHERE link OPERATOR(pg_catalog.=) 0 LIMIT (recast_room OPERATOR(pg_catalog.-) recast_count))) RETURNING k0),
                      recast_log AS MATERIALIZED (TABLE recast_new UNION ALL TABLE recast_old),
                      recast_gone AS (DELETE FROM ONLY "recast_f2d9d2c1c2d8_new_0"."orders" AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_log.k0) RETURNING true), recast_read AS (INSERT INTO "recast_f2d9d2c1c2d8_new_0"."orders" AS recast_row ("id", "total", "size") OVERRIDING SYSTEM VALUE SELECT "recast_source"."id", ((((recast_source."total")::integer) * 100)), ((
        CASE
            WHEN (((recast_source."total")::integer) > 3) THEN 'large'::text
            ELSE 'small'::text
        END)::"recast_f2d9d2c1c2d8_new_made".size) FROM ONLY "public"."orders" AS "recast_source" WHERE (SELECT pg_catalog.count(*) FROM recast_gone) IS NOT NULL AND EXISTS (SELECT FROM recast_log WHERE "recast_source"."id" OPERATOR(pg_catalog.=) recast_log.k0))
                 SELECT pg_catalog.count(*) INTO recast_count FROM recast_log;
             END IF;
             recast_room := recast_room OPERATOR(pg_catalog.-) recast_count;
             PERFORM WHERE pg_catalog.set_config('recast.search_path', pg_catalog.current_setting('search_path'), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; IF ((SELECT (
    SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg(
        concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum))))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."orders"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16386) = 'base/16384/16386 f881794e6f0c66b1aa2040f812ce62bc') IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '42Z28'; END IF; PERFORM WHERE pg_catalog.set_config('search_path', pg_catalog.current_setting('recast.search_path'), true) IS NULL;
         END IF; recast_entries := recast_limit OPERATOR(pg_catalog.-) recast_room;
             recast_is_last := recast_room OPERATOR(pg_catalog.>) 0; END$$;
CREATE TABLE public.counters (
    id integer NOT NULL,
    n integer,
    step integer
);
CREATE TABLE public.old_addresses (
    address text,
    spelling text COLLATE pg_catalog."C"
);
CREATE SEQUENCE public.orders_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id;
CREATE TABLE public.prices (
    id integer NOT NULL,
    cents integer
);
CREATE TABLE public.readings (
    id integer NOT NULL,
    level integer
);
CREATE TABLE public.units (
    name text
);
CREATE TABLE recast.claims (
    relation oid NOT NULL,
    kind text NOT NULL,
    id uuid NOT NULL
);
CREATE TABLE recast.event_log (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    transform_id uuid,
    table_name text,
    event text NOT NULL,
    detail text,
    waited interval,
    held interval
);
ALTER TABLE recast.event_log ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME recast.event_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW recast.events AS
 SELECT event_log.id,
    event_log.at,
    event_log.transform_id,
    event_log.table_name,
    event_log.event,
    event_log.detail,
    event_log.waited,
    event_log.held
   FROM recast.event_log;
CREATE TABLE recast.files (
    history text NOT NULL,
    version bigint NOT NULL,
    done text[] NOT NULL,
    change_id uuid
);
CREATE TABLE recast.mutex (
    kind text NOT NULL,
    key text NOT NULL,
    holder uuid NOT NULL,
    token bigint NOT NULL,
    owner text NOT NULL,
    acquired_at timestamp with time zone NOT NULL,
    renewed_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    awaited boolean DEFAULT false NOT NULL
);
CREATE VIEW recast.locks AS
 SELECT mutex.kind,
    mutex.key,
    mutex.holder,
    mutex.token,
    mutex.owner,
    mutex.acquired_at,
    mutex.renewed_at,
    mutex.expires_at
   FROM recast.mutex
  WHERE (mutex.expires_at > clock_timestamp());
ALTER TABLE recast.queue ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME recast.queue_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE recast.schema_history (
    version integer NOT NULL,
    name character varying(255),
    applied_on character varying(255),
    checksum character varying(255)
);
CREATE VIEW recast.transforms AS
 SELECT r.id,
    r.kind,
    r.table_name,
    r.statement,
    r.state,
    (
        CASE
            WHEN (r.state = 'completed'::text) THEN (100)::real
            ELSE r.progress
        END)::double precision AS progress,
    r.rows_copied,
    (
        CASE
            WHEN (l.key IS NOT NULL) THEN r.rows_per_second
            ELSE NULL::real
        END)::double precision AS rows_per_second,
        CASE
            WHEN (l.key IS NOT NULL) THEN r.time_left
            ELSE NULL::interval
        END AS time_left,
    (
        CASE
            WHEN (r.finished_at IS NOT NULL) THEN (0)::numeric
            ELSE ( SELECT COALESCE(sum(pg_stat_get_live_tuples(c.oid)), (0)::numeric) AS "coalesce"
               FROM ((pg_namespace n
                 JOIN pg_depend d ON (((d.refclassid = ('pg_namespace'::regclass)::oid) AND (d.refobjid = n.oid))))
                 JOIN pg_class c ON (((d.classid = ('pg_class'::regclass)::oid) AND (c.oid = d.objid))))
              WHERE ((n.nspname = ('recast_'::text || "right"((r.id)::text, 12))) AND (c.relname ~~ 'log\_%'::text)))
        END)::bigint AS backlog,
    l.owner AS worker,
    m.renewed_at AS heartbeat_at,
        CASE
            WHEN (r.finished_at IS NOT NULL) THEN NULL::text
            WHEN ((r.ending IS NULL) AND (r.state = 'paused'::text)) THEN 'resume'::text
            WHEN ((r.ending IS NULL) AND (r.state = 'ready'::text) AND r.hold) THEN
            CASE r.kind
                WHEN 'revert'::text THEN 'revert'::text
                ELSE 'cutover'::text
            END
            WHEN (l.key IS NULL) THEN 'a monitor: none is working on it'::text
            ELSE r.waiting_for
        END AS waiting_for,
    r.hold AS held,
    r.max_rate,
    r.max_lag,
    r.max_active,
    r.max_backlog,
    ((r.error ->> 'message'::text) || COALESCE(((' ('::text || (r.error ->> 'sqlstate'::text)) || ')'::text), ''::text)) AS error,
    r.login,
    r.created_at,
    r.finished_at,
        CASE
            WHEN (r.finished_at IS NULL) THEN r.ending
            ELSE NULL::text
        END AS ending,
    make_interval(secs => (((r.tuning #>> '{lock_timeout,secs}'::text[]))::double precision + (((r.tuning #>> '{lock_timeout,nanos}'::text[]))::double precision / ('1000000000'::numeric)::double precision))) AS lock_timeout,
        CASE
            WHEN ((l.key IS NOT NULL) AND (r.waiting_for IS NOT NULL)) THEN r.waiting_since
            ELSE NULL::timestamp with time zone
        END AS waiting_since,
        CASE
            WHEN ((l.key IS NOT NULL) AND (r.waiting_for IS NOT NULL)) THEN r.blocker_pid
            ELSE NULL::integer
        END AS blocker_pid,
    r.reverts,
    r.kept_until,
        CASE
            WHEN (r.finished_at IS NULL) THEN r.misfits
            ELSE NULL::bigint
        END AS misfits,
    r.restarts
   FROM ((recast.registry r
     LEFT JOIN recast.mutex m ON (((m.kind = 'work'::text) AND (m.key = (r.id)::text))))
     LEFT JOIN recast.locks l ON (((l.kind = 'work'::text) AND (l.key = (r.id)::text))));
CREATE VIEW recast.submissions AS
 SELECT q.id,
    own.sql,
    q.state,
        CASE
            WHEN (q.stopping AND (q.finished_at IS NULL)) THEN 'cancelled'::text
            ELSE NULL::text
        END AS ending,
    q.change_id,
        CASE
            WHEN (q.state = 'running'::text) THEN l.owner
            ELSE NULL::text
        END AS worker,
        CASE
            WHEN (q.finished_at IS NOT NULL) THEN NULL::text
            WHEN (l.key IS NULL) THEN 'a monitor: none is working on it'::text
            WHEN (q.state = 'queued'::text) THEN ( SELECT ('submission '::text || ahead.id)
               FROM recast.queue ahead
              WHERE ((ahead.login = q.login) AND (ahead.finished_at IS NULL) AND (ahead.state = 'running'::text))
             LIMIT 1)
            ELSE ( SELECT t.waiting_for
               FROM recast.transforms t
              WHERE (t.id = q.change_id))
        END AS waiting_for,
    (q.error ->> 'sqlstate'::text) AS sqlstate,
    (own.error ->> 'message'::text) AS error,
    (own.error ->> 'detail'::text) AS detail,
    (own.error ->> 'hint'::text) AS hint,
    own.notes,
    q.login,
    q.created_at,
    q.started_at,
    q.finished_at
   FROM ((recast.queue q
     LEFT JOIN recast.own_queue own USING (id))
     LEFT JOIN recast.locks l ON (((l.kind = 'work'::text) AND (l.key = ('submissions of '::text || (q.login)::text)))));
CREATE SEQUENCE recast.tokens
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE recast_df36eb721ab3.chunks (
    log name NOT NULL,
    first bigint NOT NULL,
    beyond bigint,
    rows bigint
);
CREATE TABLE recast_df36eb721ab3.log_0 (
    k0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_df36eb721ab3.log_0 REPLICA IDENTITY FULL;
CREATE TABLE recast_df36eb721ab3.log_0_evicted (
    link integer,
    k0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_df36eb721ab3.log_0_evicted REPLICA IDENTITY FULL;
CREATE TABLE recast_df36eb721ab3.made (
    "position" integer NOT NULL,
    stage jsonb,
    statement text,
    undo text
);
CREATE SEQUENCE recast_df36eb721ab3.made_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE recast_df36eb721ab3.made_position_seq OWNED BY recast_df36eb721ab3.made."position";
CREATE TABLE recast_df36eb721ab3.mirror (
    is_on boolean
);
ALTER TABLE ONLY recast_df36eb721ab3.mirror REPLICA IDENTITY FULL;
CREATE TABLE recast_df36eb721ab3.moves_0 (
    "position" pg_lsn,
    k0 integer,
    to0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_df36eb721ab3.moves_0 REPLICA IDENTITY FULL;
CREATE UNLOGGED TABLE recast_df36eb721ab3.sentinel (
);
CREATE TABLE recast_df36eb721ab3.shapes (
    oid oid,
    shape text
);
CREATE TABLE recast_df36eb721ab3_new_0.people (
    id integer NOT NULL,
    age integer,
    fax text
);
CREATE TABLE recast_df36eb721ab3.stash_0 (
    k0 integer,
    kept recast_df36eb721ab3_new_0.people,
    code text,
    error text
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_df36eb721ab3.stash_0 REPLICA IDENTITY FULL;
CREATE TABLE recast_df36eb721ab3.watched (
    log name NOT NULL,
    trigger oid,
    version xid,
    blocks bigint
);
CREATE TABLE recast_f2d9d2c1c2d8.chunks (
    log name NOT NULL,
    first bigint NOT NULL,
    beyond bigint,
    rows bigint
);
CREATE TABLE recast_f2d9d2c1c2d8.log_0 (
    k0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_f2d9d2c1c2d8.log_0 REPLICA IDENTITY FULL;
CREATE TABLE recast_f2d9d2c1c2d8.log_0_evicted (
    link integer,
    k0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_f2d9d2c1c2d8.log_0_evicted REPLICA IDENTITY FULL;
CREATE TABLE recast_f2d9d2c1c2d8.made (
    "position" integer NOT NULL,
    stage jsonb,
    statement text,
    undo text
);
CREATE SEQUENCE recast_f2d9d2c1c2d8.made_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE recast_f2d9d2c1c2d8.made_position_seq OWNED BY recast_f2d9d2c1c2d8.made."position";
CREATE TABLE recast_f2d9d2c1c2d8.mirror (
    is_on boolean
);
ALTER TABLE ONLY recast_f2d9d2c1c2d8.mirror REPLICA IDENTITY FULL;
CREATE UNLOGGED TABLE recast_f2d9d2c1c2d8.sentinel (
);
CREATE TABLE recast_f2d9d2c1c2d8.unvalidated (
    step integer,
    oid oid
);
CREATE TABLE recast_f2d9d2c1c2d8.watched (
    log name NOT NULL,
    trigger oid,
    version xid,
    blocks bigint
);
CREATE TABLE recast_f2d9d2c1c2d8_new_0.orders (
    id integer NOT NULL,
    total integer NOT NULL,
    size recast_f2d9d2c1c2d8_new_made.size,
    CONSTRAINT orders_total_check CHECK ((total > 0))
);
ALTER TABLE ONLY public.orders ALTER COLUMN id SET DEFAULT nextval('public.orders_id_seq'::regclass);
ALTER TABLE ONLY recast_df36eb721ab3.made ALTER COLUMN "position" SET DEFAULT nextval('recast_df36eb721ab3.made_position_seq'::regclass);
ALTER TABLE ONLY recast_f2d9d2c1c2d8.made ALTER COLUMN "position" SET DEFAULT nextval('recast_f2d9d2c1c2d8.made_position_seq'::regclass);
COPY public.counters (id, n, step) FROM stdin;
21	1	1
22	1	1
23	1	1
24	1	1
25	1	1
26	1	1
27	1	1
28	1	1
29	1	1
30	1	1
31	1	1
32	1	1
33	1	1
34	1	1
35	1	1
36	1	1
37	1	1
38	1	1
41	1	1
42	1	1
43	1	1
44	1	1
45	1	1
46	1	1
47	1	1
48	1	1
49	1	1
50	1	1
51	1	1
52	1	1
53	1	1
54	1	1
55	1	1
56	1	1
57	1	1
58	1	1
59	1	1
61	1	1
62	1	1
63	1	1
64	1	1
65	1	1
66	1	1
67	1	1
68	1	1
69	1	1
70	1	1
71	1	1
72	1	1
73	1	1
74	1	1
75	1	1
76	1	1
77	1	1
78	1	1
81	1	1
82	1	1
83	1	1
84	1	1
85	1	1
86	1	1
87	1	1
88	1	1
89	1	1
90	1	1
91	1	1
92	1	1
93	1	1
94	1	1
95	1	1
96	1	1
97	1	1
98	1	1
101	1	1
102	1	1
103	1	1
104	1	1
105	1	1
106	1	1
107	1	1
108	1	1
109	1	1
110	1	1
111	1	1
112	1	1
113	1	1
114	1	1
115	1	1
116	1	1
117	1	1
118	1	1
121	1	1
122	1	1
123	1	1
124	1	1
125	1	1
126	1	1
127	1	1
128	1	1
129	1	1
130	1	1
131	1	1
132	1	1
133	1	1
134	1	1
135	1	1
241	0	1
242	0	1
243	0	1
244	0	1
245	0	1
246	0	1
247	0	1
248	0	1
249	0	1
250	0	0
251	0	1
252	0	1
253	0	1
254	0	1
255	0	1
256	0	1
257	0	1
258	0	1
259	0	1
260	0	1
261	0	1
262	0	1
263	0	1
264	0	1
265	0	1
266	0	1
267	0	1
268	0	1
269	0	1
270	0	1
271	0	1
272	0	1
273	0	1
274	0	1
275	0	1
276	0	1
277	0	1
278	0	1
279	0	1
280	0	1
281	0	1
282	0	1
283	0	1
284	0	1
285	0	1
286	0	1
287	0	1
288	0	1
289	0	1
290	0	1
291	0	1
292	0	1
293	0	1
294	0	1
295	0	1
296	0	1
297	0	1
298	0	1
299	0	1
300	0	1
1	1	1
2	1	1
3	1	1
4	1	1
5	1	1
6	1	1
7	1	1
8	1	1
9	1	1
10	1	1
11	1	1
12	1	1
13	1	1
14	1	1
15	1	1
16	1	1
17	1	1
18	1	1
19	1	1
20	1	1
39	1	1
40	1	1
60	1	1
79	1	1
80	1	1
99	1	1
100	1	1
119	1	1
120	1	1
136	1	1
137	1	1
138	1	1
139	1	1
140	1	1
141	1	1
142	1	1
143	1	1
144	1	1
145	1	1
146	1	1
147	1	1
148	1	1
149	1	1
150	1	1
151	1	1
152	1	1
153	1	1
154	1	1
155	1	1
156	1	1
157	1	1
158	1	1
159	1	1
160	1	1
161	1	1
162	1	1
163	1	1
164	1	1
165	1	1
166	1	1
167	1	1
168	1	1
169	1	1
170	1	1
171	1	1
172	1	1
173	1	1
174	1	1
175	1	1
176	1	1
201	1	1
202	1	1
203	1	1
204	1	1
205	1	1
206	1	1
207	1	1
208	1	1
209	1	1
210	1	1
211	1	1
212	1	1
213	1	1
214	1	1
221	1	1
222	1	1
223	1	1
224	1	1
225	1	1
226	1	1
227	1	1
228	1	1
229	1	1
230	1	1
231	1	1
232	1	1
233	1	1
234	1	1
235	1	1
236	1	1
237	1	1
238	1	1
177	1	1
178	1	1
179	1	1
180	1	1
181	1	1
182	1	1
183	1	1
184	1	1
185	1	1
186	1	1
187	1	1
188	1	1
189	1	1
190	1	1
191	1	1
192	1	1
193	1	1
194	1	1
195	1	1
196	1	1
197	1	1
198	1	1
199	1	1
200	1	1
215	1	1
216	1	1
217	1	1
218	1	1
219	1	1
220	1	1
239	1	1
240	1	1
\.
COPY public.old_addresses (address, spelling) FROM stdin;
(type,public,_orders,public.orders[])	16387
(type,public,orders,public.orders)	16388
(type,public,_units,public.units[])	16394
(type,public,units,public.units)	16395
(type,public,_counters,public.counters[])	16406
(type,public,counters,public.counters)	16407
(type,public,_prices,public.prices[])	16411
(type,public,prices,public.prices)	16412
(type,public,_readings,public.readings[])	16416
(type,public,readings,public.readings)	16417
(type,public,_people,public.people[])	16892
(type,public,people,public.people)	16893
(sequence,public,orders_id_seq,public.orders_id_seq)	16385
(table,public,orders,public.orders)	16386
(index,public,orders_pkey,public.orders_pkey)	16391
(table,public,units,public.units)	16393
(table,public,counters,public.counters)	16405
(index,public,counters_pkey,public.counters_pkey)	16408
(table,public,prices,public.prices)	16410
(index,public,prices_pkey,public.prices_pkey)	16413
(table,public,readings,public.readings)	16415
(index,public,readings_pkey,public.readings_pkey)	16418
(table,public,people,public.people)	16891
(index,public,people_pkey,public.people_pkey)	16924
("default value",,,"for public.orders.id")	16389
("table constraint",public,,"orders_total_check on public.orders")	16390
("table constraint",public,,"orders_pkey on public.orders")	16392
("table constraint",public,,"counters_pkey on public.counters")	16409
("table constraint",public,,"prices_pkey on public.prices")	16414
("table constraint",public,,"readings_pkey on public.readings")	16419
("table constraint",public,,"people_pkey on public.people")	16925
shape of orders	base/16384/16386 f881794e6f0c66b1aa2040f812ce62bc
shape of units	base/16384/16393 7dd1b3080d3ad9a7b17070adf5c39ef1
shape of counters	base/16384/16405 b3743720b1500f7f5dd4eb43adcc8981
shape of prices	base/16384/16410 76faae83aca076adb6b38de1c09ffc8b
shape of readings	base/16384/16415 00dbdd50887dac208d2a0b7fd0a9a713
shape of people	base/16384/16891 9d6180645c9452425b26c0ba437867d5
\.
COPY public.orders (id, total) FROM stdin;
1	1
2	2
3	3
4	4
5	2
\.
COPY public.people (id, age) FROM stdin;
2	40
1	31
\.
COPY public.prices (id, cents) FROM stdin;
1	10
2	20
\.
COPY public.readings (id, level) FROM stdin;
1	1
2	2
\.
COPY public.units (name) FROM stdin;
dollars
\.
COPY recast.claims (relation, kind, id) FROM stdin;
16386	transform	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8
16891	revert	01a2cbe3-388c-7371-a13c-df36eb721ab3
\.
COPY recast.event_log (id, at, transform_id, table_name, event, detail, waited, held) FROM stdin;
2	2026-12-31 11:36:35.249047+00	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	public.orders	pending	\N	\N	\N
3	2026-12-31 11:36:35.414779+00	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	public.orders	locked	public.orders to capture writes	00:00:00.000714	00:00:00.001773
4	2026-12-31 11:36:35.418495+00	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	public.orders	copying	\N	\N	\N
5	2026-12-31 11:36:35.482259+00	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	public.orders	indexing	\N	\N	\N
6	2026-12-31 11:36:35.534442+00	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	public.orders	verifying	\N	\N	\N
7	2026-12-31 11:36:35.568326+00	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	public.orders	ready	\N	\N	\N
9	2026-12-31 11:36:36.025399+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	pending	\N	\N	\N
10	2026-12-31 11:36:36.132168+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	locked	public.people to capture writes	00:00:00.000499	00:00:00.001303
11	2026-12-31 11:36:36.135638+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	copying	\N	\N	\N
12	2026-12-31 11:36:36.179256+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	indexing	\N	\N	\N
13	2026-12-31 11:36:36.22283+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	verifying	\N	\N	\N
14	2026-12-31 11:36:36.24785+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	ready	\N	\N	\N
16	2026-12-31 11:36:36.2557+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	cutting_over	\N	\N	\N
17	2026-12-31 11:36:36.372768+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	validating	\N	\N	\N
18	2026-12-31 11:36:36.382669+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	locked	public.people to swap	00:00:00.000508	00:00:00.005057
19	2026-12-31 11:36:36.444831+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	completed	\N	\N	\N
20	2026-12-31 11:36:36.448839+00	01a2cbe3-388c-7371-a13c-df36eb721ab3	public.people	ready	\N	\N	\N
21	2026-12-31 11:36:36.868927+00	01a2cbe3-3cd1-708e-9c9a-0f0dde2057a1	public.counters	pending	\N	\N	\N
22	2026-12-31 11:36:36.898343+00	01a2cbe3-3cd1-708e-9c9a-0f0dde2057a1	public.counters	writing	\N	\N	\N
23	2026-12-31 11:36:38.147132+00	01a2cbe3-3cd1-708e-9c9a-0f0dde2057a1	public.counters	error	division by zero	\N	\N
24	2026-12-31 11:36:38.175941+00	01a2cbe3-3cd1-708e-9c9a-0f0dde2057a1	public.counters	failed	division by zero	\N	\N
1	2026-12-31 11:36:34.854745+00	\N	public.orders	lock granted	\N	\N	\N
8	2026-12-31 11:36:35.906318+00	\N	public.people	lock granted	\N	\N	\N
15	2026-12-31 11:36:36.253062+00	01a2cbe3-388c-7371-a13c-df36eb721ab2	public.people	lock granted	\N	\N	\N
\.
COPY recast.files (history, version, done, change_id) FROM stdin;
key "public" cents	0	{b4c7b6dbac06b43854e737bf6c969336ad51e2f277f9c3bcf50f97572ea295e1}	\N
\.
COPY recast.mutex (kind, key, holder, token, owner, acquired_at, renewed_at, expires_at, awaited) FROM stdin;
transform	public.orders	29949c89-2014-41ef-988f-8f578b56ebce	1	worker	2026-12-31 11:36:34.853468+00	2026-12-31 11:36:34.853468+00	-infinity	f
view	public.orders	3f88d275-307b-444a-9d96-60542eb0479c	2	worker	2026-12-31 11:36:34.859449+00	2026-12-31 11:36:34.859449+00	-infinity	f
work	01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	57852ea6-2840-4843-9828-1c92169e68ae	3	worker	2026-12-31 11:36:35.28658+00	2026-12-31 11:36:35.28658+00	-infinity	f
view	public.people	4ce62ab5-0df3-43b3-8c8c-57ed3312a109	5	worker	2026-12-31 11:36:35.912056+00	2026-12-31 11:36:35.912056+00	-infinity	f
transform	public.people	bee2d919-bf71-4c05-844c-b14dfc8fd802	4	worker	2026-12-31 11:36:35.90537+00	2026-12-31 11:36:35.90537+00	-infinity	f
cutover	01a2cbe3-388c-7371-a13c-df36eb721ab2	74f0781d-fc8b-41c5-a05b-8f4786f3be49	7	worker	2026-12-31 11:36:36.252403+00	2026-12-31 11:36:36.252403+00	-infinity	f
work	01a2cbe3-388c-7371-a13c-df36eb721ab2	c1760224-0046-4096-a194-cb9a97cba994	6	worker	2026-12-31 11:36:36.044795+00	2026-12-31 11:36:36.044795+00	-infinity	f
work	01a2cbe3-388c-7371-a13c-df36eb721ab3	75078306-ca57-491f-87e1-2c48026b76b9	9	worker	2026-12-31 11:36:36.751625+00	2026-12-31 11:36:36.751625+00	-infinity	f
work	01a2cbe3-3cd1-708e-9c9a-0f0dde2057a1	dd98f429-a02b-4617-846d-d10df3f20d19	11	worker	2026-12-31 11:36:38.156731+00	2026-12-31 11:36:38.156731+00	-infinity	f
\.
COPY recast.queue (id, "position", login, sql, options, settings, origin, caller_pid, caller_since, state, stopping, done, change_id, change_done, in_doubt, attempts, notes, error, created_at, started_at, finished_at) FROM stdin;
06ac3499-389e-418c-aa05-8933a7f293fc	1	postgres	ALTER TABLE readings ALTER level TYPE bigint USING level * 2	{}	{"geqo": "on", "role": "none", "lc_time": "C.UTF-8", "timezone": "Etc/UTC", "work_mem": "4MB", "datestyle": "ISO, MDY", "geqo_seed": "0", "xmlbinary": "base64", "xmloption": "content", "lc_numeric": "C.UTF-8", "trace_sort": "off", "array_nulls": "on", "enable_sort": "on", "geqo_effort": "5", "lc_monetary": "C.UTF-8", "search_path": "\\"$user\\", public", "bytea_output": "hex", "row_security": "on", "temp_buffers": "8MB", "trace_notify": "off", "exit_on_error": "off", "intervalstyle": "postgres", "seq_page_cost": "1", "cpu_tuple_cost": "0.01", "enable_hashagg": "on", "enable_memoize": "on", "enable_seqscan": "on", "enable_tidscan": "on", "geqo_pool_size": "0", "geqo_threshold": "12", "jit_above_cost": "100000", "backslash_quote": "safe_encoding", "commit_siblings": "5", "enable_hashjoin": "on", "enable_material": "on", "enable_nestloop": "on", "jit_expressions": "on", "plan_cache_mode": "auto", "debug_print_plan": "off", "enable_indexscan": "on", "enable_mergejoin": "on", "geqo_generations": "0", "random_page_cost": "4", "temp_tablespaces": "", "cpu_operator_cost": "0.0025", "debug_print_parse": "off", "enable_bitmapscan": "on", "vacuum_cost_delay": "0", "vacuum_cost_limit": "200", "debug_pretty_print": "on", "default_tablespace": "", "enable_gathermerge": "on", "extra_float_digits": "1", "synchronous_commit": "on", "wal_skip_threshold": "2MB", "backend_flush_after": "0", "client_min_messages": "notice", "enable_async_append": "on", "force_parallel_mode": "off", "from_collapse_limit": "8", "geqo_selection_bias": "2", "hash_mem_multiplier": "2", "jit_tuple_deforming": "on", "join_collapse_limit": "8", "parallel_setup_cost": "1000", "parallel_tuple_cost": "0.1", "password_encryption": "scram-sha-256", "vacuum_failsafe_age": "1600000000", "constraint_exclusion": "partition", "cpu_index_tuple_cost": "0.005", "effective_cache_size": "4GB", "enable_indexonlyscan": "on", "enable_parallel_hash": "on", "maintenance_work_mem": "64MB", "max_parallel_workers": "8", "synchronize_seqscans": "on", "vacuum_cost_page_hit": "1", "check_function_bodies": "on", "cursor_tuple_fraction": "0.1", "debug_print_rewritten": "off", "escape_string_warning": "on", "jit_inline_above_cost": "500000", "quote_all_identifiers": "off", "transform_null_equals": "off", "vacuum_cost_page_miss": "2", "vacuum_freeze_min_age": "50000000", "enable_parallel_append": "on", "gin_fuzzy_search_limit": "0", "gin_pending_list_limit": "4MB", "timezone_abbreviations": "Default", "vacuum_cost_page_dirty": "20", "enable_incremental_sort": "on", "jit_optimize_above_cost": "500000", "local_preload_libraries": "", "stats_fetch_consistency": "cache", "vacuum_freeze_table_age": "150000000", "effective_io_concurrency": "1", "enable_partition_pruning": "on", "session_replication_role": "origin", "default_statistics_target": "100", "default_toast_compression": "pglz", "enable_partitionwise_join": "off", "logical_decoding_work_mem": "64MB", "default_text_search_config": "pg_catalog.english", "maintenance_io_concurrency": "10", "recursive_worktable_factor": "10", "default_table_access_method": "heap", "min_parallel_index_scan_size": "512kB", "min_parallel_table_scan_size": "8MB", "parallel_leader_participation": "on", "vacuum_multixact_failsafe_age": "1600000000", "enable_partitionwise_aggregate": "off", "max_parallel_workers_per_gather": "2", "vacuum_multixact_freeze_min_age": "5000000", "max_parallel_maintenance_workers": "2", "restrict_nonsystem_relation_kind": "", "log_parameter_max_length_on_error": "0", "vacuum_multixact_freeze_table_age": "150000000"}	{16384,16682}	\N	\N	queued	f	0	\N	\N	f	0	{}	\N	2026-12-31 11:36:38.258372+00	\N	\N
\.
COPY recast.registry (id, kind, state, table_name, statement, script, "position", login, settings, tuning, spec, format, step, horizon, hold, window_opens, window_closes, window_zone, max_rate, max_lag, max_active, max_backlog, paused_in, ending, failures, error, progress, rows_copied, rows_per_second, time_left, waiting_for, created_at, finished_at, waiting_since, blocker_pid, unreported, script_done, outline, relation, reverts, kept_until, misfits, restarts) FROM stdin;
01a2cbe3-388c-7371-a13c-df36eb721ab2	transform	completed	public.people	ALTER TABLE people ALTER age TYPE bigint, DROP fax	\N	\N	postgres	{"values": {"lc_time": "C.UTF-8", "timezone": "Etc/UTC", "datestyle": "ISO, MDY", "xmlbinary": "base64", "xmloption": "content", "lc_numeric": "C.UTF-8", "array_nulls": "on", "lc_monetary": "C.UTF-8", "search_path": "\\"$user\\", public", "bytea_output": "hex", "intervalstyle": "postgres", "extra_float_digits": "1", "transform_null_equals": "off", "timezone_abbreviations": "Default", "default_text_search_config": "pg_catalog.english"}, "unknown": []}	{"down": [], "jobs": 2, "layout": null, "verify": true, "rewrite": false, "keep_old": {"secs": 3600, "nanos": 0}, "lease_ttl": {"secs": 30, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"uses": [], "finale": [], "source": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16398, "name": {"name": "people", "schema": "public"}, "bound": null, "shape": "base/16384/16398 150f124f4db71f1ccf604b31a9769e3b", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "age", "type": "integer", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "fax", "type": "text", "local": true, "number": 3, "missing": null, "collation": "\\"default\\"", "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16398, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16400, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16398, "drop": "ALTER TABLE public.people ALTER id DROP NOT NULL", "host": {"name": "people", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16398, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16403, "drop": "ALTER TABLE public.people DROP CONSTRAINT people_pkey", "host": {"name": "people", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "people_pkey", "schema": "public"}], "rank": 0, "label": "index public.people_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id); ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "detail": {"index": {"body": "ON public.people USING btree (id)", "build": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id)", "finish": "ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16404, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint people_pkey on public.people", "stage": "index", "create": null, "detail": null, "in_place": false}], "neighbours": []}, "target": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16866, "name": {"name": "people", "schema": "public"}, "bound": null, "shape": "base/16384/16873 9cbbac85f80d11f9fbd8c32e985f545a", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "age", "type": "bigint", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16866, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16868, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16866, "drop": "ALTER TABLE public.people ALTER id DROP NOT NULL", "host": {"name": "people", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16866, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16871, "drop": "ALTER TABLE public.people DROP CONSTRAINT people_pkey", "host": {"name": "people", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "people_pkey", "schema": "public"}], "rank": 0, "label": "index public.people_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id); ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "detail": {"index": {"body": "ON public.people USING btree (id)", "build": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id)", "finish": "ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16872, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint people_pkey on public.people", "stage": "index", "create": null, "detail": null, "in_place": false}], "neighbours": []}, "request": {"views": [], "tables": [16398], "retyped": ["age"], "neighbours": [], "rebuild_views": false}, "reversal": {"edits": [], "pairings": [{"back": [{"reads": ["id"], "column": "id", "routine": null, "is_repeatable": true}, {"reads": ["age"], "column": "age", "routine": null, "is_repeatable": true}, {"reads": [], "column": "fax", "routine": 0, "is_repeatable": false}], "ahead": [{"reads": ["id"], "column": "id", "routine": null, "is_repeatable": true}, {"reads": ["age"], "column": "age", "routine": null, "is_repeatable": true}]}], "routines": ["() RETURNS text RETURN (NULL\\n)"]}, "constants": {}, "transfers": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)", "declared_type": "integer"}], "alias": "people", "table": {"name": "people", "schema": "public"}, "columns": [{"value": {"repeatable": "\\"people\\".\\"id\\""}, "column": "id", "type_name": "integer"}, {"value": {"repeatable": "\\"people\\".\\"age\\""}, "column": "age", "type_name": "bigint"}], "recomputed": []}], "risky_keys": [], "surviving_sequences": []}	2	0	883	f	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	99	2	\N	\N	\N	2026-12-31 11:36:36.022591+00	2026-12-31 11:36:36.444901+00	\N	\N	f	\N	{"column age bigint"}	public.people	\N	\N	\N	0
01a2cbe3-3371-72b3-8377-f2d9d2c1c2d8	transform	ready	public.orders	BEGIN;\nCREATE TYPE size AS ENUM ('small', 'large');\nALTER TABLE orders ADD size size;\nUPDATE orders SET total = total * 100, size = CASE WHEN total > 3 THEN 'large' ELSE 'small' END::size;\nINSERT INTO units VALUES ('cents');\nCOMMIT	\\x66e421aea44f6f8710aac951551b672208c3de6a312712a04e4573d973dcd1a2	0	postgres	{"values": {"lc_time": "C.UTF-8", "timezone": "Etc/UTC", "datestyle": "ISO, MDY", "xmlbinary": "base64", "xmloption": "content", "lc_numeric": "C.UTF-8", "array_nulls": "on", "lc_monetary": "C.UTF-8", "search_path": "\\"$user\\", public", "bytea_output": "hex", "intervalstyle": "postgres", "extra_float_digits": "1", "transform_null_equals": "off", "timezone_abbreviations": "Default", "default_text_search_config": "pg_catalog.english"}, "unknown": []}	{"down": [], "jobs": 2, "layout": null, "verify": true, "rewrite": false, "keep_old": null, "lease_ttl": {"secs": 30, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"uses": [], "block": {"early": ["CREATE TYPE \\"recast_made_by_a_transaction\\".\\"size\\" AS ENUM ('small', 'large')"], "locks": [], "big_tables": [16386, 16393], "statements": ["ALTER TYPE recast_made_by_a_transaction.\\"size\\" SET SCHEMA \\"public\\"", "INSERT INTO units VALUES ('cents')"], "before_drop": null}, "finale": [], "source": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16386, "name": {"name": "orders", "schema": "public"}, "bound": null, "shape": "base/16384/16386 f881794e6f0c66b1aa2040f812ce62bc", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "total", "type": "integer", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16386, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16388, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16385, "drop": null, "host": {"name": "orders_id_seq", "schema": "public"}, "kind": 3, "name": ["relation", {"name": "orders_id_seq", "schema": "public"}], "rank": 0, "label": "sequence public.orders_id_seq", "stage": "table", "create": "CREATE SEQUENCE public.orders_id_seq AS integer INCREMENT 1 MINVALUE 1 MAXVALUE 2147483647 START 1 CACHE 1 NO CYCLE; ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id; ALTER SEQUENCE public.orders_id_seq SET LOGGED", "detail": {"sequence": {"type": "integer", "owner": "postgres", "table": {"name": "orders", "schema": "public"}, "column": "id", "identity": false, "unlogged": false}}, "in_place": false}, {"oid": 16386, "drop": "ALTER TABLE public.orders ALTER id DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16386, "drop": "ALTER TABLE public.orders ALTER total DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER total SET NOT NULL", "detail": {"not_null": {"column": "total", "constraint": null}}, "in_place": false}, {"oid": 16386, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16390, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_total_check", "host": {"name": "orders", "schema": "public"}, "kind": 5, "name": null, "rank": 0, "label": "table constraint orders_total_check on public.orders", "stage": "early", "create": "ALTER TABLE public.orders ADD CONSTRAINT orders_total_check CHECK ((total > 0))", "detail": {"check": {"name": "orders_total_check", "definition": "CHECK ((total > 0))"}}, "in_place": false}, {"oid": 16391, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_pkey", "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "orders_pkey", "schema": "public"}], "rank": 0, "label": "index public.orders_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id); ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "detail": {"index": {"body": "ON public.orders USING btree (id)", "build": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id)", "finish": "ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16392, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint orders_pkey on public.orders", "stage": "index", "create": null, "detail": null, "in_place": false}, {"oid": 16389, "drop": "ALTER TABLE ONLY public.orders ALTER id DROP DEFAULT", "host": {"name": "orders", "schema": "public"}, "kind": 12, "name": null, "rank": 1, "label": "default value for public.orders.id", "stage": "dress", "create": "ALTER TABLE ONLY public.orders ALTER id SET DEFAULT nextval('public.orders_id_seq'::regclass)", "detail": null, "in_place": false}], "neighbours": []}, "target": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16768, "name": {"name": "orders", "schema": "public"}, "bound": null, "shape": "base/16384/16768 b9538fc327f81145fddd2f0d77fe801a", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "total", "type": "integer", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "size", "type": "recast_made_by_a_transaction.size", "local": true, "number": 3, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16768, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16770, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16771, "drop": null, "host": {"name": "orders_id_seq", "schema": "public"}, "kind": 3, "name": ["relation", {"name": "orders_id_seq", "schema": "public"}], "rank": 0, "label": "sequence public.orders_id_seq", "stage": "table", "create": "CREATE SEQUENCE public.orders_id_seq AS integer INCREMENT 1 MINVALUE 1 MAXVALUE 2147483647 START 1 CACHE 1 NO CYCLE; ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id; ALTER SEQUENCE public.orders_id_seq SET LOGGED", "detail": {"sequence": {"type": "integer", "owner": "postgres", "table": {"name": "orders", "schema": "public"}, "column": "id", "identity": false, "unlogged": false}}, "in_place": false}, {"oid": 16768, "drop": "ALTER TABLE public.orders ALTER id DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16768, "drop": "ALTER TABLE public.orders ALTER total DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER total SET NOT NULL", "detail": {"not_null": {"column": "total", "constraint": null}}, "in_place": false}, {"oid": 16768, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16772, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_total_check", "host": {"name": "orders", "schema": "public"}, "kind": 5, "name": null, "rank": 0, "label": "table constraint orders_total_check on public.orders", "stage": "early", "create": "ALTER TABLE public.orders ADD CONSTRAINT orders_total_check CHECK ((total > 0))", "detail": {"check": {"name": "orders_total_check", "definition": "CHECK ((total > 0))"}}, "in_place": false}, {"oid": 16773, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_pkey", "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "orders_pkey", "schema": "public"}], "rank": 0, "label": "index public.orders_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id); ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "detail": {"index": {"body": "ON public.orders USING btree (id)", "build": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id)", "finish": "ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16774, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint orders_pkey on public.orders", "stage": "index", "create": null, "detail": null, "in_place": false}, {"oid": 16775, "drop": "ALTER TABLE ONLY public.orders ALTER id DROP DEFAULT", "host": {"name": "orders", "schema": "public"}, "kind": 12, "name": null, "rank": 1, "label": "default value for public.orders.id", "stage": "dress", "create": "ALTER TABLE ONLY public.orders ALTER id SET DEFAULT nextval('public.orders_id_seq'::regclass)", "detail": null, "in_place": false}], "neighbours": []}, "request": {"views": [], "tables": [16386], "retyped": [], "neighbours": [], "rebuild_views": false}, "constants": {}, "transfers": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)", "declared_type": "integer"}], "alias": "recast_source", "table": {"name": "orders", "schema": "public"}, "columns": [{"value": {"repeatable": "\\"recast_source\\".\\"id\\""}, "column": "id", "type_name": "integer"}, {"value": {"repeatable": "((((recast_source.\\"total\\")::integer) * 100))"}, "column": "total", "type_name": "integer"}, {"value": {"repeatable": "((\\n        CASE\\n            WHEN (((recast_source.\\"total\\")::integer) > 3) THEN 'large'::text\\n            ELSE 'small'::text\\n        END)::\\"recast_made_by_a_transaction\\".size)"}, "column": "size", "type_name": "recast_made_by_a_transaction.size"}], "recomputed": []}], "risky_keys": [], "surviving_sequences": [{"name": "orders_id_seq", "schema": "public"}]}	2	0	\N	t	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	99	5	\N	\N	\N	2026-12-31 11:36:35.245235+00	\N	\N	\N	f	\N	{"persistence p","column id integer","not null id t","column total integer","not null total t","index public.orders_pkey","constraint orders_total_check","constraint orders_pkey"}	\N	\N	\N	\N	0
01a2cbe3-388c-7371-a13c-df36eb721ab3	revert	ready	public.people	REVERT ALTER TABLE people ALTER age TYPE bigint, DROP fax	\N	\N	postgres	{"values": {"lc_time": "C.UTF-8", "timezone": "Etc/UTC", "datestyle": "ISO, MDY", "xmlbinary": "base64", "xmloption": "content", "lc_numeric": "C.UTF-8", "array_nulls": "on", "lc_monetary": "C.UTF-8", "search_path": "\\"$user\\", public", "bytea_output": "hex", "intervalstyle": "postgres", "extra_float_digits": "1", "transform_null_equals": "off", "timezone_abbreviations": "Default", "default_text_search_config": "pg_catalog.english"}, "unknown": []}	{"down": [], "jobs": 2, "layout": null, "verify": false, "rewrite": false, "keep_old": null, "lease_ttl": {"secs": 30, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"uses": [], "finale": [], "source": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16891, "name": {"name": "people", "schema": "public"}, "bound": null, "shape": "base/16384/16891 9d6180645c9452425b26c0ba437867d5", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "age", "type": "bigint", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16891, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16893, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16891, "drop": "ALTER TABLE public.people ALTER id DROP NOT NULL", "host": {"name": "people", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16891, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16924, "drop": "ALTER TABLE public.people DROP CONSTRAINT people_pkey", "host": {"name": "people", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "people_pkey", "schema": "public"}], "rank": 0, "label": "index public.people_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id); ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "detail": {"index": {"body": "ON public.people USING btree (id)", "build": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id)", "finish": "ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16925, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint people_pkey on public.people", "stage": "index", "create": null, "detail": null, "in_place": false}], "neighbours": []}, "target": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16398, "name": {"name": "people", "schema": "public"}, "bound": null, "shape": "base/16384/16398 150f124f4db71f1ccf604b31a9769e3b", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "age", "type": "integer", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "fax", "type": "text", "local": true, "number": 3, "missing": null, "collation": "\\"default\\"", "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16398, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16400, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.people", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16398, "drop": "ALTER TABLE public.people ALTER id DROP NOT NULL", "host": {"name": "people", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16398, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "people", "schema": "public"}], "rank": 0, "label": "table public.people", "stage": "early", "create": "ALTER TABLE public.people OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16403, "drop": "ALTER TABLE public.people DROP CONSTRAINT people_pkey", "host": {"name": "people", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "people_pkey", "schema": "public"}], "rank": 0, "label": "index public.people_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id); ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "detail": {"index": {"body": "ON public.people USING btree (id)", "build": "CREATE UNIQUE INDEX people_pkey ON public.people USING btree (id)", "finish": "ALTER TABLE public.people ADD CONSTRAINT people_pkey PRIMARY KEY USING INDEX people_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16404, "drop": null, "host": {"name": "people", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint people_pkey on public.people", "stage": "index", "create": null, "detail": null, "in_place": false}], "neighbours": []}, "request": {"views": [], "tables": [16891], "retyped": ["age"], "neighbours": [], "rebuild_views": false}, "reverts": "01a2cbe3-388c-7371-a13c-df36eb721ab2", "reversal": {"edits": [], "pairings": [{"back": [{"reads": ["id"], "column": "id", "routine": null, "is_repeatable": true}, {"reads": ["age"], "column": "age", "routine": null, "is_repeatable": true}], "ahead": [{"reads": ["id"], "column": "id", "routine": null, "is_repeatable": true}, {"reads": ["age"], "column": "age", "routine": null, "is_repeatable": true}, {"reads": [], "column": "fax", "routine": 0, "is_repeatable": false}]}], "routines": ["() RETURNS text RETURN (NULL\\n)"]}, "constants": {}, "transfers": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)", "declared_type": "integer"}], "alias": "recast_source", "table": {"name": "people", "schema": "public"}, "columns": [{"value": {"repeatable": "\\"recast_source\\".\\"id\\""}, "column": "id", "type_name": "integer"}, {"value": {"repeatable": "\\"recast_source\\".\\"age\\""}, "column": "age", "type_name": "integer"}, {"value": {"repeatable": "\\"recast_df36eb721ab3\\".\\"formula_0\\"()"}, "column": "fax", "type_name": "text"}], "recomputed": []}], "risky_keys": [], "surviving_sequences": []}	2	0	\N	t	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	99	0	\N	\N	\N	2026-12-31 11:36:36.448064+00	\N	\N	\N	f	\N	{"persistence p","column id integer","not null id t","column age bigint","not null age f","index public.people_pkey","constraint people_pkey"}	\N	01a2cbe3-388c-7371-a13c-df36eb721ab2	3000-01-01 00:00:00+00	0	0
01a2cbe3-3cd1-708e-9c9a-0f0dde2057a1	batch	failed	public.counters	UPDATE counters SET n = n + 1 / step	\N	\N	postgres	{"values": {"lc_time": "C.UTF-8", "timezone": "Etc/UTC", "datestyle": "ISO, MDY", "xmlbinary": "base64", "xmloption": "content", "lc_numeric": "C.UTF-8", "array_nulls": "on", "lc_monetary": "C.UTF-8", "search_path": "\\"$user\\", public", "bytea_output": "hex", "intervalstyle": "postgres", "extra_float_digits": "1", "transform_null_equals": "off", "timezone_abbreviations": "Default", "default_text_search_config": "pg_catalog.english"}, "unknown": []}	{"down": [], "jobs": 2, "layout": null, "verify": true, "rewrite": false, "keep_old": null, "lease_ttl": {"secs": 30, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"key": [["id", "integer"]], "oid": 16405, "head": "UPDATE counters SET n = n + 1 / step", "only": false, "size": 300.0, "alias": "counters", "files": [16405], "table": {"name": "counters", "schema": "public"}, "cursor": {"done": ["240"], "last": ["300"], "passed": 240, "changed": 240}, "columns": ["n"], "condition": "true", "operators": "pg_catalog"}	2	0	\N	f	\N	\N	\N	200	\N	\N	100000000	\N	failed	0	{"hint": null, "kind": "failed", "detail": "Its batches have updated 240 rows. The same statement goes on after them.", "message": "division by zero", "location": null, "sqlstate": "22012"}	66	240	\N	\N	\N	2026-12-31 11:36:36.866084+00	2026-12-31 11:36:38.176123+00	\N	\N	f	\N	{}	public.counters	\N	\N	\N	0
\.
COPY recast.schema_history (version, name, applied_on, checksum) FROM stdin;
1	leases	2026-12-31T11:36:34.744549Z	16445071965208000919
2	registry	2026-12-31T11:36:34.744549Z	2465933814726180017
3	row_locks	2026-12-31T11:36:34.744549Z	6005193030743777970
4	access	2026-12-31T11:36:34.744549Z	9712593281730794556
5	recovery	2026-12-31T11:36:34.744549Z	10509238790844638215
6	submissions	2026-12-31T11:36:34.744549Z	2913815055530684026
7	reverts_and_batches	2026-12-31T11:36:34.744549Z	15601943779048887452
\.
COPY recast_df36eb721ab3.chunks (log, first, beyond, rows) FROM stdin;
\.
COPY recast_df36eb721ab3.log_0 (k0) FROM stdin;
1
\.
COPY recast_df36eb721ab3.log_0_evicted (link, k0) FROM stdin;
\.
COPY recast_df36eb721ab3.made ("position", stage, statement, undo) FROM stdin;
\.
COPY recast_df36eb721ab3.mirror (is_on) FROM stdin;
\.
COPY recast_df36eb721ab3.moves_0 ("position", k0, to0) FROM stdin;
\.
COPY recast_df36eb721ab3.sentinel  FROM stdin;
\.
COPY recast_df36eb721ab3.shapes (oid, shape) FROM stdin;
16891	base/16384/16891 9d6180645c9452425b26c0ba437867d5
\.
COPY recast_df36eb721ab3.stash_0 (k0, kept, code, error) FROM stdin;
\.
COPY recast_df36eb721ab3.watched (log, trigger, version, blocks) FROM stdin;
log_0	16977	883	0
\.
COPY recast_df36eb721ab3_new_0.people (id, age, fax) FROM stdin;
1	30	a
2	40	b
\.
COPY recast_f2d9d2c1c2d8.chunks (log, first, beyond, rows) FROM stdin;
log_0	0	1	5
\.
COPY recast_f2d9d2c1c2d8.log_0 (k0) FROM stdin;
5
\.
COPY recast_f2d9d2c1c2d8.log_0_evicted (link, k0) FROM stdin;
\.
COPY recast_f2d9d2c1c2d8.made ("position", stage, statement, undo) FROM stdin;
1	"early"	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders ALTER id SET NOT NULL	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders ALTER id DROP NOT NULL
2	"early"	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders ALTER total SET NOT NULL	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders ALTER total DROP NOT NULL
3	"early"	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders OWNER TO postgres	
4	"early"	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders ADD CONSTRAINT orders_total_check CHECK ((total > 0))	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders DROP CONSTRAINT orders_total_check
5	"index"	CREATE UNIQUE INDEX orders_pkey ON "recast_f2d9d2c1c2d8_new_0".orders USING btree (id)	DROP INDEX IF EXISTS "recast_f2d9d2c1c2d8_new_0"."orders_pkey"
6	"index"	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey	ALTER TABLE "recast_f2d9d2c1c2d8_new_0".orders DROP CONSTRAINT orders_pkey
\.
COPY recast_f2d9d2c1c2d8.mirror (is_on) FROM stdin;
\.
COPY recast_f2d9d2c1c2d8.sentinel  FROM stdin;
\.
COPY recast_f2d9d2c1c2d8.unvalidated (step, oid) FROM stdin;
\.
COPY recast_f2d9d2c1c2d8.watched (log, trigger, version, blocks) FROM stdin;
log_0	16848	815	1
\.
COPY recast_f2d9d2c1c2d8_new_0.orders (id, total, size) FROM stdin;
1	100	small
2	200	small
3	300	small
4	400	large
5	500	large
\.
SELECT pg_catalog.setval('public.orders_id_seq', 5, true);
SELECT pg_catalog.setval('recast.event_log_id_seq', 24, true);
SELECT pg_catalog.setval('recast.queue_position_seq', 1, true);
SELECT pg_catalog.setval('recast.tokens', 11, true);
SELECT pg_catalog.setval('recast_df36eb721ab3.made_position_seq', 1, false);
SELECT pg_catalog.setval('recast_f2d9d2c1c2d8.made_position_seq', 6, true);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.prices
    ADD CONSTRAINT prices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.readings
    ADD CONSTRAINT readings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY recast.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (relation, kind);
ALTER TABLE ONLY recast.event_log
    ADD CONSTRAINT event_log_pkey PRIMARY KEY (id);
ALTER TABLE ONLY recast.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (history, version);
ALTER TABLE ONLY recast.mutex
    ADD CONSTRAINT mutex_kind_key_token_key UNIQUE (kind, key, token);
ALTER TABLE ONLY recast.mutex
    ADD CONSTRAINT mutex_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY recast.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (id);
ALTER TABLE ONLY recast.registry
    ADD CONSTRAINT registry_pkey PRIMARY KEY (id);
ALTER TABLE ONLY recast.schema_history
    ADD CONSTRAINT schema_history_pkey PRIMARY KEY (version);
ALTER TABLE ONLY recast_df36eb721ab3.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (log, first);
ALTER TABLE ONLY recast_df36eb721ab3.made
    ADD CONSTRAINT made_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY recast_df36eb721ab3.stash_0
    ADD CONSTRAINT stash_0_k0_key UNIQUE (k0);
ALTER TABLE ONLY recast_df36eb721ab3.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (log);
ALTER TABLE ONLY recast_df36eb721ab3_new_0.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);
ALTER TABLE ONLY recast_f2d9d2c1c2d8.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (log, first);
ALTER TABLE ONLY recast_f2d9d2c1c2d8.made
    ADD CONSTRAINT made_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY recast_f2d9d2c1c2d8.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (log);
ALTER TABLE ONLY recast_f2d9d2c1c2d8_new_0.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
CREATE INDEX event_log_transform_id_idx ON recast.event_log USING btree (transform_id);
CREATE INDEX queue_login_position_idx ON recast.queue USING btree (login, "position") WHERE (finished_at IS NULL);
CREATE INDEX registry_created_at_idx ON recast.registry USING btree (created_at) WHERE (finished_at IS NULL);
CREATE INDEX index_of_log_0_evicted ON recast_df36eb721ab3.log_0_evicted USING btree (link);
CREATE INDEX stash_0_code_idx ON recast_df36eb721ab3.stash_0 USING btree (code);
CREATE INDEX index_of_log_0_evicted ON recast_f2d9d2c1c2d8.log_0_evicted USING btree (link);
CREATE TRIGGER recast_df36eb721ab3_log_0 AFTER INSERT OR DELETE OR UPDATE ON public.people FOR EACH ROW EXECUTE FUNCTION recast_df36eb721ab3.log_0_append();
ALTER TABLE public.people ENABLE ALWAYS TRIGGER recast_df36eb721ab3_log_0;
CREATE TRIGGER recast_f2d9d2c1c2d8_log_0 AFTER INSERT OR DELETE OR UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION recast_f2d9d2c1c2d8.log_0_append();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER recast_f2d9d2c1c2d8_log_0;
CREATE TRIGGER before_write BEFORE INSERT OR UPDATE ON recast.queue FOR EACH ROW EXECUTE FUNCTION recast.before_queue_write();
ALTER TABLE recast.queue ENABLE ALWAYS TRIGGER before_write;
CREATE TRIGGER before_write BEFORE INSERT OR UPDATE ON recast.registry FOR EACH ROW EXECUTE FUNCTION recast.before_registry_write();
ALTER TABLE recast.registry ENABLE ALWAYS TRIGGER before_write;
ALTER TABLE ONLY recast.claims
    ADD CONSTRAINT claims_id_fkey FOREIGN KEY (id) REFERENCES recast.registry(id) ON DELETE CASCADE;
REVOKE ALL ON PROCEDURE recast.apply(IN sql text, IN options jsonb) FROM PUBLIC;
REVOKE ALL ON PROCEDURE recast.await_submission(IN id uuid, IN stops_it boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.before_queue_write() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.before_registry_write() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.break_lock(key text, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.find_change(target text, relation regclass) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.find(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.lock_change(change_id uuid, verb text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.spare_way_back(change_id uuid, verb text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.steer(target text, verb text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.cancel(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.cancel_submission(id uuid) FROM PUBLIC;
REVOKE ALL ON PROCEDURE recast.check_can_wait() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.custom_setting_names(sql text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.cutover(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.lock_way_back(target text, relation regclass, verb text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.discard(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.enqueue(sql text, options jsonb, search_path text, is_awaited boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.expect(condition boolean, code text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.fence(key text, holder uuid, token bigint, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.find_row(relation regclass, VARIADIC key text[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.find_submission(id uuid) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.grant_access(role name, level text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.guard_rows(relation regclass, guarded boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.is_calling(pid integer, since timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.lock_row(relation regclass, key text[], ttl interval, holder uuid, owner text, not_after timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.log_lock(kind text, key text, event text, detail text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.look_at_submission(id uuid, INOUT attended timestamp with time zone, OUT goes_on boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.named_table(table_name text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.outline(table_name text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.pause(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.present(key text, holder uuid, token bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.primary_key(relation regclass) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.queue_origin() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.raise_tokens(token bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.reap_locks(age interval) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.refuse_to_wait(commit_error text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.reject_locked_rows() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.release_lock(key text, holder uuid, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.renew_lock(key text, holder uuid, ttl interval, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.resume(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.stored_keep(keep interval) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.revert(target text, keep_old interval) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.row_key(relation regclass, stored anyelement) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.row_query(relation regclass, key text[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.session_settings(sql text, search_path text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.stored_timeout(timeout interval) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.set_lock_timeout(target text, timeout interval) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.set_window(target text, opens time without time zone, closes time without time zone, zone text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.stop_abandoned() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.stop_submission(id uuid, reason text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.submit(sql text, options jsonb) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.tell_progress(id uuid, told timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.tell_result(id uuid, interruption text, was_stopped boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.throttle(target text, max_rate bigint, max_lag interval, max_active integer, max_backlog bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.try_lock(key text, holder uuid, ttl interval, kind text, owner text, not_after timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON PROCEDURE recast.wait(IN id uuid) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast_df36eb721ab3.log_0_append() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast_f2d9d2c1c2d8.log_0_append() FROM PUBLIC;
