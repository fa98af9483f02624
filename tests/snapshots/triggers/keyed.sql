-- capture
CREATE TABLE "recast_000000000000"."log_0" (k0 integer) WITH (autovacuum_enabled = off, vacuum_truncate = off);
CREATE FUNCTION "recast_000000000000"."log_0_anchor"() RETURNS boolean RETURN EXISTS (SELECT "id" FROM ONLY "public"."orders");
CREATE FUNCTION "recast_000000000000"."log_0_names"(regclass) RETURNS text[] IMMUTABLE RETURN ARRAY[(pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, $1, 1)).object_names[3]];
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_append"() RETURNS trigger LANGUAGE plpgsql VOLATILE SECURITY DEFINER AS $body$
BEGIN
    IF "recast_000000000000"."log_0_names"('16387'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN
        IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id");
        ELSE
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id"), (NEW."id");
        END IF;
    ELSIF TG_RELID OPERATOR(pg_catalog.=) '16387' THEN
        BEGIN
            EXECUTE pg_catalog.format('INSERT INTO "recast_000000000000"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_000000000000"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
        EXCEPTION WHEN undefined_column THEN
        END;
    END IF;
    RETURN NULL;
END
$body$;
REVOKE ALL ON FUNCTION "recast_000000000000"."log_0_append"() FROM PUBLIC;
CREATE OR REPLACE TRIGGER "recast_000000000000_log_0" AFTER INSERT OR UPDATE OR DELETE ON "public"."orders"
                 FOR EACH ROW EXECUTE FUNCTION "recast_000000000000"."log_0_append"();
ALTER TABLE ONLY "public"."orders" ENABLE ALWAYS TRIGGER "recast_000000000000_log_0";
-- mirror
INSERT INTO "recast_000000000000"."mirror" VALUES (true);
SELECT WHERE pg_catalog.set_config('recast.search_path', pg_catalog.current_setting('search_path'), true) IS NULL;
SET LOCAL search_path = pg_catalog, pg_temp;
SELECT set_config('lock_timeout', least(200, setting::int / 2 + 1)::text, true)
                 FROM pg_settings WHERE name = 'deadlock_timeout'
;
SELECT WHERE pg_catalog.set_config('search_path', pg_catalog.current_setting('recast.search_path'), true) IS NULL;
SELECT pg_catalog.set_config('search_path',
                 pg_catalog.concat_ws(', ', pg_catalog.current_setting('search_path'), 'pg_temp'), true);
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_mirror"(recast_operation text, recast_old anyelement, recast_new anyelement, recast_old_place pg_catalog.tid, recast_new_place pg_catalog.tid) RETURNS boolean LANGUAGE plpgsql 
    SET search_path FROM CURRENT SET lock_timeout FROM CURRENT SET standard_conforming_strings = on
    SET exit_on_error = off SET row_security = off SET client_min_messages = error SET enable_seqscan = off
    SET enable_tidscan = on SET enable_indexscan = on SET plan_cache_mode = force_generic_plan SET jit = off 
                 AS $body$
#variable_conflict use_column
DECLARE recast_place pg_catalog.tid;
recast_kept record;
recast_has_kept boolean := false;
BEGIN
    IF pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable' AND NOT recast_operation OPERATOR(pg_catalog.=) 'INSERT' THEN
        LOCK ONLY "recast_000000000000_new_0"."orders" IN ROW EXCLUSIVE MODE;
        PERFORM pg_catalog.set_config('recast.claimed', '', true);
        INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "orders"."id", "orders"."number", "orders"."total" FROM (SELECT recast_old.*) AS "orders" WHERE true ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = recast_row."number" WHERE CASE WHEN pg_catalog.age(recast_row.xmin) OPERATOR(pg_catalog.>) 0 THEN pg_catalog.set_config('recast.claimed', recast_row.ctid::pg_catalog.text, true) IS NULL END RETURNING pg_catalog.set_config('recast.claimed', recast_row.ctid::pg_catalog.text, true) INTO recast_place;
        IF pg_catalog.current_setting('recast.claimed') OPERATOR(pg_catalog.<>) '' THEN
            RETURN false;
        END IF;
    END IF;
    IF recast_operation OPERATOR(pg_catalog.=) 'DELETE' OR recast_operation OPERATOR(pg_catalog.=) 'INSERT' OR NOT (recast_old."id" OPERATOR(pg_catalog.=) recast_new."id") THEN
        IF NOT recast_operation OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "orders"."id", "orders"."number", "orders"."total" FROM (SELECT recast_old.*) AS "orders" WHERE true ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = recast_row."number" WHERE pg_catalog.age(recast_row.xmin) OPERATOR(pg_catalog.>) 0 OR (pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable' AND coalesce(pg_catalog.current_setting('recast.has_added', true), '') OPERATOR(pg_catalog.<>) 'on') RETURNING recast_row.ctid INTO recast_place;
            IF FOUND THEN
                DELETE FROM ONLY "recast_000000000000_new_0"."orders" AS recast_row WHERE recast_row.ctid OPERATOR(pg_catalog.=) recast_place ;
            ELSE
                DELETE FROM ONLY "recast_000000000000_new_0"."orders" AS recast_row WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_old."id" ;
                IF NOT FOUND AND NOT (pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'read committed') THEN
                    RAISE no_data_found;
                END IF;
                INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "orders"."id", "orders"."number", "orders"."total" FROM ONLY "public"."orders" AS "orders" WHERE "orders"."id" OPERATOR(pg_catalog.=) recast_old."id" FOR KEY SHARE;
            END IF;
        END IF;
        IF recast_operation OPERATOR(pg_catalog.=) 'DELETE' THEN
            RETURN true;
        END IF;
        IF pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable' THEN
            PERFORM pg_catalog.set_config('recast.has_added', 'on', true);
        END IF;
    END IF;
    INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "orders"."id", "orders"."number", "orders"."total" FROM ONLY "public"."orders" AS "orders" WHERE "orders".ctid OPERATOR(pg_catalog.=) recast_new_place ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = excluded."number", "total" = excluded."total" WHERE true;
    RETURN true;
END
$body$;
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_replace"(recast_operation text, recast_old anyelement, recast_new anyelement, recast_old_place pg_catalog.tid, recast_new_place pg_catalog.tid) RETURNS boolean LANGUAGE plpgsql 
    SET search_path FROM CURRENT SET lock_timeout FROM CURRENT SET standard_conforming_strings = on
    SET exit_on_error = off SET row_security = off SET client_min_messages = error SET enable_seqscan = off
    SET enable_tidscan = on SET enable_indexscan = on SET plan_cache_mode = force_generic_plan SET jit = off 
                 AS $body$
#variable_conflict use_column
DECLARE recast_place pg_catalog.tid;
recast_kept record;
recast_has_kept boolean := false;
recast_patience pg_catalog.text := pg_catalog.current_setting('lock_timeout');
BEGIN
    SET LOCAL lock_timeout = 0;
    recast_place := pg_catalog.current_setting('recast.claimed');
    DELETE FROM ONLY "recast_000000000000_new_0"."orders" AS recast_row WHERE recast_row.ctid OPERATOR(pg_catalog.=) recast_place ;
    IF recast_operation OPERATOR(pg_catalog.=) 'DELETE' THEN
        RETURN true;
    END IF;
    PERFORM pg_catalog.set_config('lock_timeout', recast_patience, true);
    BEGIN
        IF NOT (recast_old."id" OPERATOR(pg_catalog.=) recast_new."id") THEN
            PERFORM pg_catalog.set_config('recast.has_added', 'on', true);
        END IF;
        INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "orders"."id", "orders"."number", "orders"."total" FROM ONLY "public"."orders" AS "orders" WHERE "orders".ctid OPERATOR(pg_catalog.=) recast_new_place ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = excluded."number", "total" = excluded."total" WHERE true;
        RETURN true;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        RETURN false;
    END;
END
$body$;
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_append"() RETURNS trigger LANGUAGE plpgsql VOLATILE SECURITY DEFINER AS $body$
BEGIN
    IF coalesce(pg_catalog.current_setting('recast.only_logs', true), '') OPERATOR(pg_catalog.<>) 'on' AND "recast_000000000000"."column_names"('16387'::pg_catalog.regclass, 3) OPERATOR(pg_catalog.=) 'digest' AND true AND NOT pg_catalog.pg_try_advisory_xact_lock_shared(42::bigint) THEN
        DECLARE recast_has_claimed boolean := false;
        BEGIN
            BEGIN
                IF pg_catalog.age(OLD.xmin) OPERATOR(pg_catalog.<=) 0 THEN
                    IF pg_catalog.length(pg_catalog.set_config('recast.mirrored', pg_catalog.concat(pg_catalog.current_setting('recast.mirrored', true), '.'), true)) OPERATOR(pg_catalog.>) 500 THEN
                        RAISE program_limit_exceeded;
                    END IF;
                END IF;
                IF "recast_000000000000"."log_0_mirror"(TG_OP, OLD, NEW, OLD.ctid, NEW.ctid) THEN
                    RETURN NULL;
                END IF;
                recast_has_claimed := true;
            EXCEPTION WHEN OTHERS OR assert_failure THEN
                NULL;
            END;
            IF recast_has_claimed THEN
                IF "recast_000000000000"."log_0_replace"(TG_OP, OLD, NEW, OLD.ctid, NEW.ctid) THEN
                    RETURN NULL;
                END IF;
            END IF;
            PERFORM pg_catalog.set_config('recast.only_logs', 'on', true);
        END;
    END IF;
    IF "recast_000000000000"."log_0_names"('16387'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN
        IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id");
        ELSE
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id"), (NEW."id");
        END IF;
    ELSIF TG_RELID OPERATOR(pg_catalog.=) '16387' THEN
        BEGIN
            EXECUTE pg_catalog.format('INSERT INTO "recast_000000000000"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_000000000000"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
        EXCEPTION WHEN undefined_column THEN
        END;
    END IF;
    RETURN NULL;
END
$body$;
REVOKE ALL ON FUNCTION "recast_000000000000"."log_0_append"() FROM PUBLIC;
DO $body$
#variable_conflict use_column
DECLARE BEGIN
    PERFORM WHERE pg_catalog.set_config('recast.search_path', pg_catalog.current_setting('search_path'), true) IS NULL;
    SET LOCAL search_path = pg_catalog, pg_temp;
    IF ((SELECT ( SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg( concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum)))) FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."orders"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16387) = 'base/16384/16387 24584dc14a1d4a2bde518478af895075') IS NOT TRUE THEN
        RAISE 'the table has changed' USING ERRCODE = '42Z28';
    END IF;
    PERFORM WHERE pg_catalog.set_config('search_path', pg_catalog.current_setting('recast.search_path'), true) IS NULL;
END
$body$