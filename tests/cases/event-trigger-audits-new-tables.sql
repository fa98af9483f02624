-- about: an event trigger gives each new table a trigger, a grant, a comment and a replica identity; an older table stays without
-- expect: transform
-- group: borders
-- The trigger would audit a migration's history table too.
-- except: file
-- [setup]
CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (1), (2);
CREATE TABLE audit (relation name);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (TG_TABLE_NAME); RETURN NULL; END';
CREATE FUNCTION equip() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE made text;
BEGIN
  FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands() WHERE command_tag = 'CREATE TABLE' LOOP
    EXECUTE format('CREATE TRIGGER audit AFTER INSERT ON %1$s FOR EACH ROW EXECUTE FUNCTION public.audit();
                    GRANT SELECT ON %1$s TO app_reader; COMMENT ON TABLE %1$s IS ''new''; ALTER TABLE %1$s REPLICA IDENTITY FULL', made);
  END LOOP;
END $$;
CREATE EVENT TRIGGER equip ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION equip();
-- [change]
ALTER TABLE t ALTER n TYPE bigint;
-- [writes]
INSERT INTO t (n) VALUES (3);
