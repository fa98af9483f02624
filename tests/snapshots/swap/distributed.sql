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
SELECT FROM "recast_000000000000"."on_nodes"('{"0":["SELECT pg_catalog.set_config(''recast.drawn_0'', last_value::text, true) FROM \"public\".\"orders_id_seq\";SELECT pg_catalog.set_config(''recast.drawn_1'', last_value::text, true) FROM \"public\".\"orders_number_seq\"",null],"workers":["",null]}');
-- guard the new tables
CREATE OR REPLACE FUNCTION "recast_000000000000"."reject_stale_writer"() RETURNS trigger LANGUAGE plpgsql STABLE SECURITY DEFINER AS 'BEGIN
             IF TG_OP OPERATOR(pg_catalog.=) ''INSERT''
                AND pg_catalog.current_setting(''transaction_isolation'') OPERATOR(pg_catalog.=) ''read committed''
             THEN RETURN NULL; END IF;
             IF NOT EXISTS (SELECT FROM pg_catalog.pg_trigger
                            WHERE tgrelid OPERATOR(pg_catalog.=) TG_RELID AND tgname OPERATOR(pg_catalog.=) TG_NAME)
             THEN RAISE serialization_failure USING MESSAGE = ''could not serialize access due to a concurrent table rewrite'',
    HINT = ''The transaction might succeed if retried.''; END IF;
             RETURN NULL;
         END';
         REVOKE ALL ON FUNCTION "recast_000000000000"."reject_stale_writer"() FROM PUBLIC;
