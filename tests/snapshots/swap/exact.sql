-- make the old tables' schemas
CREATE SCHEMA "recast_000000000000_old_0";
-- let the owners into the shadows' schemas
GRANT USAGE, CREATE ON SCHEMA "recast_000000000000_new_0" TO PUBLIC;
-- take away what others have granted
DO 'DECLARE statements text[]; statement text;
         BEGIN PERFORM WHERE pg_catalog.set_config(''recast.search_path'', pg_catalog.current_setting(''search_path''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; statements := ARRAY(WITH relation AS MATERIALIZED (
                 SELECT c.*, c.oid::regclass AS name
                 FROM pg_namespace n
                 JOIN pg_depend d ON d.refclassid = ''pg_namespace''::regclass AND d.refobjid = n.oid
                 CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = d.objid OFFSET 0) c
                 WHERE n.nspname IN (''recast_000000000000_new_0'') AND d.classid = ''pg_class''::regclass)
             SELECT DISTINCT format(''REVOKE ALL ON %s %s FROM %s CASCADE'', CASE r.relkind WHEN ''S'' THEN ''SEQUENCE'' ELSE ''TABLE'' END,
                       r.name, CASE e.grantee WHEN 0 THEN ''PUBLIC'' ELSE e.grantee::regrole::text END)
FROM relation r, aclexplode(r.relacl) e
WHERE e.grantee <> r.relowner
); PERFORM WHERE pg_catalog.set_config(''search_path'', pg_catalog.current_setting(''recast.search_path''), true) IS NULL; FOREACH statement IN ARRAY statements LOOP EXECUTE statement; END LOOP; END';
-- set the storage parameters
ALTER TABLE ONLY "recast_000000000000_new_0"."orders" RESET (autovacuum_enabled, toast.autovacuum_enabled);
-- grant, comment and mark
REVOKE ALL ON TABLE "recast_000000000000_new_0".orders FROM PUBLIC, postgres; GRANT INSERT, SELECT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER ON TABLE "recast_000000000000_new_0".orders TO postgres; GRANT SELECT ON TABLE "recast_000000000000_new_0".orders TO PUBLIC;
COMMENT ON table "recast_000000000000_new_0".orders IS 'What was ordered';
-- note where the identities stand
SELECT pg_catalog.set_config('recast.drawn_0', last_value::text, true) FROM "public"."orders_id_seq";
-- lock "public"."big_orders", "public"."items", "public"."orders", "public"."orders_id_seq", "public"."orders_number_seq", "recast_000000000000_new_0"."orders"
-- require an empty backlog
SET LOCAL statement_timeout = 200;
SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_hashagg = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off;
DO '#variable_conflict use_column
DECLARE 
BEGIN IF NOT (true AND NOT EXISTS (SELECT FROM "recast_000000000000"."log_0") AND NOT EXISTS (SELECT FROM "recast_000000000000"."log_0_evicted")) THEN RAISE ''a write was not mirrored'' USING ERRCODE = ''42Z29''; END IF; END';
SELECT "recast_000000000000"."check_suspects"(true);
SET LOCAL statement_timeout = 0;
-- forget the replay's plans
CREATE OR REPLACE FUNCTION "recast_000000000000"."replay"(recast_limit bigint, OUT recast_entries bigint, OUT recast_is_last boolean)
             LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS 'BEGIN END'; SELECT recast_entries, recast_is_last FROM "recast_000000000000"."replay"(0);
DISCARD PLANS; SET LOCAL enable_seqscan = on;
-- detach what depends on the old tables
DROP TRIGGER quiet ON public.orders;
ALTER TABLE public.items DROP CONSTRAINT items_order_id_fkey;
-- take our own things off the shadows
DO 'DECLARE statements text[]; statement text;
         BEGIN PERFORM WHERE pg_catalog.set_config(''recast.search_path'', pg_catalog.current_setting(''search_path''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; statements := ARRAY(SELECT format(''ALTER TABLE ONLY %s DISABLE ROW LEVEL SECURITY'', oid::regclass)
         FROM pg_class WHERE oid IN (''"recast_000000000000_new_0"."orders"''::pg_catalog.regclass) AND relrowsecurity); PERFORM WHERE pg_catalog.set_config(''search_path'', pg_catalog.current_setting(''recast.search_path''), true) IS NULL; FOREACH statement IN ARRAY statements LOOP EXECUTE statement; END LOOP; END';
-- take the sequences
ALTER SEQUENCE "public"."orders_number_seq" OWNED BY NONE;
SELECT pg_catalog.setval('"recast_000000000000_new_0"."orders_id_seq"'::pg_catalog.regclass, last_value, is_called) FROM "public"."orders_id_seq";
-- move the old tables out
ALTER TABLE "public"."orders" SET SCHEMA "recast_000000000000_old_0";
-- move the shadows in
ALTER TABLE "recast_000000000000_new_0"."orders" SET SCHEMA "public";
-- give the sequences to the new tables
ALTER SEQUENCE "public"."orders_number_seq" OWNED BY "public"."orders"."number";
-- attach what depends on the new tables
CREATE OR REPLACE VIEW public.big_orders AS SELECT orders.number
   FROM public.orders
  WHERE (orders.total > 100);
ALTER TABLE public.items ADD CONSTRAINT items_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.orders(id) NOT VALID;
CREATE TRIGGER quiet BEFORE UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
-- close the shadows' schemas
REVOKE ALL ON SCHEMA "recast_000000000000_new_0" FROM PUBLIC;
-- retire the old identities
DO '#variable_conflict use_column
DECLARE old record; is_in_use boolean; limits text;
BEGIN PERFORM WHERE pg_catalog.set_config(''recast.search_path'', pg_catalog.current_setting(''search_path''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; SELECT last_value, seqincrement > 0 AS rises, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS last,
                greatest(seqmin, least(seqmax, last_value
                    + seqincrement::numeric * seqcache * current_setting(''max_connections'')::int))::bigint AS spared
         INTO old FROM "recast_000000000000_old_0"."orders_id_seq", pg_sequence WHERE seqrelid = ''"recast_000000000000_old_0"."orders_id_seq"''::pg_catalog.regclass;
         is_in_use := old.last_value <> current_setting(''recast.drawn_0'')::bigint
             OR EXISTS (SELECT FROM pg_locks WHERE relation = ''"recast_000000000000_old_0"."orders_id_seq"''::pg_catalog.regclass AND NOT granted);
         IF is_in_use THEN
             PERFORM setval(''"public"."orders_id_seq"''::pg_catalog.regclass, greatest(seqmin, least(seqmax, old.spared))) FROM pg_sequence WHERE seqrelid = ''"public"."orders_id_seq"''::pg_catalog.regclass;
             limits := concat(''START '', old.last_value, CASE WHEN old.rises THEN '' MAXVALUE '' ELSE '' MINVALUE '' END, old.spared);
         ELSE
             limits := concat(''RESTART '', old.last);
         END IF; PERFORM WHERE pg_catalog.set_config(''search_path'', pg_catalog.current_setting(''recast.search_path''), true) IS NULL; EXECUTE pg_catalog.concat(''ALTER SEQUENCE "recast_000000000000_old_0"."orders_id_seq" NO CYCLE '', limits);
         IF NOT is_in_use THEN PERFORM pg_catalog.setval(''"recast_000000000000_old_0"."orders_id_seq"''::pg_catalog.regclass, old.last); END IF; END';
