-- Sets a sequence back to its mark, if it stands where this session's draws alone have put it, and stores whether it did.
DO $$
DECLARE
    sequence pg_catalog.regclass := '@SEQUENCE@'::pg_catalog.oid;
    test pg_catalog.text := 'FROM %s WHERE is_called AND last_value = @END@ AND abs(last_value::numeric - currval($1)) < @STRIDE@';
    matches bigint;
    is_returned boolean := false;
BEGIN
    BEGIN
        SET LOCAL search_path = pg_catalog, pg_temp;
        SET LOCAL lock_timeout = @PATIENCE@;
        -- A sequence that is in use is left alone without a lock, for which its users would wait.
        EXECUTE format('SELECT count(*) ' || test, sequence) INTO matches USING sequence;
        IF matches = 1 THEN
            -- This changes nothing, and keeps nextval out between the test and setval. LOCK takes no sequence, and
            -- an option such as START would give it a new file, with which the rollback would drop the new value.
            EXECUTE format('ALTER SEQUENCE %s OWNER TO %s', sequence, (SELECT relowner::regrole FROM pg_class WHERE oid = sequence));
            EXECUTE format('SELECT count(setval($1, @LAST@, @IS_CALLED@)) = 1 ' || test, sequence) INTO is_returned USING sequence;
        END IF;
        RAISE EXCEPTION 'undo';
    EXCEPTION WHEN OTHERS THEN
        -- The lock is released. After any other error the sequence is where it was, and the caller decides.
    END;
    PERFORM pg_catalog.set_config('recast.is_returned', is_returned::pg_catalog.text, false);
END $$
