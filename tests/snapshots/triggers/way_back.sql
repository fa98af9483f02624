-- capture
CREATE TABLE "recast_000000000000"."log_0" (k0 bigint) WITH (autovacuum_enabled = off, vacuum_truncate = off);
CREATE TABLE IF NOT EXISTS "recast_000000000000"."moves_0" (position pg_catalog.pg_lsn, k0 bigint, to0 bigint, link int) WITH (autovacuum_enabled = off, vacuum_truncate = off);
CREATE TABLE IF NOT EXISTS "recast_000000000000"."departures_0" (position pg_catalog.pg_lsn, k0 bigint, to0 bigint) WITH (autovacuum_enabled = off, vacuum_truncate = off);
CREATE INDEX IF NOT EXISTS "index_of_departures_0" ON "recast_000000000000"."departures_0" (k0);
CREATE FUNCTION "recast_000000000000"."log_0_names"(regclass) RETURNS text[] IMMUTABLE RETURN ARRAY[(pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, $1, 1)).object_names[3]];
CREATE SEQUENCE IF NOT EXISTS "recast_000000000000"."clock";
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_append"() RETURNS trigger LANGUAGE plpgsql VOLATILE SECURITY DEFINER AS $body$
BEGIN
    IF "recast_000000000000"."log_0_names"('16572'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN
        IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id");
            INSERT INTO "recast_000000000000"."moves_0" VALUES ('0/0'::pg_catalog.pg_lsn OPERATOR(pg_catalog.+) pg_catalog.setval('"recast_000000000000"."clock"'::pg_catalog.regclass, greatest( pg_catalog.pg_sequence_last_value('"recast_000000000000"."clock"'::pg_catalog.regclass) OPERATOR(pg_catalog.+) 1, (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1e6)::bigint))::numeric, OLD."id", NEW."id", 0);
        ELSE
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id"), (NEW."id");
            INSERT INTO "recast_000000000000"."moves_0" VALUES ('0/0'::pg_catalog.pg_lsn OPERATOR(pg_catalog.+) pg_catalog.setval('"recast_000000000000"."clock"'::pg_catalog.regclass, greatest( pg_catalog.pg_sequence_last_value('"recast_000000000000"."clock"'::pg_catalog.regclass) OPERATOR(pg_catalog.+) 1, (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1e6)::bigint))::numeric, OLD."id", NEW."id", 0);
        END IF;
    ELSIF TG_RELID OPERATOR(pg_catalog.=) '16572' THEN
        BEGIN
            EXECUTE pg_catalog.format('INSERT INTO "recast_000000000000"."log_0" VALUES (($1).%1$I), (($2).%1$I)', VARIADIC "recast_000000000000"."log_0_names"(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
        EXCEPTION WHEN undefined_column THEN
        END;
    END IF;
    RETURN NULL;
END
$body$;
REVOKE ALL ON FUNCTION "recast_000000000000"."log_0_append"() FROM PUBLIC;
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_depart"() RETURNS trigger LANGUAGE plpgsql VOLATILE SECURITY DEFINER AS $body$
BEGIN
    IF "recast_000000000000"."log_0_names"('16572'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN
        INSERT INTO "recast_000000000000"."departures_0" VALUES ('0/0'::pg_catalog.pg_lsn OPERATOR(pg_catalog.+) pg_catalog.setval('"recast_000000000000"."clock"'::pg_catalog.regclass, greatest( pg_catalog.pg_sequence_last_value('"recast_000000000000"."clock"'::pg_catalog.regclass) OPERATOR(pg_catalog.+) 1, (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1e6)::bigint))::numeric, OLD."id", NEW."id");
    END IF;
    RETURN NEW;
END
$body$;
REVOKE ALL ON FUNCTION "recast_000000000000"."log_0_depart"() FROM PUBLIC;
CREATE OR REPLACE TRIGGER "recast_000000000000_log_0" AFTER INSERT OR UPDATE OR DELETE ON "public"."orders"
                 FOR EACH ROW EXECUTE FUNCTION "recast_000000000000"."log_0_append"();
ALTER TABLE ONLY "public"."orders" ENABLE ALWAYS TRIGGER "recast_000000000000_log_0";
CREATE OR REPLACE TRIGGER "recast_000000000000_log_0_anchor" AFTER UPDATE OF "id" ON "public"."orders" WHEN (false) EXECUTE FUNCTION "recast_000000000000"."log_0_append"();
CREATE OR REPLACE TRIGGER "~recast_000000000000_log_0" BEFORE UPDATE ON "public"."orders"
                     FOR EACH ROW WHEN (NOT (OLD."id" OPERATOR(pg_catalog.=) NEW."id")) EXECUTE FUNCTION "recast_000000000000"."log_0_depart"();
ALTER TABLE ONLY "public"."orders" ENABLE ALWAYS TRIGGER "~recast_000000000000_log_0";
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
    SET enable_tidscan = on SET enable_indexscan = on SET plan_cache_mode = force_generic_plan SET jit = off  SET timezone FROM CURRENT SET datestyle FROM CURRENT SET intervalstyle FROM CURRENT SET extra_float_digits FROM CURRENT SET bytea_output FROM CURRENT SET lc_monetary FROM CURRENT SET lc_numeric FROM CURRENT SET lc_time FROM CURRENT SET default_text_search_config FROM CURRENT SET xmlbinary FROM CURRENT SET xmloption FROM CURRENT SET array_nulls FROM CURRENT SET transform_null_equals FROM CURRENT
                 AS $body$
#variable_conflict use_column
DECLARE recast_place pg_catalog.tid;
recast_kept record;
recast_has_kept boolean := false;
BEGIN
    LOCK ONLY "recast_000000000000_new_0"."orders" IN ROW EXCLUSIVE MODE;
    SET LOCAL lock_timeout = 1;
    LOCK ONLY "recast_000000000000_new_0"."orders" IN ROW EXCLUSIVE MODE;
    IF NOT (recast_old."id" OPERATOR(pg_catalog.=) recast_new."id") AND NOT (pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'read committed') THEN
        RAISE no_data_found;
    END IF;
    IF NOT recast_operation OPERATOR(pg_catalog.=) 'INSERT' THEN
        IF EXISTS (SELECT FROM "recast_000000000000"."moves_0" WHERE k0 OPERATOR(pg_catalog.=) recast_old."id" OR to0 OPERATOR(pg_catalog.=) recast_old."id") OR EXISTS (SELECT FROM "recast_000000000000"."departures_0" WHERE k0 OPERATOR(pg_catalog.=) recast_old."id" OR to0 OPERATOR(pg_catalog.=) recast_old."id") OR EXISTS (SELECT FROM "recast_000000000000"."stash_0" WHERE k0 OPERATOR(pg_catalog.=) recast_old."id") THEN
            RAISE no_data_found;
        END IF;
    END IF;
    IF NOT recast_operation OPERATOR(pg_catalog.=) 'DELETE' AND (recast_old."id" OPERATOR(pg_catalog.=) recast_new."id") IS NOT TRUE THEN
        IF EXISTS (SELECT FROM "recast_000000000000"."moves_0" WHERE k0 OPERATOR(pg_catalog.=) recast_new."id" OR to0 OPERATOR(pg_catalog.=) recast_new."id") OR EXISTS (SELECT FROM "recast_000000000000"."departures_0" WHERE k0 OPERATOR(pg_catalog.=) recast_new."id" OR to0 OPERATOR(pg_catalog.=) recast_new."id") OR EXISTS (SELECT FROM "recast_000000000000"."stash_0" WHERE k0 OPERATOR(pg_catalog.=) recast_new."id") THEN
            RAISE no_data_found;
        END IF;
    END IF;
    IF pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable' AND NOT recast_operation OPERATOR(pg_catalog.=) 'INSERT' THEN
        LOCK ONLY "recast_000000000000_new_0"."orders" IN ROW EXCLUSIVE MODE;
        PERFORM pg_catalog.set_config('recast.claimed', '', true);
        INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "recast_ffffffff0000"."formula_1"("recast_source"."id"), "recast_source"."number", "recast_source"."total" FROM (SELECT recast_old.*) AS "recast_source" WHERE true ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = recast_row."number" WHERE CASE WHEN pg_catalog.age(recast_row.xmin) OPERATOR(pg_catalog.>) 0 THEN pg_catalog.set_config('recast.claimed', recast_row.ctid::pg_catalog.text, true) IS NULL END RETURNING pg_catalog.set_config('recast.claimed', recast_row.ctid::pg_catalog.text, true) INTO recast_place;
        IF pg_catalog.current_setting('recast.claimed') OPERATOR(pg_catalog.<>) '' THEN
            RETURN false;
        END IF;
    END IF;
    IF recast_operation OPERATOR(pg_catalog.=) 'DELETE' OR recast_operation OPERATOR(pg_catalog.=) 'INSERT' OR NOT (false) THEN
        IF NOT recast_operation OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT "recast_ffffffff0000"."formula_1"("recast_source"."id"), "recast_source"."number", "recast_source"."total" FROM (SELECT recast_old.*) AS "recast_source" WHERE true ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = recast_row."number" WHERE pg_catalog.age(recast_row.xmin) OPERATOR(pg_catalog.>) 0 OR (pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable' AND coalesce(pg_catalog.current_setting('recast.has_added', true), '') OPERATOR(pg_catalog.<>) 'on') RETURNING recast_row.ctid INTO recast_place;
            IF FOUND THEN
                DELETE FROM ONLY "recast_000000000000_new_0"."orders" AS recast_row WHERE recast_row.ctid OPERATOR(pg_catalog.=) recast_place RETURNING recast_row.* INTO recast_kept;
                recast_has_kept := FOUND;
            ELSE
                DELETE FROM ONLY "recast_000000000000_new_0"."orders" AS recast_row WHERE recast_row."id" OPERATOR(pg_catalog.=) recast_old."id" RETURNING recast_row.* INTO recast_kept;
                recast_has_kept := FOUND;
                IF NOT FOUND AND NOT (pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'read committed') THEN
                    RAISE no_data_found;
                END IF;
                IF recast_has_kept THEN
                    INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN true AND pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(recast_kept."id") AS bigint)), ROW("recast_source"."id")) THEN recast_kept."id" ELSE CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source"."id" OPERATOR(pg_catalog.=) recast_old."id" FOR KEY SHARE;
                ELSE
                    INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source"."id" OPERATOR(pg_catalog.=) recast_old."id" FOR KEY SHARE;
                END IF;
            END IF;
        END IF;
        IF recast_operation OPERATOR(pg_catalog.=) 'DELETE' THEN
            RETURN true;
        END IF;
        IF pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable' THEN
            PERFORM pg_catalog.set_config('recast.has_added', 'on', true);
        END IF;
    END IF;
    IF recast_operation OPERATOR(pg_catalog.=) 'INSERT' THEN
        IF recast_has_kept THEN
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN true AND pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(recast_kept."id") AS bigint)), ROW("recast_source"."id")) THEN recast_kept."id" ELSE CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source".ctid OPERATOR(pg_catalog.=) recast_new_place ;
        ELSE
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source".ctid OPERATOR(pg_catalog.=) recast_new_place ;
        END IF;
    ELSE
        IF recast_has_kept THEN
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN true AND pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(recast_kept."id") AS bigint)), ROW("recast_source"."id")) THEN recast_kept."id" ELSE CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source".ctid OPERATOR(pg_catalog.=) recast_new_place ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = excluded."number", "total" = excluded."total" WHERE true;
        ELSE
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source".ctid OPERATOR(pg_catalog.=) recast_new_place ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = excluded."number", "total" = excluded."total" WHERE true;
        END IF;
    END IF;
    RETURN true;
