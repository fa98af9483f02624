-- The registry: one row for each transform or recipe, from registration on.

CREATE TABLE recast.registry (
    id              uuid        PRIMARY KEY,
    -- 'transform' or 'recipe'. Kinds and states are not constrained: a later release may add some.
    kind            text        NOT NULL,
    state           text        NOT NULL DEFAULT 'pending',
    table_name      text        NOT NULL,
    statement       text        NOT NULL,
    -- If the statement is part of a script: that script's digest, and how many statements come before it.
    script          bytea,
    position        integer,
    login           name        NOT NULL DEFAULT session_user,
    -- The session settings under which the statement was given.
    settings        jsonb       NOT NULL,
    tuning          jsonb       NOT NULL,
    -- What the worker is to do, in the layout that `format` numbers.
    spec            jsonb       NOT NULL,
    format          integer     NOT NULL,
    -- The number of journalled steps that are done.
    step            integer     NOT NULL DEFAULT 0,
    -- The transaction that swapped the tables, which older snapshots do not see.
    horizon         xid8,

    hold            boolean     NOT NULL,
    window_opens    time,
    window_closes   time,
    window_zone     text,
    max_rate        bigint      CHECK (max_rate > 0),
    max_lag         interval    CHECK (max_lag > '0'),
    max_active      integer     CHECK (max_active > 0),
    max_backlog     bigint      CHECK (max_backlog > 0),
    paused_in       text,
    -- 'failed' or 'cancelled' while the clean-up that must come before that state is under way.
    ending          text,
    failures        integer     NOT NULL DEFAULT 0,
    error           jsonb,

    progress        real        NOT NULL DEFAULT 0,
    rows_copied     bigint      NOT NULL DEFAULT 0,
    rows_per_second real,
    time_left       interval,
    waiting_for     text,
    created_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at     timestamptz
);
CREATE INDEX ON recast.registry (created_at) WHERE finished_at IS NULL;

-- The tables of each unfinished change. The transform lock ends at registration, so this key is
-- what allows a table only one.
CREATE TABLE recast.claims (
    relation oid  NOT NULL,
    kind     text NOT NULL,
    id       uuid NOT NULL REFERENCES recast.registry ON DELETE CASCADE,
    PRIMARY KEY (relation, kind)
);

-- How far a migration file that runs step by step has come.
CREATE TABLE recast.files (
    history   text    NOT NULL,
    version   bigint  NOT NULL,
    -- The checksums of the statements that are done, in order.
    done      text[]  NOT NULL,
    -- The change that the next statement was, or is about to be, registered as.
    change_id uuid,
    PRIMARY KEY (history, version)
);

CREATE FUNCTION recast.before_registry_write() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A worker runs what the row holds as its own login, so only that login may write it.
    IF NOT pg_has_role(session_user, NEW.login, 'MEMBER')
       OR (TG_OP = 'UPDATE' AND NEW.login <> OLD.login) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('transform %s belongs to role "%s"', NEW.id, coalesce(OLD.login, NEW.login));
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
            DELETE FROM recast.claims WHERE id = NEW.id;
        END IF;
    END IF;
    IF (NEW.state, NEW.hold, NEW.ending) IS DISTINCT FROM (OLD.state, OLD.hold, OLD.ending) THEN
        PERFORM pg_notify('recast', 'registry');
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER before_write BEFORE INSERT OR UPDATE ON recast.registry
FOR EACH ROW EXECUTE FUNCTION recast.before_registry_write();

