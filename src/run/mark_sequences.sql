-- Stores the statements that would bring each sequence back to where it is now.
DO $$
DECLARE
    sequence regclass;
    statement text;
    statements text := '';
BEGIN
    FOR sequence IN
        SELECT seqrelid FROM pg_catalog.pg_sequence JOIN pg_catalog.pg_class ON oid = seqrelid
        WHERE pg_catalog.current_setting('transaction_read_only') = 'off' AND relpersistence <> 't' AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE')
          AND pg_catalog.has_sequence_privilege(seqrelid, 'SELECT') AND pg_catalog.has_sequence_privilege(seqrelid, 'UPDATE')
    LOOP
        EXECUTE pg_catalog.format('SELECT pg_catalog.format($1, $2, last_value, is_called) FROM %s', sequence) INTO statement
            USING 'SELECT pg_catalog.setval(%L, %s, %L);', sequence::oid;
        statements := statements || statement;
    END LOOP;
    PERFORM pg_catalog.set_config('recast.sequences', statements, true);
END $$