END
$body$;
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_replace"(recast_operation text, recast_old anyelement, recast_new anyelement, recast_old_place pg_catalog.tid, recast_new_place pg_catalog.tid) RETURNS boolean LANGUAGE plpgsql 
    SET search_path FROM CURRENT SET lock_timeout FROM CURRENT SET standard_conforming_strings = on
    SET exit_on_error = off SET row_security = off SET client_min_messages = error SET enable_seqscan = off
    SET enable_tidscan = on SET enable_indexscan = on SET plan_cache_mode = force_generic_plan SET jit = off  SET timezone FROM CURRENT SET datestyle FROM CURRENT SET intervalstyle FROM CURRENT SET extra_float_digits FROM CURRENT SET bytea_output FROM CURRENT SET lc_monetary FROM CURRENT SET lc_numeric FROM CURRENT SET lc_time FROM CURRENT SET default_text_search_config FROM CURRENT SET xmlbinary FROM CURRENT SET xmloption FROM CURRENT SET array_nulls FROM CURRENT SET transform_null_equals FROM CURRENT
                 AS $body$
#variable_conflict use_column
DECLARE recast_place pg_catalog.tid;
recast_kept record;
recast_has_kept boolean := false;
recast_patience pg_catalog.text := '1';
BEGIN
    SET LOCAL lock_timeout = 0;
    recast_place := pg_catalog.current_setting('recast.claimed');
    DELETE FROM ONLY "recast_000000000000_new_0"."orders" AS recast_row WHERE recast_row.ctid OPERATOR(pg_catalog.=) recast_place RETURNING recast_row.* INTO recast_kept;
    recast_has_kept := FOUND;
    IF recast_operation OPERATOR(pg_catalog.=) 'DELETE' THEN
        RETURN true;
    END IF;
    PERFORM pg_catalog.set_config('lock_timeout', recast_patience, true);
    BEGIN
        IF NOT (false) THEN
            PERFORM pg_catalog.set_config('recast.has_added', 'on', true);
        END IF;
        IF recast_has_kept THEN
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN true AND pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(recast_kept."id") AS bigint)), ROW("recast_source"."id")) THEN recast_kept."id" ELSE CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source".ctid OPERATOR(pg_catalog.=) recast_new_place ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = excluded."number", "total" = excluded."total" WHERE true;
        ELSE
            INSERT INTO "recast_000000000000_new_0"."orders" AS recast_row ("id", "number", "total") OVERRIDING SYSTEM VALUE SELECT CASE WHEN CASE WHEN CASE WHEN pg_catalog.record_image_eq(ROW(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)), ROW("recast_source"."id")) THEN true ELSE (pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_0"(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) AS bigint)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id") OR pg_catalog.to_jsonb(CAST("recast_000000000000"."formula_1"("recast_source"."id") AS integer)) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb("recast_source"."id")) IS TRUE END THEN true ELSE "recast_000000000000"."reject"('22Z01', 'column id of type integer would round or cut the value') END THEN "recast_ffffffff0000"."formula_1"("recast_source"."id") END, "recast_source"."number", "recast_source"."total" FROM ONLY "public"."orders" AS "recast_source" WHERE "recast_source".ctid OPERATOR(pg_catalog.=) recast_new_place ON CONFLICT ON CONSTRAINT "orders_pkey" DO UPDATE SET "number" = excluded."number", "total" = excluded."total" WHERE true;
        END IF;
        RETURN true;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        RETURN false;
    END;
