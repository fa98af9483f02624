-- Watches one session until it releases its advisory lock, and ends it if one of its transactions
-- blocks a big table for too long. It reads only catalogs, which the session's locks leave open.
DECLARE
    watched constant int := @PID@;
    -- Without a list, any table counts, but only while a writer waits.
    big constant oid[] := @BIG@;
    allowed constant interval := '1 s';
    blocked interval := '0';
    looked_at timestamptz;
    looked_into text;
    was_blocking boolean := false;
    seen record;
BEGIN
    LOOP
        BEGIN
            PERFORM set_config('lock_timeout', '50ms', true);
            PERFORM pg_advisory_xact_lock_shared(@KEY@, watched);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;

        WITH lock AS MATERIALIZED (
            SELECT * FROM pg_locks
        ), on_table AS MATERIALIZED (
            SELECT l.pid, l.mode, l.granted, l.relation, coalesce(i.indrelid, l.relation) AS oid
            FROM lock l LEFT JOIN pg_index i ON i.indexrelid = l.relation
            WHERE l.locktype = 'relation'
              AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
        ), offence AS (
            -- A materialized view has only readers to block.
            SELECT t.oid, upper(regexp_replace(left(t.mode, -4), '(?<=.)([A-Z])', ' \1', 'g')) AS what, strength
            FROM on_table t JOIN pg_class c ON c.oid = t.oid,
                 array_position('{ShareLock,ShareRowExclusiveLock,ExclusiveLock,AccessExclusiveLock}', t.mode) strength
            WHERE t.pid = watched AND t.granted AND strength >= CASE c.relkind WHEN 'm' THEN 4 ELSE 1 END
            UNION ALL
            -- Any other lock counts only while a writer is waiting for it.
            SELECT t.oid, CASE WHEN w.locktype IN ('transactionid', 'tuple') THEN 'row' ELSE w.locktype END, 0
            FROM lock w JOIN on_table t ON t.pid = w.pid AND t.mode IN ('RowExclusiveLock', 'RowShareLock')
            WHERE NOT w.granted AND watched = ANY (pg_blocking_pids(w.pid))
        )
        SELECT (SELECT min(virtualtransaction) FROM lock WHERE pid = watched AND locktype = 'virtualxid') AS transaction,
               worst.oid, worst.what
        INTO seen
        FROM (SELECT) one
        LEFT JOIN (
            SELECT * FROM offence WHERE oid IN (SELECT unnest(big)) OR (big IS NULL AND strength = 0)
            ORDER BY strength DESC, oid LIMIT 1) worst ON true;

        IF seen.transaction IS DISTINCT FROM looked_into THEN
            blocked := '0';
        ELSIF was_blocking AND seen.oid IS NOT NULL THEN
            blocked := blocked + (clock_timestamp() - looked_at);
        END IF;
        looked_at := clock_timestamp();
        looked_into := seen.transaction;
        was_blocking := seen.oid IS NOT NULL;

        IF blocked >= allowed THEN
            -- An exception handler can swallow a cancel, but not this.
            BEGIN
                PERFORM pg_terminate_backend(watched);
            EXCEPTION WHEN insufficient_privilege THEN
                NULL;
            END;
            RAISE SQLSTATE '@TRIPPED@' USING
                MESSAGE = format('cannot block the writers of %s for more than a second', seen.oid::regclass),
                DETAIL = format('The statement blocked them with its %s lock, and was rolled back.', seen.what);
        END IF;
        -- A snapshot that lasted would hold back vacuum, and concurrent index builds.
        COMMIT;
    END LOOP;
END
