-- about: an event trigger that hands each new table to another role must not get the shadow
-- expect: transform
-- group: borders
-- [setup]
CREATE TABLE t (id serial PRIMARY KEY, n int);
INSERT INTO t (n) VALUES (1), (2);
CREATE FUNCTION hand_over() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table' LOOP
        EXECUTE 'ALTER TABLE ' || name || ' OWNER TO app_owner';
    END LOOP;
END $$;
CREATE EVENT TRIGGER hand_over ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION hand_over();
-- [change]
ALTER TABLE t ALTER n TYPE bigint;
-- [writes]
INSERT INTO t (n) VALUES (3);
