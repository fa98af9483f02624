-- Sets a history's sequence back by one, if this session has drawn its last value and no row has that. The table's name is given in hex.
DO $$
DECLARE
    history regclass := pg_catalog.to_regclass(pg_catalog.convert_from('\x@TABLE@', 'UTF8'));
    own record;
BEGIN
    FOR own IN
        SELECT attname, sequence FROM pg_catalog.pg_attribute, pg_catalog.pg_get_serial_sequence(history::text, attname) sequence
        WHERE attrelid = history AND attnum > 0 AND NOT attisdropped AND sequence IS NOT NULL
    LOOP
        EXECUTE pg_catalog.format(
            'SELECT pg_catalog.setval(%L, last_value, false) FROM %1$s
             WHERE last_value = pg_catalog.currval(%1$L) AND NOT EXISTS (SELECT FROM %2$s WHERE %3$I >= last_value)',
            own.sequence, history, own.attname);
    END LOOP;
EXCEPTION WHEN object_not_in_prerequisite_state OR insufficient_privilege THEN
    -- Nothing was drawn, or the gap must stay.
END $$
