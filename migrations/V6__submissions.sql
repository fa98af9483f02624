-- Changes that are asked for in SQL, and that a monitor of the same login plans and runs.

ALTER TYPE recast.version_5 RENAME TO version_6;

CREATE TABLE recast.queue (
    id           uuid        PRIMARY KEY DEFAULT gen_random_uuid(),
    position     bigint      GENERATED ALWAYS AS IDENTITY,
    login        name        NOT NULL DEFAULT session_user,
    sql          text        NOT NULL,
    options      jsonb       NOT NULL,
    -- The caller's session settings, until it has finished.
    settings     jsonb       NOT NULL,
    -- The database and this table, as they were numbered. In a copy or a restored dump they differ.
    origin       oid[]       NOT NULL,
    -- The session and the statement of a caller without whom it must not go on.
    caller_pid   integer,
    caller_since timestamptz,

    state        text        NOT NULL DEFAULT 'queued',
    -- Whether it is to go no further. `error` then says why.
    stopping     boolean     NOT NULL DEFAULT false,
    -- How many of its statements are done.
    done         integer     NOT NULL DEFAULT 0,
    -- The last change that it has registered, and what `done` is once that has completed.
    change_id    uuid,
    change_done  integer,
    -- Whether the next statement has begun, and commits by itself.
    in_doubt     boolean     NOT NULL DEFAULT false,
    -- How often a monitor has taken it up since `done` last moved.
    attempts     integer     NOT NULL DEFAULT 0,
    notes        text[]      NOT NULL DEFAULT '{}',
    error        jsonb,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at   timestamptz,
    finished_at  timestamptz
);
CREATE INDEX ON recast.queue (login, position) WHERE finished_at IS NULL;

-- Operators get this and not the table, since any SQL or setting may hold a password.
CREATE VIEW recast.own_queue WITH (security_barrier) AS
SELECT q.* FROM recast.queue q
WHERE q.login = session_user OR pg_has_role(session_user, (SELECT oid FROM pg_roles WHERE rolname = q.login), 'MEMBER');

CREATE FUNCTION recast.before_queue_write() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER before_write BEFORE INSERT OR UPDATE ON recast.queue
FOR EACH ROW EXECUTE FUNCTION recast.before_queue_write();
ALTER TABLE recast.queue ENABLE ALWAYS TRIGGER before_write;

-- One lease covers all of a login's submissions, which so run one at a time.
CREATE VIEW recast.submissions AS
SELECT q.id, own.sql, q.state,
       CASE WHEN q.stopping AND q.finished_at IS NULL THEN 'cancelled' END AS ending,
       q.change_id,
       CASE WHEN q.state = 'running' THEN l.owner END AS worker,
       CASE
           WHEN q.finished_at IS NOT NULL THEN NULL
           WHEN l.key IS NULL THEN 'a monitor: none is working on it'
           WHEN q.state = 'queued' THEN (
               SELECT 'submission ' || ahead.id FROM recast.queue ahead
               WHERE ahead.login = q.login AND ahead.finished_at IS NULL AND ahead.state = 'running' LIMIT 1)
           ELSE (SELECT t.waiting_for FROM recast.transforms t WHERE t.id = q.change_id)
       END AS waiting_for,
       q.error ->> 'sqlstate' AS sqlstate, own.error ->> 'message' AS error,
       own.error ->> 'detail' AS detail, own.error ->> 'hint' AS hint, own.notes,
       q.login, q.created_at, q.started_at, q.finished_at
FROM recast.queue q
LEFT JOIN recast.own_queue own USING (id)
LEFT JOIN recast.locks l ON l.kind = 'work' AND l.key = 'submissions of ' || q.login;

