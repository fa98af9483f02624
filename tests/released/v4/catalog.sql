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
CREATE SCHEMA recast_59fd14e85805;
CREATE SCHEMA recast_59fd14e85805_new_0;
CREATE SCHEMA recast_999f2eda443a;
CREATE SCHEMA recast_999f2eda443a_new_0;
CREATE SCHEMA recast_dbf8ef1922c2;
CREATE SCHEMA recast_dbf8ef1922c2_new_0;
CREATE TYPE recast.row_lease AS (
	key text,
	holder uuid,
	token bigint
);
CREATE FUNCTION recast.before_registry_write() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION recast.break_lock(key text, kind text DEFAULT 'application'::text) RETURNS boolean
    LANGUAGE plpgsql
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
CREATE FUNCTION recast.cancel(target text) RETURNS uuid
    LANGUAGE sql
    AS $$
    UPDATE recast.registry SET ending = coalesce(ending, 'cancelled'), error = CASE WHEN ending IS NOT NULL THEN error END
    WHERE id = (SELECT id FROM recast.steer(target, 'cancel')) RETURNING id
$$;
CREATE FUNCTION recast.cutover(target text) RETURNS uuid
    LANGUAGE sql
    AS $$
    UPDATE recast.registry
    SET hold = false, window_opens = NULL, window_closes = NULL,
        state = coalesce(paused_in, state), paused_in = NULL
    WHERE id = (SELECT id FROM recast.steer(target, 'cut over')) RETURNING id
$$;
CREATE FUNCTION recast.expect(condition boolean, code text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF condition IS NOT TRUE THEN
        RAISE 'the change is no longer as its worker last saw it' USING ERRCODE = code;
    END IF;
END $$;
CREATE FUNCTION recast.fence(key text, holder uuid, token bigint, kind text DEFAULT 'application'::text) RETURNS void
    LANGUAGE plpgsql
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
CREATE FUNCTION recast.find(target text) RETURNS uuid
    LANGUAGE plpgsql STABLE
    AS $_$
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
END $_$;
CREATE FUNCTION recast.find_row(relation regclass, VARIADIC key text[]) RETURNS text
    LANGUAGE plpgsql
    AS $_$
DECLARE
    columns   bigint;
    condition text;
    lock_key  text;
BEGIN
    SELECT count(*), string_agg(format('t.%I = $1[%s]::%s', name, position, type), ' AND ')
    INTO columns, condition FROM recast.primary_key(relation);
    IF columns = 0 OR columns <> cardinality(key) THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'table %s has %s primary key columns, and %s values were given', relation, columns, cardinality(key));
    END IF;
    EXECUTE format('SELECT recast.row_key($2, t.*) FROM %s t WHERE %s FOR NO KEY UPDATE', relation, condition)
    INTO lock_key USING key, relation;
    IF lock_key IS NULL THEN
        RAISE no_data_found USING MESSAGE = format('table %s has no row with key %s', relation, key);
    END IF;
    RETURN lock_key;
END $_$;
CREATE FUNCTION recast.grant_access(role name, level text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
BEGIN
    IF level NOT IN ('status', 'locks', 'operator') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('there is no level of access "%s"', level),
            HINT = 'The levels are status, locks and operator.';
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA recast TO %1$I;
                    GRANT SELECT ON recast.schema_history TO %1$I', role);
    IF level IN ('status', 'operator') THEN
        EXECUTE format('GRANT SELECT ON recast.transforms, recast.events TO %I', role);
    END IF;
    IF level IN ('locks', 'operator') THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON recast.mutex TO %1$I;
                        GRANT SELECT ON recast.locks TO %1$I;
                        GRANT ALL ON SEQUENCE recast.tokens TO %1$I;
                        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA recast TO %1$I', role);
    END IF;
    IF level = 'operator' THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE ON recast.registry TO %1$I;
                        GRANT SELECT, INSERT ON recast.event_log TO %1$I;
                        GRANT SELECT, INSERT, UPDATE, DELETE ON recast.claims, recast.files TO %1$I', role);
    END IF;
END $_$;
CREATE FUNCTION recast.guard_rows(relation regclass, guarded boolean DEFAULT true) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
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
CREATE FUNCTION recast.lock_row(relation regclass, key text[], ttl interval DEFAULT '00:00:30'::interval, holder uuid DEFAULT gen_random_uuid(), owner text DEFAULT SESSION_USER, not_after timestamp with time zone DEFAULT 'infinity'::timestamp with time zone) RETURNS recast.row_lease
    LANGUAGE plpgsql
    AS $$
DECLARE
    lock_key text := recast.find_row(relation, VARIADIC key);
    token    bigint := recast.try_lock(lock_key, holder, ttl, 'row', owner, not_after);
BEGIN
    IF token IS NULL THEN
        RAISE 'could not lock row %', lock_key USING ERRCODE = '42Z25';
    END IF;
    RETURN (lock_key, holder, token);
END $$;
CREATE FUNCTION recast.log_lock(kind text, key text, event text, detail text) RETURNS void
    LANGUAGE sql
    AS $_$
    INSERT INTO recast.event_log (transform_id, table_name, event, detail)
    SELECT r.id, coalesce(r.table_name, $2), $3, format('%s lock %s', $1, $4)
    FROM (SELECT) one LEFT JOIN recast.registry r ON r.finished_at IS NULL AND r.id::text = $2
$_$;
CREATE FUNCTION recast.pause(target text) RETURNS uuid
    LANGUAGE sql
    AS $$
    UPDATE recast.registry
    SET paused_in = coalesce(paused_in, replace(state, 'cutting_over', 'ready')), state = 'paused'
    WHERE id = (SELECT id FROM recast.steer(target, 'pause')) RETURNING id
$$;
CREATE FUNCTION recast.present(key text, holder uuid, token bigint) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT recast.fence(key, holder, token, 'row');
    SELECT set_config('recast.presented', concat(current_setting('recast.presented', true), holder, ' '), true);
$$;
CREATE FUNCTION recast.primary_key(relation regclass) RETURNS TABLE("position" bigint, name name, type text)
    LANGUAGE sql STABLE
    AS $$
    SELECT k.position, a.attname, format_type(a.atttypid, -1)
    FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (attnum, position), pg_attribute a
    WHERE c.conrelid = relation AND c.contype = 'p' AND a.attrelid = relation AND a.attnum = k.attnum
$$;
CREATE FUNCTION recast.raise_tokens(token bigint) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    AS $$
BEGIN
    -- Waits out every request that has drawn a token and not yet stored it.
    LOCK recast.mutex IN SHARE ROW EXCLUSIVE MODE;
    PERFORM setval('recast.tokens', greatest(token, last_value)) FROM recast.tokens;
END $$;
CREATE FUNCTION recast.reap_locks(age interval DEFAULT '01:00:00'::interval) RETURNS bigint
    LANGUAGE plpgsql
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
    AS $$
#variable_conflict use_variable
BEGIN
    UPDATE recast.mutex m SET renewed_at = clock_timestamp(), expires_at = clock_timestamp() + ttl
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND m.expires_at > clock_timestamp();
    RETURN FOUND;
END $$;
CREATE FUNCTION recast.resume(target text) RETURNS uuid
    LANGUAGE sql
    AS $$
    UPDATE recast.registry SET state = coalesce(paused_in, state), paused_in = NULL
    WHERE id = (SELECT id FROM recast.steer(target, 'resume')) RETURNING id
$$;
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
CREATE FUNCTION recast.set_window(target text, opens time without time zone, closes time without time zone, zone text DEFAULT 'UTC'::text) RETURNS uuid
    LANGUAGE sql
    AS $$
    SELECT now() AT TIME ZONE zone;  -- Raises for a zone that the server does not know.
    UPDATE recast.registry SET window_opens = opens, window_closes = closes, window_zone = zone
    WHERE id = (SELECT id FROM recast.steer(target, 'reschedule')) RETURNING id
$$;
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
    CONSTRAINT registry_max_active_check CHECK ((max_active > 0)),
    CONSTRAINT registry_max_backlog_check CHECK ((max_backlog > 0)),
    CONSTRAINT registry_max_lag_check CHECK ((max_lag > '00:00:00'::interval)),
    CONSTRAINT registry_max_rate_check CHECK ((max_rate > 0))
);
CREATE FUNCTION recast.steer(target text, verb text) RETURNS recast.registry
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION recast.throttle(target text, max_rate bigint DEFAULT NULL::bigint, max_lag interval DEFAULT NULL::interval, max_active integer DEFAULT NULL::integer, max_backlog bigint DEFAULT NULL::bigint) RETURNS uuid
    LANGUAGE sql
    AS $_$
    UPDATE recast.registry r
    SET max_rate = nullif(coalesce($2, r.max_rate), 0), max_lag = nullif(coalesce($3, r.max_lag), '0'),
        max_active = nullif(coalesce($4, r.max_active), 0), max_backlog = nullif(coalesce($5, r.max_backlog), 0)
    WHERE id = (SELECT id FROM recast.steer(target, 'throttle')) RETURNING id
