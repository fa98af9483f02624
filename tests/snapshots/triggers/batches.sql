CREATE OR REPLACE FUNCTION "recast_000000000000"."log_move"() RETURNS trigger LANGUAGE plpgsql VOLATILE SECURITY DEFINER AS $body$
BEGIN
    IF TG_NARGS OPERATOR(pg_catalog.>) 0 THEN
        IF NOT EXISTS (SELECT FROM "recast_000000000000"."marks") AND NOT EXISTS (SELECT FROM "recast_000000000000"."moves") THEN
            RETURN NULL;
        END IF;
    ELSIF (CASE WHEN pg_catalog.current_setting('recast.moving_at', true) OPERATOR(pg_catalog.<>) '' THEN pg_catalog.current_setting('recast.moving_at', true)::pg_catalog.int4 OPERATOR(pg_catalog.>=) pg_catalog.pg_trigger_depth() ELSE TG_WHEN OPERATOR(pg_catalog.=) 'BEFORE' END) THEN
        PERFORM pg_catalog.set_config('recast.moving_at', CASE WHEN TG_WHEN OPERATOR(pg_catalog.=) 'BEFORE' THEN pg_catalog.pg_trigger_depth()::pg_catalog.text ELSE '' END, true);
    END IF;
    IF TG_WHEN OPERATOR(pg_catalog.=) 'BEFORE' THEN
        RETURN NEW;
    END IF;
    BEGIN
        IF TG_OP OPERATOR(pg_catalog.<>) 'INSERT' THEN
            INSERT INTO "recast_000000000000"."moves" VALUES (OLD."id", pg_catalog.pg_current_xact_id(), pg_catalog.pg_trigger_depth(), CASE WHEN TG_NARGS OPERATOR(pg_catalog.=) 0 THEN false END);
        END IF;
        IF TG_OP OPERATOR(pg_catalog.<>) 'DELETE' THEN
            INSERT INTO "recast_000000000000"."moves" VALUES (NEW."id", pg_catalog.pg_current_xact_id(), pg_catalog.pg_trigger_depth(), true);
        END IF;
    EXCEPTION WHEN undefined_column THEN
        INSERT INTO "recast_000000000000"."missed" DEFAULT VALUES;
    END;
    RETURN NULL;
END
$body$;
REVOKE ALL ON FUNCTION "recast_000000000000"."log_move"() FROM PUBLIC;
CREATE TRIGGER "!recast_000000000000_moved" AFTER UPDATE ON "public"."orders" FOR EACH ROW WHEN (pg_catalog.record_image_ne(ROW(OLD."id"), ROW(NEW."id"))) EXECUTE FUNCTION "recast_000000000000"."log_move"();
ALTER TABLE "public"."orders" ENABLE ALWAYS TRIGGER "!recast_000000000000_moved";
CREATE TRIGGER "~recast_000000000000_moving" BEFORE UPDATE ON "public"."orders" FOR EACH ROW WHEN (pg_catalog.record_image_ne(ROW(OLD."id"), ROW(NEW."id"))) EXECUTE FUNCTION "recast_000000000000"."log_move"();
ALTER TABLE "public"."orders" ENABLE ALWAYS TRIGGER "~recast_000000000000_moving";
CREATE TRIGGER "!recast_000000000000_crossed" AFTER DELETE OR INSERT ON "public"."orders" FOR EACH ROW WHEN (coalesce(pg_catalog.current_setting('recast.moving_at', true), '') OPERATOR(pg_catalog.<>) '') EXECUTE FUNCTION "recast_000000000000"."log_move"();
ALTER TABLE "public"."orders" ENABLE ALWAYS TRIGGER "!recast_000000000000_crossed";
CREATE TRIGGER "!recast_000000000000_deleted" AFTER DELETE ON "public"."orders" FOR EACH ROW WHEN ((pg_catalog.pg_trigger_depth() OPERATOR(pg_catalog.>) 0
              OR coalesce(pg_catalog.current_setting('recast.in_a_batch', true), '') OPERATOR(pg_catalog.<>) 'on') AND NOT coalesce(pg_catalog.current_setting('recast.moving_at', true), '') OPERATOR(pg_catalog.<>) '') EXECUTE FUNCTION "recast_000000000000"."log_move"('deleted');
ALTER TABLE "public"."orders" ENABLE ALWAYS TRIGGER "!recast_000000000000_deleted";