-- Lets a transaction that is sent in one round trip stop itself.
CREATE FUNCTION recast.expect(condition boolean, code text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF condition IS NOT TRUE THEN
        RAISE 'the change is no longer as its worker last saw it' USING ERRCODE = code;
    END IF;
END $$;

-- Table locks are keyed by the table's name, and the leases of a change by its id.
CREATE FUNCTION recast.log_lock(kind text, key text, event text, detail text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO recast.event_log (transform_id, table_name, event, detail)
    SELECT r.id, coalesce(r.table_name, $2), $3, format('%s lock %s', $1, $4)
    FROM (SELECT) one LEFT JOIN recast.registry r ON r.finished_at IS NULL AND r.id::text = $2
$$;

CREATE VIEW recast.transforms AS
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
       r.login, r.created_at, r.finished_at
FROM recast.registry r
LEFT JOIN recast.mutex m ON m.kind = 'work' AND m.key = r.id::text
LEFT JOIN recast.locks l ON l.kind = 'work' AND l.key = r.id::text;

-- The change that an id or a table's name stands for: an unfinished one before the newest.
CREATE FUNCTION recast.find(target text) RETURNS uuid LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_id uuid;
BEGIN
    SELECT r.id INTO found_id FROM recast.registry r
    WHERE CASE WHEN target ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN r.id::text = lower(target)
          ELSE r.table_name = target
            OR r.table_name = (pg_identify_object('pg_class'::regclass, to_regclass(target), 0)).identity
            OR r.id IN (SELECT c.id FROM recast.claims c WHERE c.relation = to_regclass(target)) END
    ORDER BY r.finished_at IS NOT NULL, r.created_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no transform for "%s"', target),
            HINT = 'Give an id or a table that `pgrecast status` lists.';
    END IF;
    RETURN found_id;
END $$;

-- Locks the change's row, and raises unless it can still be steered.
CREATE FUNCTION recast.steer(target text, verb text) RETURNS recast.registry LANGUAGE plpgsql AS $$
DECLARE
    change recast.registry;
BEGIN
    SELECT * INTO STRICT change FROM recast.registry WHERE id = (SELECT recast.find(target)) FOR NO KEY UPDATE;
    -- What is past the point of no return can only be carried on.
    IF change.finished_at IS NOT NULL OR (change.ending IS NOT NULL AND verb NOT IN ('cancel', 'resume'))
       OR (change.state NOT IN ('pending', 'copying', 'indexing', 'verifying', 'ready', 'cutting_over', 'paused')
           AND NOT (change.state = 'validating' AND verb IN ('resume', 'cut over'))) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot %s %s %s, which is %s', verb, change.kind, change.id,
                             coalesce(change.ending, change.state));
    END IF;
    RETURN change;
END $$;

CREATE FUNCTION recast.pause(target text) RETURNS uuid LANGUAGE sql AS $$
    UPDATE recast.registry
    SET paused_in = coalesce(paused_in, replace(state, 'cutting_over', 'ready')), state = 'paused'
    WHERE id = (SELECT id FROM recast.steer(target, 'pause')) RETURNING id
$$;

CREATE FUNCTION recast.resume(target text) RETURNS uuid LANGUAGE sql AS $$
    UPDATE recast.registry SET state = coalesce(paused_in, state), paused_in = NULL
    WHERE id = (SELECT id FROM recast.steer(target, 'resume')) RETURNING id
$$;

CREATE FUNCTION recast.cancel(target text) RETURNS uuid LANGUAGE sql AS $$
    UPDATE recast.registry SET ending = coalesce(ending, 'cancelled'), error = CASE WHEN ending IS NOT NULL THEN error END
    WHERE id = (SELECT id FROM recast.steer(target, 'cancel')) RETURNING id
$$;

-- Lets the change swap as soon as it is ready, whatever hold, pause or window it had.
CREATE FUNCTION recast.cutover(target text) RETURNS uuid LANGUAGE sql AS $$
    UPDATE recast.registry
    SET hold = false, window_opens = NULL, window_closes = NULL,
        state = coalesce(paused_in, state), paused_in = NULL
    WHERE id = (SELECT id FROM recast.steer(target, 'cut over')) RETURNING id
$$;

-- NULL keeps a limit as it is, and zero lifts it.
CREATE FUNCTION recast.throttle(
    target text, max_rate bigint DEFAULT NULL, max_lag interval DEFAULT NULL,
    max_active integer DEFAULT NULL, max_backlog bigint DEFAULT NULL
) RETURNS uuid LANGUAGE sql AS $$
    UPDATE recast.registry r
    SET max_rate = nullif(coalesce($2, r.max_rate), 0), max_lag = nullif(coalesce($3, r.max_lag), '0'),
        max_active = nullif(coalesce($4, r.max_active), 0), max_backlog = nullif(coalesce($5, r.max_backlog), 0)
    WHERE id = (SELECT id FROM recast.steer(target, 'throttle')) RETURNING id
$$;

CREATE FUNCTION recast.set_window(target text, opens time, closes time, zone text DEFAULT 'UTC')
RETURNS uuid LANGUAGE sql AS $$
    SELECT now() AT TIME ZONE zone;  -- Raises for a zone that the server does not know.
    UPDATE recast.registry SET window_opens = opens, window_closes = closes, window_zone = zone
    WHERE id = (SELECT id FROM recast.steer(target, 'reschedule')) RETURNING id
$$;