CREATE TRIGGER "recast_000000000000_guard" BEFORE INSERT OR UPDATE OR DELETE ON "recast_000000000000_new_0"."orders" EXECUTE FUNCTION "recast_000000000000"."reject_stale_writer"();
ALTER TABLE ONLY "recast_000000000000_new_0"."orders" ENABLE ALWAYS TRIGGER "recast_000000000000_guard";
-- free the new shards' names
SELECT FROM "recast_000000000000"."on_nodes"('{"workers":["DO ''DECLARE statements text[]; statement text;\n         BEGIN PERFORM WHERE pg_catalog.set_config(''''recast.search_path'''', pg_catalog.current_setting(''''search_path''''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; statements := ARRAY(SELECT format(''''DROP VIEW %s'''', format(''''%I.%I'''', schema, parts[cardinality(parts)]))\n             FROM (VALUES (''''public'''', ''''\"recast_000000000000_new_0\".\"orders\"''''::pg_catalog.regclass)) shadow (schema, logicalrelid)\n             JOIN pg_dist_shard USING (logicalrelid) JOIN pg_dist_placement USING (shardid),\n             parse_ident(shard_name(logicalrelid, shardid)) parts\n             WHERE groupid = (SELECT groupid FROM pg_catalog.pg_dist_local_group)); PERFORM WHERE pg_catalog.set_config(''''search_path'''', pg_catalog.current_setting(''''recast.search_path''''), true) IS NULL; FOREACH statement IN ARRAY statements LOOP EXECUTE statement; END LOOP; END''",null]}');
-- lock "public"."big_orders", "public"."items", "public"."orders", "public"."orders_id_seq", "public"."orders_number_seq", "recast_000000000000_new_0"."orders"
-- replay the backlog
SET LOCAL statement_timeout = 200;
SELECT FROM "recast_000000000000"."on_nodes"('{}');
SET LOCAL statement_timeout = 0;
-- forget the replay's plans
DISCARD PLANS; SET LOCAL enable_seqscan = on;
-- detach what depends on the old tables
DROP TRIGGER quiet ON public.orders;
ALTER TABLE public.items DROP CONSTRAINT items_order_id_fkey;
-- take our own things off the shadows
ALTER TABLE ONLY "recast_000000000000_new_0"."orders" REPLICA IDENTITY DEFAULT;
DO 'DECLARE statements text[]; statement text;
         BEGIN PERFORM WHERE pg_catalog.set_config(''recast.search_path'', pg_catalog.current_setting(''search_path''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; statements := ARRAY(SELECT format(''ALTER TABLE ONLY %s DISABLE ROW LEVEL SECURITY'', oid::regclass)
         FROM pg_class WHERE oid IN (''"recast_000000000000_new_0"."orders"''::pg_catalog.regclass) AND relrowsecurity); PERFORM WHERE pg_catalog.set_config(''search_path'', pg_catalog.current_setting(''recast.search_path''), true) IS NULL; FOREACH statement IN ARRAY statements LOOP EXECUTE statement; END LOOP; END';
-- take the sequences
SELECT FROM "recast_000000000000"."on_nodes"('{"0":["SELECT pg_catalog.setval(''\"recast_000000000000_new_0\".\"orders_id_seq\"''::pg_catalog.regclass, last_value, is_called) FROM \"public\".\"orders_id_seq\";SELECT pg_catalog.setval(''\"recast_000000000000_new_0\".\"orders_number_seq\"''::pg_catalog.regclass, last_value, is_called) FROM \"public\".\"orders_number_seq\"",null],"workers":["",null]}');
-- move the old tables out
ALTER TABLE "public"."orders" SET SCHEMA "recast_000000000000_old_0";
-- move the shadows in
ALTER TABLE "recast_000000000000_new_0"."orders" SET SCHEMA "public";
-- attach what depends on the new tables
CREATE OR REPLACE VIEW public.big_orders AS SELECT orders.number
   FROM public.orders
  WHERE (orders.total > 100);
ALTER TABLE public.items ADD CONSTRAINT items_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.orders(id) NOT VALID;
CREATE TRIGGER quiet BEFORE UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
-- close the shadows' schemas
REVOKE ALL ON SCHEMA "recast_000000000000_new_0" FROM PUBLIC;
-- retire the old identities
SELECT FROM "recast_000000000000"."on_nodes"('{"0":["DO ''#variable_conflict use_column\nDECLARE old record; is_in_use boolean; limits text;\nBEGIN PERFORM WHERE pg_catalog.set_config(''''recast.search_path'''', pg_catalog.current_setting(''''search_path''''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; SELECT last_value, seqincrement > 0 AS rises, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS last,\n                greatest(seqmin, least(seqmax, last_value\n                    + seqincrement::numeric * seqcache * current_setting(''''max_connections'''')::int))::bigint AS spared\n         INTO old FROM \"recast_000000000000_old_0\".\"orders_id_seq\", pg_sequence WHERE seqrelid = ''''\"recast_000000000000_old_0\".\"orders_id_seq\"''''::pg_catalog.regclass;\n         is_in_use := old.last_value <> current_setting(''''recast.drawn_0'''')::bigint\n             OR EXISTS (SELECT FROM pg_locks WHERE relation = ''''\"recast_000000000000_old_0\".\"orders_id_seq\"''''::pg_catalog.regclass AND NOT granted);\n         IF is_in_use THEN\n             PERFORM setval(''''\"public\".\"orders_id_seq\"''''::pg_catalog.regclass, greatest(seqmin, least(seqmax, old.spared))) FROM pg_sequence WHERE seqrelid = ''''\"public\".\"orders_id_seq\"''''::pg_catalog.regclass;\n             limits := concat(''''START '''', old.last_value, CASE WHEN old.rises THEN '''' MAXVALUE '''' ELSE '''' MINVALUE '''' END, old.spared);\n         ELSE\n             limits := concat(''''RESTART '''', old.last);\n         END IF; PERFORM WHERE pg_catalog.set_config(''''search_path'''', pg_catalog.current_setting(''''recast.search_path''''), true) IS NULL; EXECUTE pg_catalog.concat(''''ALTER SEQUENCE \"recast_000000000000_old_0\".\"orders_id_seq\" NO CYCLE '''', limits);\n         IF NOT is_in_use THEN PERFORM pg_catalog.setval(''''\"recast_000000000000_old_0\".\"orders_id_seq\"''''::pg_catalog.regclass, old.last); END IF; END'';DO ''#variable_conflict use_column\nDECLARE old record; is_in_use boolean; limits text;\nBEGIN PERFORM WHERE pg_catalog.set_config(''''recast.search_path'''', pg_catalog.current_setting(''''search_path''''), true) IS NULL; SET LOCAL search_path = pg_catalog, pg_temp; SELECT last_value, seqincrement > 0 AS rises, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS last,\n                greatest(seqmin, least(seqmax, last_value\n                    + seqincrement::numeric * seqcache * current_setting(''''max_connections'''')::int))::bigint AS spared\n         INTO old FROM \"recast_000000000000_old_0\".\"orders_number_seq\", pg_sequence WHERE seqrelid = ''''\"recast_000000000000_old_0\".\"orders_number_seq\"''''::pg_catalog.regclass;\n         is_in_use := old.last_value <> current_setting(''''recast.drawn_1'''')::bigint\n             OR EXISTS (SELECT FROM pg_locks WHERE relation = ''''\"recast_000000000000_old_0\".\"orders_number_seq\"''''::pg_catalog.regclass AND NOT granted);\n         IF is_in_use THEN\n             PERFORM setval(''''\"public\".\"orders_number_seq\"''''::pg_catalog.regclass, greatest(seqmin, least(seqmax, old.spared))) FROM pg_sequence WHERE seqrelid = ''''\"public\".\"orders_number_seq\"''''::pg_catalog.regclass;\n             limits := concat(''''START '''', old.last_value, CASE WHEN old.rises THEN '''' MAXVALUE '''' ELSE '''' MINVALUE '''' END, old.spared);\n         ELSE\n             limits := concat(''''RESTART '''', old.last);\n         END IF; PERFORM WHERE pg_catalog.set_config(''''search_path'''', pg_catalog.current_setting(''''recast.search_path''''), true) IS NULL; EXECUTE pg_catalog.concat(''''ALTER SEQUENCE \"recast_000000000000_old_0\".\"orders_number_seq\" NO CYCLE '''', limits);\n         IF NOT is_in_use THEN PERFORM pg_catalog.setval(''''\"recast_000000000000_old_0\".\"orders_number_seq\"''''::pg_catalog.regclass, old.last); END IF; END''",null],"workers":["",null]}');