$_$;
CREATE FUNCTION recast.try_lock(key text, holder uuid, ttl interval, kind text DEFAULT 'application'::text, owner text DEFAULT SESSION_USER, not_after timestamp with time zone DEFAULT 'infinity'::timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql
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
CREATE FUNCTION recast_59fd14e85805.check_suspects(bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$#variable_conflict use_column
DECLARE recast_orphan text;
BEGIN  END$$;
CREATE TABLE public.prices (
    id integer NOT NULL,
    cents integer
);
CREATE FUNCTION recast_59fd14e85805.log_0_anchor() RETURNS boolean
    LANGUAGE sql
    RETURN (EXISTS (SELECT prices.id FROM ONLY public.prices));
CREATE FUNCTION recast_59fd14e85805.log_0_append() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $_$BEGIN IF "recast_59fd14e85805"."log_0_names"('16416'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN INSERT INTO "recast_59fd14e85805"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO "recast_59fd14e85805"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN INSERT INTO "recast_59fd14e85805"."log_0" VALUES (OLD."id");
             ELSE INSERT INTO "recast_59fd14e85805"."log_0" VALUES (OLD."id"), (NEW."id");
             END IF;
             ELSIF TG_RELID OPERATOR(pg_catalog.=) '16416' THEN BEGIN
                 EXECUTE pg_catalog.format('INSERT INTO "recast_59fd14e85805"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_59fd14e85805"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
             EXCEPTION WHEN undefined_column THEN END;
             END IF; RETURN NULL; END$_$;
CREATE FUNCTION recast_59fd14e85805.log_0_names(regclass) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY[(pg_identify_object_as_address(('pg_class'::regclass)::oid, ($1)::oid, 1)).object_names[3]];
CREATE FUNCTION recast_59fd14e85805.replay() RETURNS bigint
    LANGUAGE plpgsql
    AS $$#variable_conflict use_column
DECLARE recast_total bigint := 0; recast_entries bigint;
BEGIN IF EXISTS (SELECT FROM "recast_59fd14e85805"."log_0") THEN
                 WITH recast_log AS (DELETE FROM "recast_59fd14e85805"."log_0" RETURNING *),
                      recast_gone AS (DELETE FROM ONLY "recast_59fd14e85805_new_0"."prices" AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_log.k0) RETURNING true),
                      recast_read AS (INSERT INTO "recast_59fd14e85805_new_0"."prices" ("id", "cents") OVERRIDING SYSTEM VALUE SELECT "prices"."id", (cents * 10
) FROM ONLY "public"."prices" AS "prices" WHERE (SELECT count(*) FROM recast_gone) >= 0 AND EXISTS (SELECT FROM recast_log WHERE "prices"."id" OPERATOR(pg_catalog.=) recast_log.k0))
                 SELECT count(*) INTO recast_entries FROM recast_log;
                 recast_total := recast_total + recast_entries;
                 IF ((SELECT (
    SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg(
        concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum))))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."prices"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16416) = 'base/16384/16416 76faae83aca076adb6b38de1c09ffc8b') IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '42Z28'; END IF;
             END IF; RETURN recast_total; END$$;
CREATE FUNCTION recast_999f2eda443a.check_suspects(bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$#variable_conflict use_column
DECLARE recast_orphan text;
BEGIN  END$$;
CREATE FUNCTION recast_999f2eda443a.log_0_append() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $$BEGIN IF false THEN INSERT INTO "recast_999f2eda443a"."log_0" VALUES (NEW.ctid);
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO "recast_999f2eda443a"."log_0" VALUES (NEW.ctid);
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN INSERT INTO "recast_999f2eda443a"."log_0" VALUES (OLD.ctid);
             ELSE INSERT INTO "recast_999f2eda443a"."log_0" VALUES (OLD.ctid), (NEW.ctid);
             END IF; RETURN NULL; END$$;
CREATE FUNCTION recast_999f2eda443a.replay() RETURNS bigint
    LANGUAGE plpgsql
    AS $$#variable_conflict use_column
DECLARE recast_total bigint := 0; recast_entries bigint;
BEGIN IF EXISTS (SELECT FROM "recast_999f2eda443a"."log_0") THEN
                 WITH recast_log AS (DELETE FROM "recast_999f2eda443a"."log_0" RETURNING *),
                      recast_gone AS (DELETE FROM ONLY "recast_999f2eda443a_new_0"."readings" AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE recast_row.recast_position = recast_log.k0) RETURNING true),
                      recast_read AS (INSERT INTO "recast_999f2eda443a_new_0"."readings" ("level", recast_position) OVERRIDING SYSTEM VALUE SELECT (level / 2.0
), "readings".ctid FROM ONLY "public"."readings" AS "readings" WHERE (SELECT count(*) FROM recast_gone) >= 0 AND EXISTS (SELECT FROM recast_log WHERE "readings".ctid = recast_log.k0))
                 SELECT count(*) INTO recast_entries FROM recast_log;
                 recast_total := recast_total + recast_entries;
                 IF ((SELECT (
    SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg(
        concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum))))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."readings"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16408) = 'base/16384/16408 902bf30c020360275a73f8aa54bb0b8a') IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '42Z28'; END IF;
             END IF; RETURN recast_total; END$$;
CREATE FUNCTION recast_dbf8ef1922c2.check_suspects(bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$#variable_conflict use_column
DECLARE recast_orphan text;
BEGIN  END$$;
CREATE TABLE public.orders (
    id integer NOT NULL,
    total integer NOT NULL,
    note text,
    CONSTRAINT orders_total_check CHECK ((total > 0))
);
CREATE FUNCTION recast_dbf8ef1922c2.log_0_anchor() RETURNS boolean
    LANGUAGE sql
    RETURN (EXISTS (SELECT orders.id FROM ONLY public.orders));
CREATE FUNCTION recast_dbf8ef1922c2.log_0_append() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $_$BEGIN IF "recast_dbf8ef1922c2"."log_0_names"('16386'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN INSERT INTO "recast_dbf8ef1922c2"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO "recast_dbf8ef1922c2"."log_0" VALUES (NEW."id");
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN INSERT INTO "recast_dbf8ef1922c2"."log_0" VALUES (OLD."id");
             ELSE INSERT INTO "recast_dbf8ef1922c2"."log_0" VALUES (OLD."id"), (NEW."id");
             END IF;
             ELSIF TG_RELID OPERATOR(pg_catalog.=) '16386' THEN BEGIN
                 EXECUTE pg_catalog.format('INSERT INTO "recast_dbf8ef1922c2"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_dbf8ef1922c2"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
             EXCEPTION WHEN undefined_column THEN END;
             END IF; RETURN NULL; END$_$;
CREATE FUNCTION recast_dbf8ef1922c2.log_0_names(regclass) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY[(pg_identify_object_as_address(('pg_class'::regclass)::oid, ($1)::oid, 1)).object_names[3]];
CREATE FUNCTION recast_dbf8ef1922c2.replay() RETURNS bigint
    LANGUAGE plpgsql
    AS $$#variable_conflict use_column
DECLARE recast_total bigint := 0; recast_entries bigint;
BEGIN IF EXISTS (SELECT FROM "recast_dbf8ef1922c2"."log_0") THEN
                 WITH recast_log AS (DELETE FROM "recast_dbf8ef1922c2"."log_0" RETURNING *),
                      recast_gone AS (DELETE FROM ONLY "recast_dbf8ef1922c2_new_0"."orders" AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_log.k0) RETURNING true),
                      recast_read AS (INSERT INTO "recast_dbf8ef1922c2_new_0"."orders" ("id", "total", "note") OVERRIDING SYSTEM VALUE SELECT "orders"."id", (total * 100
), "orders"."note" FROM ONLY "public"."orders" AS "orders" WHERE (SELECT count(*) FROM recast_gone) >= 0 AND EXISTS (SELECT FROM recast_log WHERE "orders"."id" OPERATOR(pg_catalog.=) recast_log.k0))
                 SELECT count(*) INTO recast_entries FROM recast_log;
                 recast_total := recast_total + recast_entries;
                 IF ((SELECT (
    SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg(
        concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum))))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."orders"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16386) = 'base/16384/16386 c97c427535a5bad43ad563cd8f7c4152') IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '42Z28'; END IF;
             END IF; RETURN recast_total; END$$;
