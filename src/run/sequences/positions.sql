-- Stores where some sequences stand, but for those that this role may not read or that are locked.
-- Each is read in a subtransaction that is rolled back, so that no lock stays.
DO $$
DECLARE
    sequence pg_catalog.oid;
    entry pg_catalog.text;
    positions pg_catalog.text[] := '{}';
BEGIN
    FOREACH sequence IN ARRAY '{@SEQUENCES@}'::pg_catalog.oid[] LOOP
        BEGIN
            SET LOCAL search_path = pg_catalog, pg_temp;
            SET LOCAL lock_timeout = 1;
            EXECUTE format(
                'SELECT json_build_array($1::bigint, json_build_object(
                     ''name'', $1::regclass, ''last'', last_value, ''is_called'', is_called,
                     ''increment'', seqincrement, ''cache'', seqcache, ''is_own'', pg_has_role(relowner, ''USAGE'')))
                 FROM %s, pg_sequence, pg_class c WHERE seqrelid = $1 AND c.oid = $1', sequence::regclass) INTO STRICT entry USING sequence;
            positions := array_append(positions, entry);
            RAISE EXCEPTION 'undo';
        EXCEPTION WHEN OTHERS THEN
        END;
    END LOOP;
    PERFORM pg_catalog.set_config('recast.positions', pg_catalog.format('[%s]', pg_catalog.array_to_string(positions, ',')), false);
END $$