CREATE FUNCTION recast.queue_origin() RETURNS oid[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY[oid, 'recast.queue'::regclass::oid] FROM pg_database WHERE datname = current_database()
$$;

-- The server lists no custom setting. These are the ones that the SQL or the schema reads by name,
-- and the ones that a role or a database sets.
CREATE FUNCTION recast.custom_setting_names(sql text) RETURNS SETOF text LANGUAGE sql AS $$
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
$$;

-- Defaults count too, since the monitor's own may differ. Left out is what every pgrecast session
-- chooses for itself.
CREATE FUNCTION recast.session_settings(sql text, search_path text) RETURNS jsonb LANGUAGE plpgsql AS $$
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

CREATE FUNCTION recast.enqueue(sql text, options jsonb, search_path text, is_awaited boolean)
RETURNS uuid LANGUAGE plpgsql AS $$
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
END $$;

CREATE FUNCTION recast.submit(sql text, options jsonb DEFAULT '{}') RETURNS uuid LANGUAGE sql
RETURN recast.enqueue(sql, options, current_setting('search_path'), false);

CREATE FUNCTION recast.find_submission(id uuid) RETURNS recast.own_queue LANGUAGE plpgsql AS $$
DECLARE
    submission recast.own_queue;
BEGIN
    SELECT * INTO submission FROM recast.own_queue q WHERE q.id = find_submission.id;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('role "%s" has no submission %s', session_user, id);
    END IF;
    RETURN submission;
END $$;

-- Says whether it was unfinished. One that has begun is left to a monitor to end, since a
-- statement may be committing at this moment.
CREATE FUNCTION recast.stop_submission(id uuid, reason text) RETURNS boolean LANGUAGE plpgsql AS $$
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

CREATE FUNCTION recast.cancel_submission(id uuid) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    IF NOT recast.stop_submission(id, format('Role "%s" asked for that.', session_user)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot cancel submission %s, which is %s', id, (recast.find_submission(id)).state);
    END IF;
    RETURN id;
END $$;

-- Whether a session is still in the statement that it began at `since`. Only the login itself is
-- sure to be shown that. Where activity is not tracked, the session counts.
CREATE FUNCTION recast.is_calling(pid integer, since timestamptz) RETURNS boolean LANGUAGE sql SET role = 'none' AS $$
    SELECT EXISTS (SELECT FROM pg_stat_get_activity($1) WHERE query_start IS NULL OR (query_start = since AND state = 'active'))
$$;

-- Stops this login's submissions that nobody expects to run any more.
CREATE FUNCTION recast.stop_abandoned() RETURNS void LANGUAGE plpgsql AS $$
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

-- Whether it is unfinished and has a monitor. A monitor takes the login's lease as soon as there is
-- work, so that lease tells. `attended` is when the caller last saw it held, or began to wait.
CREATE FUNCTION recast.look_at_submission(id uuid, INOUT attended timestamptz, OUT goes_on boolean) LANGUAGE plpgsql AS $$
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

-- Returns when the caller was last told. It is by sending this that the server finds a client gone.
CREATE FUNCTION recast.tell_progress(id uuid, told timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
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

-- Ends a wait. `interruption` is the server's message if the wait was cancelled, and `was_stopped`
-- says whether the waiter has stopped the submission.
CREATE FUNCTION recast.tell_result(id uuid, interruption text, was_stopped boolean) RETURNS void LANGUAGE plpgsql AS $$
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

-- `commit_error` is what COMMIT has raised inside an exception block. That is this function's own
-- error only where no COMMIT is possible at all. To compare the two works in any language.
CREATE FUNCTION recast.refuse_to_wait(commit_error text) RETURNS void LANGUAGE plpgsql AS $$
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

-- A procedure with a search path of its own cannot commit. So these use no operator, name
-- everything with its schema, and leave the rest to the functions above.

CREATE PROCEDURE recast.check_can_wait() LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    PERFORM recast.refuse_to_wait(SQLERRM);
END $$;

CREATE PROCEDURE recast.await_submission(id uuid, stops_it boolean) LANGUAGE plpgsql AS $$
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

CREATE PROCEDURE recast.wait(id uuid) LANGUAGE plpgsql AS $$
BEGIN
    CALL recast.check_can_wait();
    CALL recast.await_submission(id, false);
END $$;

CREATE PROCEDURE recast.apply(sql text, options jsonb DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    id pg_catalog.uuid;
BEGIN
    CALL recast.check_can_wait();
    id := recast.enqueue(sql, options, pg_catalog.current_setting('search_path'), true);
    CALL recast.await_submission(id, true);
END $$;

CREATE OR REPLACE FUNCTION recast.grant_access(role name, level text) RETURNS void LANGUAGE plpgsql AS $$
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
END $$;

DO $$
DECLARE
    grantee     text;
    is_operator boolean;
    routine     text;
    relations   text := 'recast.queue, recast.queue_position_seq, recast.own_queue, recast.submissions';
    pinned      text[] := '{before_queue_write, queue_origin, custom_setting_names, session_settings, enqueue,
                            find_submission, stop_submission, cancel_submission, is_calling, stop_abandoned,
                            look_at_submission, tell_progress, tell_result, refuse_to_wait}';
    unpinned    text[] := '{submit, check_can_wait, await_submission, wait, apply}';
    routines    text := 'recast.' || array_to_string(pinned || unpinned, ', recast.');
BEGIN
    FOREACH routine IN ARRAY pinned || '{grant_access}' LOOP
        EXECUTE format('ALTER FUNCTION recast.%I SET search_path = pg_catalog, pg_temp', routine);
    END LOOP;

    -- What is new is for whoever has the level, whatever the default privileges say.
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_default_acl d, aclexplode(d.defaclacl) a
        WHERE pg_get_userbyid(d.defaclrole) = current_user AND a.grantee NOT IN (0, d.defaclrole)
        UNION SELECT 'PUBLIC'
    LOOP
        EXECUTE format('REVOKE ALL ON %1$s FROM %3$s; REVOKE ALL ON ROUTINE %2$s FROM %3$s', relations, routines, grantee);
    END LOOP;
    -- On a new catalog these tables have only default privileges, and nobody has the schema.
    FOR grantee, is_operator IN
        SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, c.relname = 'registry'
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, aclexplode(c.relacl) a
        WHERE (c.oid, a.privilege_type) IN (('recast.transforms'::regclass, 'SELECT'), ('recast.registry'::regclass, 'INSERT'))
          AND a.grantee <> c.relowner AND a.grantee IN (SELECT u.grantee FROM aclexplode(n.nspacl) u)
    LOOP
        EXECUTE format('GRANT SELECT ON recast.submissions TO %s', grantee);
        IF is_operator THEN
            EXECUTE format('GRANT SELECT, INSERT, UPDATE ON recast.own_queue TO %1$s;
                            GRANT EXECUTE ON ROUTINE %2$s TO %1$s', grantee, routines);
        END IF;
    END LOOP;
END $$;
