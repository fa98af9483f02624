-- A row that is inserted into this table runs its work on the node that has its shard. Unlike a
-- function in a query, that counts as a write, and so commits or fails with the whole transaction.
DROP TABLE IF EXISTS @OWN@.dispatch;
CREATE TABLE @OWN@.dispatch (
    key int, id uuid DEFAULT pg_catalog.gen_random_uuid(), node int, statements text, query text, answer jsonb,
    PRIMARY KEY (key, id));

CREATE OR REPLACE FUNCTION @OWN@.run(statements text, query text) RETURNS jsonb LANGUAGE plpgsql
SET search_path FROM CURRENT SET timezone_abbreviations FROM CURRENT @SETTINGS@
SET row_security = off SET check_function_bodies = off SET jit = off SET standard_conforming_strings = on
SET citus.enable_ddl_propagation = off SET citus.override_table_visibility = off
SET citus.enable_manual_changes_to_shards = on
AS $$
DECLARE
    answer jsonb;
BEGIN
    EXECUTE statements;
    IF query IS NOT NULL THEN
        EXECUTE query INTO answer;
    END IF;
    RETURN answer;
END $$;

CREATE OR REPLACE FUNCTION @OWN@.deliver() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_WHEN = 'AFTER' THEN
        EXECUTE format('DELETE FROM %s WHERE key = $1 AND id = $2', TG_RELID::regclass) USING NEW.key, NEW.id;
    ELSIF NEW.node = (SELECT groupid FROM pg_dist_local_group) THEN
        NEW.answer := @OWN@.run(NEW.statements, NEW.query);
        NEW.query := NULL;
        NEW.statements := NULL;
    ELSE
        RAISE 'a shard has moved' USING ERRCODE = '@CHANGED@';
    END IF;
    RETURN NEW;
END $$;

-- Takes the work for each node under its number, and that for any other worker under `workers`.
CREATE OR REPLACE FUNCTION @OWN@.on_nodes(work jsonb) RETURNS SETOF jsonb LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer jsonb := CASE WHEN work ? '0' THEN @OWN@.run(work #>> '{0,0}', work #>> '{0,1}') END;
    keys int[] := ARRAY(SELECT key FROM @OWN@.nodes WHERE work ?| ARRAY[node::text, 'workers']);
BEGIN
    RETURN QUERY SELECT jsonb_array_elements(answer);
    IF EXISTS (SELECT jsonb_object_keys(work - '0' - 'workers') EXCEPT SELECT node::text FROM @OWN@.nodes) THEN
        RAISE 'a node has come' USING ERRCODE = '@CHANGED@';
    END IF;
    FOR answer IN EXECUTE format(
        'INSERT INTO %1$s.dispatch (key, node, statements, query)
         SELECT key, node, own ->> 0, own ->> 1
         FROM (SELECT key, node, coalesce(%2$L::jsonb -> node::text, %3$L::jsonb) AS own FROM %1$s.dispatch
               WHERE key = ANY (%4$L::int[]) AND id = ''00000000-0000-0000-0000-000000000000'') seat
         RETURNING answer', '@OWN@', work - '0' - 'workers', work -> 'workers', keys)
    LOOP
        RETURN QUERY SELECT jsonb_array_elements(answer);
    END LOOP;
END $$;

-- One shard on each node that takes any, and in each of them one row from which to select.
DROP TABLE IF EXISTS @OWN@.nodes;
CREATE TABLE @OWN@.nodes (node int, key int);
@PINNED@;
CREATE TRIGGER deliver BEFORE INSERT ON @OWN@.dispatch FOR EACH ROW EXECUTE FUNCTION @OWN@.deliver();
CREATE TRIGGER forget AFTER INSERT ON @OWN@.dispatch FOR EACH ROW EXECUTE FUNCTION @OWN@.deliver()