CREATE TABLE public.items (
    order_id integer
);
CREATE VIEW public.notes AS
 SELECT orders.id,
    orders.note
   FROM public.orders;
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
CREATE TABLE public.people (
    id integer,
    email text
);
CREATE TABLE public.readings (
    level integer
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
CREATE TABLE recast.schema_history (
    version integer NOT NULL,
    name character varying(255),
    applied_on character varying(255),
    checksum character varying(255)
);
CREATE SEQUENCE recast.tokens
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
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
            WHEN ((r.ending IS NULL) AND (r.state = 'ready'::text) AND r.hold) THEN 'cutover'::text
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
    r.finished_at
   FROM ((recast.registry r
     LEFT JOIN recast.mutex m ON (((m.kind = 'work'::text) AND (m.key = (r.id)::text))))
     LEFT JOIN recast.locks l ON (((l.kind = 'work'::text) AND (l.key = (r.id)::text))));
CREATE TABLE recast_59fd14e85805.chunks (
    log name NOT NULL,
    first bigint NOT NULL,
    beyond bigint,
    rows bigint
);
CREATE TABLE recast_59fd14e85805.log_0 (
    k0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_59fd14e85805.log_0 REPLICA IDENTITY FULL;
CREATE TABLE recast_59fd14e85805.made (
    "position" integer NOT NULL,
    stage jsonb,
    statement text,
    undo text
);
CREATE SEQUENCE recast_59fd14e85805.made_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE recast_59fd14e85805.made_position_seq OWNED BY recast_59fd14e85805.made."position";
CREATE UNLOGGED TABLE recast_59fd14e85805.sentinel (
);
CREATE TABLE recast_59fd14e85805.swapped (
);
CREATE TABLE recast_59fd14e85805.watched (
    log name NOT NULL,
    trigger oid,
    version xid,
    blocks bigint
);
CREATE TABLE recast_59fd14e85805_new_0.prices (
    id integer NOT NULL,
    cents bigint
)
WITH (autovacuum_enabled=off);
CREATE TABLE recast_999f2eda443a.chunks (
    log name NOT NULL,
    first bigint NOT NULL,
    beyond bigint,
    rows bigint
);
CREATE TABLE recast_999f2eda443a.log_0 (
    k0 tid
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_999f2eda443a.log_0 REPLICA IDENTITY FULL;
CREATE TABLE recast_999f2eda443a.made (
    "position" integer NOT NULL,
    stage jsonb,
    statement text,
    undo text
);
CREATE SEQUENCE recast_999f2eda443a.made_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE recast_999f2eda443a.made_position_seq OWNED BY recast_999f2eda443a.made."position";
CREATE UNLOGGED TABLE recast_999f2eda443a.sentinel (
);
CREATE TABLE recast_999f2eda443a.swapped (
);
CREATE TABLE recast_999f2eda443a.watched (
    log name NOT NULL,
    trigger oid,
    version xid,
    blocks bigint
);
CREATE TABLE recast_999f2eda443a_new_0.readings (
    level numeric,
    recast_position tid
);
CREATE TABLE recast_dbf8ef1922c2.chunks (
    log name NOT NULL,
    first bigint NOT NULL,
    beyond bigint,
    rows bigint
);
CREATE TABLE recast_dbf8ef1922c2.log_0 (
    k0 integer
)
WITH (autovacuum_enabled=off, vacuum_truncate=off);
ALTER TABLE ONLY recast_dbf8ef1922c2.log_0 REPLICA IDENTITY FULL;
CREATE TABLE recast_dbf8ef1922c2.made (
    "position" integer NOT NULL,
    stage jsonb,
    statement text,
    undo text
);
CREATE SEQUENCE recast_dbf8ef1922c2.made_position_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE recast_dbf8ef1922c2.made_position_seq OWNED BY recast_dbf8ef1922c2.made."position";
CREATE UNLOGGED TABLE recast_dbf8ef1922c2.sentinel (
);
CREATE TABLE recast_dbf8ef1922c2.swapped (
);
CREATE TABLE recast_dbf8ef1922c2.watched (
    log name NOT NULL,
    trigger oid,
    version xid,
    blocks bigint
);
CREATE TABLE recast_dbf8ef1922c2_new_0.orders (
    id integer NOT NULL,
    total bigint NOT NULL,
    note text,
    CONSTRAINT orders_total_check CHECK ((total > 0))
);
ALTER TABLE ONLY public.orders ALTER COLUMN id SET DEFAULT nextval('public.orders_id_seq'::regclass);
ALTER TABLE ONLY recast_59fd14e85805.made ALTER COLUMN "position" SET DEFAULT nextval('recast_59fd14e85805.made_position_seq'::regclass);
ALTER TABLE ONLY recast_999f2eda443a.made ALTER COLUMN "position" SET DEFAULT nextval('recast_999f2eda443a.made_position_seq'::regclass);
ALTER TABLE ONLY recast_dbf8ef1922c2.made ALTER COLUMN "position" SET DEFAULT nextval('recast_dbf8ef1922c2.made_position_seq'::regclass);
COPY public.items (order_id) FROM stdin;
1
2
\.
COPY public.old_addresses (address, spelling) FROM stdin;
(type,public,_orders,public.orders[])	16387
(type,public,orders,public.orders)	16388
(type,public,_items,public.items[])	16397
(type,public,items,public.items)	16398
(type,public,_notes,public.notes[])	16405
(type,public,notes,public.notes)	16406
(type,public,_readings,public.readings[])	16409
(type,public,readings,public.readings)	16410
(type,public,_people,public.people[])	16412
(type,public,people,public.people)	16413
(type,public,_prices,public.prices[])	16417
(type,public,prices,public.prices)	16418
(sequence,public,orders_id_seq,public.orders_id_seq)	16385
(table,public,orders,public.orders)	16386
(index,public,orders_pkey,public.orders_pkey)	16393
(index,public,orders_total_idx,public.orders_total_idx)	16395
(table,public,items,public.items)	16396
(view,public,notes,public.notes)	16404
(table,public,readings,public.readings)	16408
(table,public,people,public.people)	16411
(table,public,prices,public.prices)	16416
(index,public,prices_pkey,public.prices_pkey)	16419
("default value",,,"for public.orders.id")	16389
("table constraint",public,,"orders_total_check on public.orders")	16390
("table constraint",public,,"orders_pkey on public.orders")	16394
("table constraint",public,,"items_order_id_fkey on public.items")	16399
("table constraint",public,,"prices_pkey on public.prices")	16420
(rule,,,"""_RETURN"" on public.notes")	16407
(trigger,,,"""RI_ConstraintTrigger_a_16400"" on public.orders")	16400
(trigger,,,"""RI_ConstraintTrigger_a_16401"" on public.orders")	16401
(trigger,,,"""RI_ConstraintTrigger_c_16402"" on public.items")	16402
(trigger,,,"""RI_ConstraintTrigger_c_16403"" on public.items")	16403
shape of orders	base/16384/16386 c97c427535a5bad43ad563cd8f7c4152
shape of items	base/16384/16396 4d63ba332d87c394506e5a3aad56b39b
shape of readings	base/16384/16408 902bf30c020360275a73f8aa54bb0b8a
shape of people	base/16384/16411 42bc1704f6c1c2704b2346eae725d362
shape of prices	base/16384/16416 76faae83aca076adb6b38de1c09ffc8b
\.
COPY public.orders (id, total, note) FROM stdin;
1	1	\N
2	2	\N
3	3	\N
4	4	\N
5	50	\N
\.
COPY public.people (id, email) FROM stdin;
1	a
2	b
\.
COPY public.prices (id, cents) FROM stdin;
1	2
2	3
\.
COPY public.readings (level) FROM stdin;
1
1
2
3
\.
COPY recast.claims (relation, kind, id) FROM stdin;
16386	transform	01a2b415-07a8-75a0-9710-dbf8ef1922c2
16408	transform	01a2b415-0a39-74cd-8e0a-999f2eda443a
16411	recipe	01a2b415-0cbf-726c-8d26-900ca9abe5ad
16416	transform	01a2b415-0f2c-757b-b277-59fd14e85805
\.
COPY recast.event_log (id, at, transform_id, table_name, event, detail, waited, held) FROM stdin;
2	2026-12-26 20:40:07.146989+00	01a2b415-07a8-75a0-9710-dbf8ef1922c2	public.orders	pending	\N	\N	\N
3	2026-12-26 20:40:07.276001+00	01a2b415-07a8-75a0-9710-dbf8ef1922c2	public.orders	locked	public.orders to capture writes	00:00:00.000501	00:00:00.001315
4	2026-12-26 20:40:07.279876+00	01a2b415-07a8-75a0-9710-dbf8ef1922c2	public.orders	copying	\N	\N	\N
5	2026-12-26 20:40:07.329133+00	01a2b415-07a8-75a0-9710-dbf8ef1922c2	public.orders	indexing	\N	\N	\N
6	2026-12-26 20:40:07.38345+00	01a2b415-07a8-75a0-9710-dbf8ef1922c2	public.orders	verifying	\N	\N	\N
7	2026-12-26 20:40:07.412883+00	01a2b415-07a8-75a0-9710-dbf8ef1922c2	public.orders	ready	\N	\N	\N
9	2026-12-26 20:40:07.790943+00	01a2b415-0a39-74cd-8e0a-999f2eda443a	public.readings	pending	\N	\N	\N
10	2026-12-26 20:40:07.930712+00	01a2b415-0a39-74cd-8e0a-999f2eda443a	public.readings	locked	public.readings to capture writes	00:00:00.000565	00:00:00.001373
11	2026-12-26 20:40:07.935085+00	01a2b415-0a39-74cd-8e0a-999f2eda443a	public.readings	copying	\N	\N	\N
12	2026-12-26 20:40:07.993628+00	01a2b415-0a39-74cd-8e0a-999f2eda443a	public.readings	indexing	\N	\N	\N
13	2026-12-26 20:40:08.022203+00	01a2b415-0a39-74cd-8e0a-999f2eda443a	public.readings	verifying	\N	\N	\N
14	2026-12-26 20:40:08.045361+00	01a2b415-0a39-74cd-8e0a-999f2eda443a	public.readings	ready	\N	\N	\N
15	2026-12-26 20:40:08.319332+00	01a2b415-0cbf-726c-8d26-900ca9abe5ad	public.people	pending	\N	\N	\N
16	2026-12-26 20:40:08.384321+00	01a2b415-0cbf-726c-8d26-900ca9abe5ad	public.people	indexing	\N	\N	\N
17	2026-12-26 20:40:08.412261+00	01a2b415-0cbf-726c-8d26-900ca9abe5ad	public.people	verifying	\N	\N	\N
18	2026-12-26 20:40:08.412554+00	01a2b415-0cbf-726c-8d26-900ca9abe5ad	public.people	locked	public.people to change the catalog	00:00:00.00086	00:00:00.001915
20	2026-12-26 20:40:08.98485+00	01a2b415-0f2c-757b-b277-59fd14e85805	public.prices	pending	\N	\N	\N
21	2026-12-26 20:40:09.131629+00	01a2b415-0f2c-757b-b277-59fd14e85805	public.prices	locked	public.prices to capture writes	00:00:00.000715	00:00:00.001477
22	2026-12-26 20:40:09.135585+00	01a2b415-0f2c-757b-b277-59fd14e85805	public.prices	copying	\N	\N	\N
23	2026-12-26 20:40:09.209006+00	01a2b415-0f2c-757b-b277-59fd14e85805	public.prices	indexing	\N	\N	\N
1	2026-12-26 20:40:07.031351+00	\N	public.orders	lock granted	\N	\N	\N
8	2026-12-26 20:40:07.681681+00	\N	public.readings	lock granted	\N	\N	\N
19	2026-12-26 20:40:08.840467+00	\N	public.prices	lock granted	\N	\N	\N
\.
COPY recast.files (history, version, done, change_id) FROM stdin;
"public"."refinery_schema_history"	1	{6c7faefae71b175df04bc1c4d530008772a24537a930085ecef702c0fe3c6bcb}	01a2b415-0f2c-757b-b277-59fd14e85805
\.
COPY recast.mutex (kind, key, holder, token, owner, acquired_at, renewed_at, expires_at, awaited) FROM stdin;
transform	public.orders	c337b103-971b-400a-9a6e-40d9fa538b42	1	worker	2026-12-26 20:40:07.029548+00	2026-12-26 20:40:07.029548+00	-infinity	f
view	public.orders	ccdd8818-ffdb-47f2-b736-6ee0ca4fb985	2	worker	2026-12-26 20:40:07.041636+00	2026-12-26 20:40:07.041636+00	-infinity	f
work	01a2b415-07a8-75a0-9710-dbf8ef1922c2	a046cf2b-8871-45de-8103-7fffaa591a2e	3	worker	2026-12-26 20:40:07.178617+00	2026-12-26 20:40:07.178617+00	-infinity	f
transform	public.readings	b416d308-bde5-4b7c-a5b3-f9b7b440de49	4	worker	2026-12-26 20:40:07.680354+00	2026-12-26 20:40:07.680354+00	-infinity	f
view	public.readings	097cb529-a3f3-4349-bfd7-1f9b7c9df762	5	worker	2026-12-26 20:40:07.690082+00	2026-12-26 20:40:07.690082+00	-infinity	f
work	01a2b415-0a39-74cd-8e0a-999f2eda443a	0518c551-0a69-48a3-a2bd-d8fe8fed5f25	6	worker	2026-12-26 20:40:07.815859+00	2026-12-26 20:40:07.815859+00	-infinity	f
work	01a2b415-0cbf-726c-8d26-900ca9abe5ad	707d9321-74c4-4c74-b54b-b3b70f5b9e3a	7	worker	2026-12-26 20:40:08.34614+00	2026-12-26 20:40:08.34614+00	2026-12-26 20:40:09.34614+00	f
view	public.prices	ceacb7fb-0273-4c77-8a60-b5b0d3269e91	9	worker	2026-12-26 20:40:08.847373+00	2026-12-26 20:40:08.847373+00	-infinity	f
transform	public.prices	73a66494-622d-4850-b3c8-87b3ed92a2b2	8	worker	2026-12-26 20:40:08.839337+00	2026-12-26 20:40:08.839337+00	-infinity	f
work	01a2b415-0f2c-757b-b277-59fd14e85805	fb6136a2-cdaa-42f2-bf97-54eda5081982	10	worker	2026-12-26 20:40:09.013197+00	2026-12-26 20:40:09.013197+00	2026-12-26 20:40:10.013197+00	f
application	report	0b9d6e52-5c1f-4f0e-9f5a-3f1c2d7e8a41	11	worker	2026-12-26 20:40:09.35074+00	2026-12-26 20:40:09.35074+00	3026-12-26 20:40:09.35074+00	f
\.
COPY recast.registry (id, kind, state, table_name, statement, script, "position", login, settings, tuning, spec, format, step, horizon, hold, window_opens, window_closes, window_zone, max_rate, max_lag, max_active, max_backlog, paused_in, ending, failures, error, progress, rows_copied, rows_per_second, time_left, waiting_for, created_at, finished_at) FROM stdin;
01a2b415-07a8-75a0-9710-dbf8ef1922c2	transform	ready	public.orders	ALTER TABLE orders ALTER total TYPE bigint USING total * 100	\N	\N	postgres	{"values": {"timezone": "Etc/UTC", "datestyle": "ISO, MDY", "search_path": "\\"$user\\", public", "intervalstyle": "postgres", "extra_float_digits": "2"}, "unknown": []}	{"jobs": 2, "verify": true, "lease_ttl": {"secs": 30, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"finale": [], "source": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16386, "name": {"name": "orders", "schema": "public"}, "bound": null, "shape": "base/16384/16386 c97c427535a5bad43ad563cd8f7c4152", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "total", "type": "integer", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "note", "type": "text", "local": true, "number": 3, "missing": null, "collation": "\\"default\\"", "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16396, "drop": null, "host": {"name": "items", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "items", "schema": "public"}], "rank": 0, "label": "table public.items", "stage": "table", "create": null, "detail": null, "in_place": true}, {"oid": 16386, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16398, "drop": null, "host": {"name": "items", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.items", "stage": "table", "create": null, "detail": null, "in_place": true}, {"oid": 16388, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16385, "drop": null, "host": {"name": "orders_id_seq", "schema": "public"}, "kind": 3, "name": ["relation", {"name": "orders_id_seq", "schema": "public"}], "rank": 0, "label": "sequence public.orders_id_seq", "stage": "table", "create": "CREATE SEQUENCE public.orders_id_seq AS integer INCREMENT 1 MINVALUE 1 MAXVALUE 2147483647 START 1 CACHE 1 NO CYCLE; ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id; ALTER SEQUENCE public.orders_id_seq SET LOGGED", "detail": {"sequence": {"type": "integer", "owner": "postgres", "table": {"name": "orders", "schema": "public"}, "column": "id", "identity": false, "unlogged": false}}, "in_place": false}, {"oid": 16386, "drop": "ALTER TABLE public.orders ALTER id DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16386, "drop": "ALTER TABLE public.orders ALTER total DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER total SET NOT NULL", "detail": {"not_null": {"column": "total", "constraint": null}}, "in_place": false}, {"oid": 16386, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16390, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_total_check", "host": {"name": "orders", "schema": "public"}, "kind": 5, "name": null, "rank": 0, "label": "table constraint orders_total_check on public.orders", "stage": "early", "create": "ALTER TABLE public.orders ADD CONSTRAINT orders_total_check CHECK ((total > 0))", "detail": {"check": {"name": "orders_total_check", "definition": "CHECK ((total > 0))"}}, "in_place": false}, {"oid": 16393, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_pkey", "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "orders_pkey", "schema": "public"}], "rank": 0, "label": "index public.orders_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id); ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "detail": {"index": {"body": "ON public.orders USING btree (id)", "build": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id)", "finish": "ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16395, "drop": "DROP INDEX public.orders_total_idx", "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "orders_total_idx", "schema": "public"}], "rank": 0, "label": "index public.orders_total_idx", "stage": "index", "create": "CREATE INDEX orders_total_idx ON public.orders USING btree (total)", "detail": {"index": {"body": "ON public.orders USING btree (total)", "build": "CREATE INDEX orders_total_idx ON public.orders USING btree (total)", "finish": "", "unique": false, "primary": false, "deferral": "", "constraint": null, "partitioned": false}}, "in_place": false}, {"oid": 16394, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint orders_pkey on public.orders", "stage": "index", "create": null, "detail": null, "in_place": false}, {"oid": 16389, "drop": "ALTER TABLE ONLY public.orders ALTER id DROP DEFAULT", "host": {"name": "orders", "schema": "public"}, "kind": 12, "name": null, "rank": 1, "label": "default value for public.orders.id", "stage": "dress", "create": "ALTER TABLE ONLY public.orders ALTER id SET DEFAULT nextval('public.orders_id_seq'::regclass)", "detail": null, "in_place": false}, {"oid": 16407, "drop": null, "host": {"name": "notes", "schema": "public"}, "kind": 9, "name": null, "rank": 0, "label": "rule \\"_RETURN\\" on public.notes", "stage": "swap", "create": null, "detail": null, "in_place": true}, {"oid": 16404, "drop": "DROP VIEW IF EXISTS public.notes", "host": {"name": "notes", "schema": "public"}, "kind": 9, "name": ["relation", {"name": "notes", "schema": "public"}], "rank": 0, "label": "view public.notes", "stage": "swap", "create": "CREATE OR REPLACE VIEW public.notes AS SELECT orders.id,\\n    orders.note\\n   FROM public.orders", "detail": {"view": {"owner": "postgres", "populated": true, "materialized": false}}, "in_place": true}, {"oid": 16399, "drop": "ALTER TABLE public.items DROP CONSTRAINT items_order_id_fkey", "host": {"name": "items", "schema": "public"}, "kind": 13, "name": null, "rank": 0, "label": "table constraint items_order_id_fkey on public.items", "stage": "swap", "create": "ALTER TABLE public.items ADD CONSTRAINT items_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.orders(id) NOT VALID", "detail": {"foreign_key": {"full": false, "name": "items_order_id_fkey", "pairs": [{"child": "order_id", "equals": "OPERATOR(pg_catalog.=)", "parent": "id"}], "valid": true, "parent": {"name": "orders", "schema": "public"}, "temporal": false}}, "in_place": false}, {"oid": 16399, "drop": null, "host": {"name": "items", "schema": "public"}, "kind": 13, "name": null, "rank": 0, "label": "table constraint items_order_id_fkey on public.items", "stage": "validate", "create": "ALTER TABLE public.items VALIDATE CONSTRAINT items_order_id_fkey", "detail": null, "in_place": false}], "neighbours": [{"key": [], "oid": 16396, "name": {"name": "items", "schema": "public"}, "bound": null, "shape": "base/16384/16396 4d63ba332d87c394506e5a3aad56b39b", "columns": [{"name": "order_id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}]}, "target": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16565, "name": {"name": "orders", "schema": "public"}, "bound": null, "shape": "base/16384/16590 c954afcb4b5b2267cd55be6c02b3c765", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "total", "type": "bigint", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "note", "type": "text", "local": true, "number": 3, "missing": null, "collation": "\\"default\\"", "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16570, "drop": null, "host": {"name": "items", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "items", "schema": "public"}], "rank": 0, "label": "table public.items", "stage": "table", "create": null, "detail": null, "in_place": true}, {"oid": 16565, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16572, "drop": null, "host": {"name": "items", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.items", "stage": "table", "create": null, "detail": null, "in_place": true}, {"oid": 16567, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.orders", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16573, "drop": null, "host": {"name": "orders_id_seq", "schema": "public"}, "kind": 3, "name": ["relation", {"name": "orders_id_seq", "schema": "public"}], "rank": 0, "label": "sequence public.orders_id_seq", "stage": "table", "create": "CREATE SEQUENCE public.orders_id_seq AS integer INCREMENT 1 MINVALUE 1 MAXVALUE 2147483647 START 1 CACHE 1 NO CYCLE; ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id; ALTER SEQUENCE public.orders_id_seq SET LOGGED", "detail": {"sequence": {"type": "integer", "owner": "postgres", "table": {"name": "orders", "schema": "public"}, "column": "id", "identity": false, "unlogged": false}}, "in_place": false}, {"oid": 16565, "drop": "ALTER TABLE public.orders ALTER id DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16565, "drop": "ALTER TABLE public.orders ALTER total DROP NOT NULL", "host": {"name": "orders", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders ALTER total SET NOT NULL", "detail": {"not_null": {"column": "total", "constraint": null}}, "in_place": false}, {"oid": 16565, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "orders", "schema": "public"}], "rank": 0, "label": "table public.orders", "stage": "early", "create": "ALTER TABLE public.orders OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16589, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_total_check", "host": {"name": "orders", "schema": "public"}, "kind": 5, "name": null, "rank": 0, "label": "table constraint orders_total_check on public.orders", "stage": "early", "create": "ALTER TABLE public.orders ADD CONSTRAINT orders_total_check CHECK ((total > 0))", "detail": {"check": {"name": "orders_total_check", "definition": "CHECK ((total > 0))"}}, "in_place": false}, {"oid": 16575, "drop": "ALTER TABLE public.orders DROP CONSTRAINT orders_pkey", "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "orders_pkey", "schema": "public"}], "rank": 0, "label": "index public.orders_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id); ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "detail": {"index": {"body": "ON public.orders USING btree (id)", "build": "CREATE UNIQUE INDEX orders_pkey ON public.orders USING btree (id)", "finish": "ALTER TABLE public.orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16588, "drop": "DROP INDEX public.orders_total_idx", "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "orders_total_idx", "schema": "public"}], "rank": 0, "label": "index public.orders_total_idx", "stage": "index", "create": "CREATE INDEX orders_total_idx ON public.orders USING btree (total)", "detail": {"index": {"body": "ON public.orders USING btree (total)", "build": "CREATE INDEX orders_total_idx ON public.orders USING btree (total)", "finish": "", "unique": false, "primary": false, "deferral": "", "constraint": null, "partitioned": false}}, "in_place": false}, {"oid": 16576, "drop": null, "host": {"name": "orders", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint orders_pkey on public.orders", "stage": "index", "create": null, "detail": null, "in_place": false}, {"oid": 16578, "drop": "ALTER TABLE ONLY public.orders ALTER id DROP DEFAULT", "host": {"name": "orders", "schema": "public"}, "kind": 12, "name": null, "rank": 1, "label": "default value for public.orders.id", "stage": "dress", "create": "ALTER TABLE ONLY public.orders ALTER id SET DEFAULT nextval('public.orders_id_seq'::regclass)", "detail": null, "in_place": false}, {"oid": 16582, "drop": null, "host": {"name": "notes", "schema": "public"}, "kind": 9, "name": null, "rank": 0, "label": "rule \\"_RETURN\\" on public.notes", "stage": "swap", "create": null, "detail": null, "in_place": true}, {"oid": 16579, "drop": "DROP VIEW IF EXISTS public.notes", "host": {"name": "notes", "schema": "public"}, "kind": 9, "name": ["relation", {"name": "notes", "schema": "public"}], "rank": 0, "label": "view public.notes", "stage": "swap", "create": "CREATE OR REPLACE VIEW public.notes AS SELECT orders.id,\\n    orders.note\\n   FROM public.orders", "detail": {"view": {"owner": "postgres", "populated": true, "materialized": false}}, "in_place": true}, {"oid": 16583, "drop": "ALTER TABLE public.items DROP CONSTRAINT items_order_id_fkey", "host": {"name": "items", "schema": "public"}, "kind": 13, "name": null, "rank": 0, "label": "table constraint items_order_id_fkey on public.items", "stage": "swap", "create": "ALTER TABLE public.items ADD CONSTRAINT items_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.orders(id) NOT VALID", "detail": {"foreign_key": {"full": false, "name": "items_order_id_fkey", "pairs": [{"child": "order_id", "equals": "OPERATOR(pg_catalog.=)", "parent": "id"}], "valid": true, "parent": {"name": "orders", "schema": "public"}, "temporal": false}}, "in_place": false}, {"oid": 16583, "drop": null, "host": {"name": "items", "schema": "public"}, "kind": 13, "name": null, "rank": 0, "label": "table constraint items_order_id_fkey on public.items", "stage": "validate", "create": "ALTER TABLE public.items VALIDATE CONSTRAINT items_order_id_fkey", "detail": null, "in_place": false}], "neighbours": [{"key": [], "oid": 16570, "name": {"name": "items", "schema": "public"}, "bound": null, "shape": "base/16384/16570 4d63ba332d87c394506e5a3aad56b39b", "columns": [{"name": "order_id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}]}, "request": {"views": [], "tables": [16386], "retyped": ["total"], "neighbours": [], "rebuild_views": false}, "constants": {}, "transfers": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)", "declared_type": "integer"}], "alias": "orders", "table": {"name": "orders", "schema": "public"}, "columns": [{"value": {"repeatable": "\\"orders\\".\\"id\\""}, "column": "id", "type_name": "integer"}, {"value": {"repeatable": "(total * 100\\n)"}, "column": "total", "type_name": "bigint"}, {"value": {"repeatable": "\\"orders\\".\\"note\\""}, "column": "note", "type_name": "text"}], "recomputed": []}], "risky_keys": [], "surviving_sequences": [{"name": "orders_id_seq", "schema": "public"}]}	1	0	\N	t	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	99	5	\N	\N	\N	2026-12-26 20:40:07.146154+00	\N
01a2b415-0cbf-726c-8d26-900ca9abe5ad	recipe	verifying	public.people	ALTER TABLE people ADD UNIQUE (email), ALTER id SET NOT NULL	\N	\N	postgres	{"values": {"timezone": "Etc/UTC", "datestyle": "ISO, MDY", "search_path": "\\"$user\\", public", "intervalstyle": "postgres", "extra_float_digits": "2"}, "unknown": []}	{"jobs": 2, "verify": true, "lease_ttl": {"secs": 1, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"steps": [{"build_index": {"body": "ON public.people USING btree (email)", "index": {"name": "recast_9556b835_2", "schema": "public"}, "unique": true, "final_name": "people_email_key"}}, {"brief": {"undo": ["ALTER TABLE IF EXISTS \\"public\\".\\"people\\" DROP CONSTRAINT IF EXISTS \\"recast_9556b835_1\\""], "locks": [{"mode": "access_exclusive", "means": "tree", "relation": {"name": "people", "schema": "public"}}], "statements": ["ALTER TABLE \\"public\\".\\"people\\" ADD CONSTRAINT \\"recast_9556b835_1\\" CHECK (\\"id\\" IS NOT NULL) NOT VALID"]}}, {"scan": {"sql": "ALTER TABLE \\"public\\".\\"people\\" VALIDATE CONSTRAINT \\"recast_9556b835_1\\"", "rejection": {"hint": null, "kind": "failed", "detail": null, "message": "column \\"id\\" of relation \\"people\\" contains null values", "location": null, "sqlstate": "23502"}}}, {"brief": {"undo": [], "locks": [{"mode": "access_exclusive", "means": "tree", "relation": {"name": "people", "schema": "public"}}], "statements": ["ALTER TABLE public.people ALTER id SET NOT NULL", "ALTER TABLE \\"public\\".\\"people\\" DROP CONSTRAINT \\"recast_9556b835_1\\"", "ALTER INDEX \\"public\\".\\"recast_9556b835_2\\" RENAME TO \\"people_email_key\\"", "ALTER TABLE public.people ADD CONSTRAINT people_email_key UNIQUE USING INDEX people_email_key"]}}], "decisive": 3}	1	2	\N	f	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	0	0	\N	\N	\N	2026-12-26 20:40:08.316473+00	\N
01a2b415-0a39-74cd-8e0a-999f2eda443a	transform	ready	public.readings	ALTER TABLE readings ALTER level TYPE numeric USING level / 2.0	\N	\N	postgres	{"values": {"timezone": "Etc/UTC", "datestyle": "ISO, MDY", "search_path": "\\"$user\\", public", "intervalstyle": "postgres", "extra_float_digits": "2"}, "unknown": []}	{"jobs": 2, "verify": true, "lease_ttl": {"secs": 30, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"finale": [], "source": {"tables": [{"key": [], "oid": 16408, "name": {"name": "readings", "schema": "public"}, "bound": null, "shape": "base/16384/16408 902bf30c020360275a73f8aa54bb0b8a", "columns": [{"name": "level", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16408, "drop": null, "host": {"name": "readings", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "readings", "schema": "public"}], "rank": 0, "label": "table public.readings", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16410, "drop": null, "host": {"name": "readings", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.readings", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16408, "drop": null, "host": {"name": "readings", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "readings", "schema": "public"}], "rank": 0, "label": "table public.readings", "stage": "early", "create": "ALTER TABLE public.readings OWNER TO postgres", "detail": null, "in_place": false}], "neighbours": []}, "target": {"tables": [{"key": [], "oid": 16655, "name": {"name": "readings", "schema": "public"}, "bound": null, "shape": "base/16384/16660 20c5c0ab766fb583fb319c467bace0ce", "columns": [{"name": "level", "type": "numeric", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16655, "drop": null, "host": {"name": "readings", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "readings", "schema": "public"}], "rank": 0, "label": "table public.readings", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16657, "drop": null, "host": {"name": "readings", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.readings", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16655, "drop": null, "host": {"name": "readings", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "readings", "schema": "public"}], "rank": 0, "label": "table public.readings", "stage": "early", "create": "ALTER TABLE public.readings OWNER TO postgres", "detail": null, "in_place": false}], "neighbours": []}, "request": {"views": [], "tables": [16408], "retyped": ["level"], "neighbours": [], "rebuild_views": false}, "constants": {}, "transfers": [{"key": [], "alias": "readings", "table": {"name": "readings", "schema": "public"}, "columns": [{"value": {"repeatable": "(level / 2.0\\n)"}, "column": "level", "type_name": "numeric"}], "recomputed": []}], "risky_keys": [], "surviving_sequences": []}	1	0	\N	t	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	99	3	\N	\N	\N	2026-12-26 20:40:07.790074+00	\N
01a2b415-0f2c-757b-b277-59fd14e85805	transform	indexing	public.prices	ALTER TABLE prices ALTER cents TYPE bigint USING cents * 10	\N	\N	postgres	{"values": {"timezone": "Etc/UTC", "datestyle": "ISO, MDY", "search_path": "\\"$user\\", public", "intervalstyle": "postgres", "extra_float_digits": "2"}, "unknown": []}	{"jobs": 2, "verify": true, "lease_ttl": {"secs": 1, "nanos": 0}, "retry_for": {"secs": 30, "nanos": 0}, "chunk_time": {"secs": 0, "nanos": 200000000}, "lock_timeout": {"secs": 0, "nanos": 200000000}, "rebuild_views": false, "allow_publish_all": false}	{"finale": [], "source": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16416, "name": {"name": "prices", "schema": "public"}, "bound": null, "shape": "base/16384/16416 76faae83aca076adb6b38de1c09ffc8b", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "cents", "type": "integer", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16416, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "prices", "schema": "public"}], "rank": 0, "label": "table public.prices", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16418, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.prices", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16416, "drop": "ALTER TABLE public.prices ALTER id DROP NOT NULL", "host": {"name": "prices", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "prices", "schema": "public"}], "rank": 0, "label": "table public.prices", "stage": "early", "create": "ALTER TABLE public.prices ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16416, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "prices", "schema": "public"}], "rank": 0, "label": "table public.prices", "stage": "early", "create": "ALTER TABLE public.prices OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16419, "drop": "ALTER TABLE public.prices DROP CONSTRAINT prices_pkey", "host": {"name": "prices", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "prices_pkey", "schema": "public"}], "rank": 0, "label": "index public.prices_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX prices_pkey ON public.prices USING btree (id); ALTER TABLE public.prices ADD CONSTRAINT prices_pkey PRIMARY KEY USING INDEX prices_pkey", "detail": {"index": {"body": "ON public.prices USING btree (id)", "build": "CREATE UNIQUE INDEX prices_pkey ON public.prices USING btree (id)", "finish": "ALTER TABLE public.prices ADD CONSTRAINT prices_pkey PRIMARY KEY USING INDEX prices_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16420, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint prices_pkey on public.prices", "stage": "index", "create": null, "detail": null, "in_place": false}], "neighbours": []}, "target": {"tables": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)"}], "oid": 16739, "name": {"name": "prices", "schema": "public"}, "bound": null, "shape": "base/16384/16744 6fc1bfd3302320a6f0647f65042e77d3", "columns": [{"name": "id", "type": "integer", "local": true, "number": 1, "missing": null, "collation": null, "generated": null, "type_default": null}, {"name": "cents", "type": "bigint", "local": true, "number": 2, "missing": null, "collation": null, "generated": null, "type_default": null}], "options": [], "parents": [], "lockable": true, "unlogged": false, "tablespace": null, "access_method": "heap", "partitioned_by": null}], "objects": [{"oid": 16739, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 0, "name": ["relation", {"name": "prices", "schema": "public"}], "rank": 0, "label": "table public.prices", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16741, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 0, "name": null, "rank": 0, "label": "type public.prices", "stage": "table", "create": null, "detail": null, "in_place": false}, {"oid": 16739, "drop": "ALTER TABLE public.prices ALTER id DROP NOT NULL", "host": {"name": "prices", "schema": "public"}, "kind": 2, "name": ["relation", {"name": "prices", "schema": "public"}], "rank": 0, "label": "table public.prices", "stage": "early", "create": "ALTER TABLE public.prices ALTER id SET NOT NULL", "detail": {"not_null": {"column": "id", "constraint": null}}, "in_place": false}, {"oid": 16739, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 4, "name": ["relation", {"name": "prices", "schema": "public"}], "rank": 0, "label": "table public.prices", "stage": "early", "create": "ALTER TABLE public.prices OWNER TO postgres", "detail": null, "in_place": false}, {"oid": 16742, "drop": "ALTER TABLE public.prices DROP CONSTRAINT prices_pkey", "host": {"name": "prices", "schema": "public"}, "kind": 10, "name": ["relation", {"name": "prices_pkey", "schema": "public"}], "rank": 0, "label": "index public.prices_pkey", "stage": "index", "create": "CREATE UNIQUE INDEX prices_pkey ON public.prices USING btree (id); ALTER TABLE public.prices ADD CONSTRAINT prices_pkey PRIMARY KEY USING INDEX prices_pkey", "detail": {"index": {"body": "ON public.prices USING btree (id)", "build": "CREATE UNIQUE INDEX prices_pkey ON public.prices USING btree (id)", "finish": "ALTER TABLE public.prices ADD CONSTRAINT prices_pkey PRIMARY KEY USING INDEX prices_pkey", "unique": true, "primary": true, "deferral": "", "constraint": "PRIMARY KEY", "partitioned": false}}, "in_place": false}, {"oid": 16743, "drop": null, "host": {"name": "prices", "schema": "public"}, "kind": 10, "name": null, "rank": 0, "label": "table constraint prices_pkey on public.prices", "stage": "index", "create": null, "detail": null, "in_place": false}], "neighbours": []}, "request": {"views": [], "tables": [16416], "retyped": ["cents"], "neighbours": [], "rebuild_views": false}, "constants": {}, "transfers": [{"key": [{"column": "id", "equals": "OPERATOR(pg_catalog.=)", "declared_type": "integer"}], "alias": "prices", "table": {"name": "prices", "schema": "public"}, "columns": [{"value": {"repeatable": "\\"prices\\".\\"id\\""}, "column": "id", "type_name": "integer"}, {"value": {"repeatable": "(cents * 10\\n)"}, "column": "cents", "type_name": "bigint"}], "recomputed": []}], "risky_keys": [], "surviving_sequences": []}	1	0	\N	f	\N	\N	\N	\N	\N	\N	100000000	\N	\N	0	\N	55	2	\N	\N	\N	2026-12-26 20:40:08.98414+00	\N
\.
COPY recast.schema_history (version, name, applied_on, checksum) FROM stdin;
1	leases	2026-12-26T20:40:06.990638459Z	16445071965208000919
2	registry	2026-12-26T20:40:06.999293749Z	2465933814726180017
3	row_locks	2026-12-26T20:40:07.010455328Z	6005193030743777970
4	access	2026-12-26T20:40:07.012424992Z	9712593281730794556
\.
COPY recast_59fd14e85805.chunks (log, first, beyond, rows) FROM stdin;
log_0	0	1	2
\.
COPY recast_59fd14e85805.log_0 (k0) FROM stdin;
\.
COPY recast_59fd14e85805.made ("position", stage, statement, undo) FROM stdin;
1	"early"	ALTER TABLE "recast_59fd14e85805_new_0".prices ALTER id SET NOT NULL	ALTER TABLE "recast_59fd14e85805_new_0".prices ALTER id DROP NOT NULL
2	"early"	ALTER TABLE "recast_59fd14e85805_new_0".prices OWNER TO postgres	
\.
COPY recast_59fd14e85805.sentinel  FROM stdin;
\.
COPY recast_59fd14e85805.swapped  FROM stdin;
\.
COPY recast_59fd14e85805.watched (log, trigger, version, blocks) FROM stdin;
log_0	16787	841	1
\.
COPY recast_59fd14e85805_new_0.prices (id, cents) FROM stdin;
1	20
2	30
\.
COPY recast_999f2eda443a.chunks (log, first, beyond, rows) FROM stdin;
log_0	0	1	3
\.
COPY recast_999f2eda443a.log_0 (k0) FROM stdin;
(0,4)
\.
COPY recast_999f2eda443a.made ("position", stage, statement, undo) FROM stdin;
1	"early"	ALTER TABLE "recast_999f2eda443a_new_0".readings OWNER TO postgres	
2	"index"	CREATE INDEX recast_position_0 ON "recast_999f2eda443a_new_0"."readings" (recast_position)	DROP INDEX "recast_999f2eda443a_new_0".recast_position_0
\.
COPY recast_999f2eda443a.sentinel  FROM stdin;
\.
COPY recast_999f2eda443a.swapped  FROM stdin;
\.
COPY recast_999f2eda443a.watched (log, trigger, version, blocks) FROM stdin;
log_0	16703	785	1
\.
COPY recast_999f2eda443a_new_0.readings (level, recast_position) FROM stdin;
0.50000000000000000000	(0,1)
0.50000000000000000000	(0,2)
1.00000000000000000000	(0,3)
\.
COPY recast_dbf8ef1922c2.chunks (log, first, beyond, rows) FROM stdin;
log_0	0	1	5
\.
COPY recast_dbf8ef1922c2.log_0 (k0) FROM stdin;
5
\.
COPY recast_dbf8ef1922c2.made ("position", stage, statement, undo) FROM stdin;
1	"early"	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders ALTER id SET NOT NULL	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders ALTER id DROP NOT NULL
2	"early"	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders ALTER total SET NOT NULL	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders ALTER total DROP NOT NULL
3	"early"	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders OWNER TO postgres	
4	"early"	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders ADD CONSTRAINT orders_total_check CHECK ((total > 0))	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders DROP CONSTRAINT orders_total_check
5	"index"	CREATE INDEX orders_total_idx ON "recast_dbf8ef1922c2_new_0".orders USING btree (total)	DROP INDEX IF EXISTS "recast_dbf8ef1922c2_new_0"."orders_total_idx"
6	"index"	CREATE UNIQUE INDEX orders_pkey ON "recast_dbf8ef1922c2_new_0".orders USING btree (id)	DROP INDEX IF EXISTS "recast_dbf8ef1922c2_new_0"."orders_pkey"
7	"index"	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders ADD CONSTRAINT orders_pkey PRIMARY KEY USING INDEX orders_pkey	ALTER TABLE "recast_dbf8ef1922c2_new_0".orders DROP CONSTRAINT orders_pkey
\.
COPY recast_dbf8ef1922c2.sentinel  FROM stdin;
\.
COPY recast_dbf8ef1922c2.swapped  FROM stdin;
\.
COPY recast_dbf8ef1922c2.watched (log, trigger, version, blocks) FROM stdin;
log_0	16639	754	1
\.
COPY recast_dbf8ef1922c2_new_0.orders (id, total, note) FROM stdin;
1	100	\N
2	200	\N
3	300	\N
4	400	\N
5	500	\N
\.
SELECT pg_catalog.setval('public.orders_id_seq', 5, true);
SELECT pg_catalog.setval('recast.event_log_id_seq', 23, true);
SELECT pg_catalog.setval('recast.tokens', 11, true);
SELECT pg_catalog.setval('recast_59fd14e85805.made_position_seq', 2, true);
SELECT pg_catalog.setval('recast_999f2eda443a.made_position_seq', 2, true);
SELECT pg_catalog.setval('recast_dbf8ef1922c2.made_position_seq', 7, true);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.prices
    ADD CONSTRAINT prices_pkey PRIMARY KEY (id);
ALTER TABLE public.people
    ADD CONSTRAINT recast_9556b835_1 CHECK ((id IS NOT NULL)) NOT VALID;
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
ALTER TABLE ONLY recast.registry
    ADD CONSTRAINT registry_pkey PRIMARY KEY (id);
ALTER TABLE ONLY recast.schema_history
    ADD CONSTRAINT schema_history_pkey PRIMARY KEY (version);
ALTER TABLE ONLY recast_59fd14e85805.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (log, first);
ALTER TABLE ONLY recast_59fd14e85805.made
    ADD CONSTRAINT made_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY recast_59fd14e85805.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (log);
ALTER TABLE ONLY recast_999f2eda443a.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (log, first);
ALTER TABLE ONLY recast_999f2eda443a.made
    ADD CONSTRAINT made_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY recast_999f2eda443a.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (log);
ALTER TABLE ONLY recast_dbf8ef1922c2.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (log, first);
ALTER TABLE ONLY recast_dbf8ef1922c2.made
    ADD CONSTRAINT made_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY recast_dbf8ef1922c2.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (log);
ALTER TABLE ONLY recast_dbf8ef1922c2_new_0.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
CREATE INDEX orders_total_idx ON public.orders USING btree (total);
CREATE UNIQUE INDEX recast_9556b835_2 ON public.people USING btree (email);
CREATE INDEX event_log_transform_id_idx ON recast.event_log USING btree (transform_id);
CREATE INDEX registry_created_at_idx ON recast.registry USING btree (created_at) WHERE (finished_at IS NULL);
CREATE INDEX recast_position_0 ON recast_999f2eda443a_new_0.readings USING btree (recast_position);
CREATE INDEX orders_total_idx ON recast_dbf8ef1922c2_new_0.orders USING btree (total);
CREATE TRIGGER recast_59fd14e85805_log_0 AFTER INSERT OR DELETE OR UPDATE ON public.prices FOR EACH ROW EXECUTE FUNCTION recast_59fd14e85805.log_0_append();
ALTER TABLE public.prices ENABLE ALWAYS TRIGGER recast_59fd14e85805_log_0;
CREATE TRIGGER recast_999f2eda443a_log_0 AFTER INSERT OR DELETE OR UPDATE ON public.readings FOR EACH ROW EXECUTE FUNCTION recast_999f2eda443a.log_0_append();
ALTER TABLE public.readings ENABLE ALWAYS TRIGGER recast_999f2eda443a_log_0;
CREATE TRIGGER recast_dbf8ef1922c2_log_0 AFTER INSERT OR DELETE OR UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION recast_dbf8ef1922c2.log_0_append();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER recast_dbf8ef1922c2_log_0;
CREATE TRIGGER before_write BEFORE INSERT OR UPDATE ON recast.registry FOR EACH ROW EXECUTE FUNCTION recast.before_registry_write();
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.orders(id);
ALTER TABLE ONLY recast.claims
    ADD CONSTRAINT claims_id_fkey FOREIGN KEY (id) REFERENCES recast.registry(id) ON DELETE CASCADE;
REVOKE ALL ON FUNCTION recast.before_registry_write() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.break_lock(key text, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.cancel(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.cutover(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.expect(condition boolean, code text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.fence(key text, holder uuid, token bigint, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.find(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.find_row(relation regclass, VARIADIC key text[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.grant_access(role name, level text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.guard_rows(relation regclass, guarded boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.lock_row(relation regclass, key text[], ttl interval, holder uuid, owner text, not_after timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.log_lock(kind text, key text, event text, detail text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.pause(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.present(key text, holder uuid, token bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.primary_key(relation regclass) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.raise_tokens(token bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.reap_locks(age interval) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.reject_locked_rows() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.release_lock(key text, holder uuid, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.renew_lock(key text, holder uuid, ttl interval, kind text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.resume(target text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.row_key(relation regclass, stored anyelement) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.set_window(target text, opens time without time zone, closes time without time zone, zone text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.steer(target text, verb text) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.throttle(target text, max_rate bigint, max_lag interval, max_active integer, max_backlog bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast.try_lock(key text, holder uuid, ttl interval, kind text, owner text, not_after timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION recast_59fd14e85805.log_0_append() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast_999f2eda443a.log_0_append() FROM PUBLIC;
REVOKE ALL ON FUNCTION recast_dbf8ef1922c2.log_0_append() FROM PUBLIC;
