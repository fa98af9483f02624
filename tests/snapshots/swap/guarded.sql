-- replay the backlog
SET LOCAL statement_timeout = 200;
SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_hashagg = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off;
SELECT recast_entries, recast_is_last FROM "recast_000000000000"."replay"(2147483647), LATERAL "recast_000000000000"."check_suspects"(recast_is_last);
SET LOCAL statement_timeout = 0;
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