END
$body$;
CREATE SEQUENCE IF NOT EXISTS "recast_000000000000"."clock";
CREATE OR REPLACE FUNCTION "recast_000000000000"."log_0_append"() RETURNS trigger LANGUAGE plpgsql VOLATILE SECURITY DEFINER AS $body$
BEGIN
    IF coalesce(pg_catalog.current_setting('recast.only_logs', true), '') OPERATOR(pg_catalog.<>) 'on' AND "recast_000000000000"."column_names"('16572'::pg_catalog.regclass, 3) OPERATOR(pg_catalog.=) 'digest' AND pg_catalog.current_setting('timezone_abbreviations') OPERATOR(pg_catalog.=) 'Default' AND NOT pg_catalog.pg_try_advisory_xact_lock_shared(42::bigint) THEN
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
    IF "recast_000000000000"."log_0_names"('16572'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY['id'] THEN
        IF OLD."id" OPERATOR(pg_catalog.=) NEW."id" THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (NEW."id");
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id");
            INSERT INTO "recast_000000000000"."moves_0" VALUES ('0/0'::pg_catalog.pg_lsn OPERATOR(pg_catalog.+) pg_catalog.setval('"recast_000000000000"."clock"'::pg_catalog.regclass, greatest( pg_catalog.pg_sequence_last_value('"recast_000000000000"."clock"'::pg_catalog.regclass) OPERATOR(pg_catalog.+) 1, (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1e6)::bigint))::numeric, OLD."id", NEW."id", 0);
        ELSE
            INSERT INTO "recast_000000000000"."log_0" VALUES (OLD."id"), (NEW."id");
            INSERT INTO "recast_000000000000"."moves_0" VALUES ('0/0'::pg_catalog.pg_lsn OPERATOR(pg_catalog.+) pg_catalog.setval('"recast_000000000000"."clock"'::pg_catalog.regclass, greatest( pg_catalog.pg_sequence_last_value('"recast_000000000000"."clock"'::pg_catalog.regclass) OPERATOR(pg_catalog.+) 1, (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1e6)::bigint))::numeric, OLD."id", NEW."id", 0);
        END IF;
    ELSIF TG_RELID OPERATOR(pg_catalog.=) '16572' THEN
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
    IF ((SELECT ( SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg( concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum)))) FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) FROM (SELECT '"public"."orders"'::pg_catalog.regclass::pg_catalog.oid) c (oid) WHERE c.oid = 16572) = 'base/16384/16601 66ba934b621b89a44bc5213826c54158') IS NOT TRUE THEN
        RAISE 'the table has changed' USING ERRCODE = '42Z28';
    END IF;
    PERFORM WHERE pg_catalog.set_config('search_path', pg_catalog.current_setting('recast.search_path'), true) IS NULL;
END
$body$