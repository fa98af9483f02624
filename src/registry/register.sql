WITH registered AS (
    INSERT INTO recast.registry (id, kind, table_name, statement, settings, tuning, spec, format, hold,
                                 window_opens, window_closes, window_zone, max_rate, max_lag, max_active, max_backlog,
                                 max_commit_delay, max_archive_backlog, max_disk, disk_at_start, wal_at_start)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, ($10::text[])[1]::time, ($10::text[])[2]::time, ($10::text[])[3],
            nullif($11, 0), $12 * interval '1 s', nullif($13, 0), nullif($14, 0), $16 * interval '1 s', $17, nullif($18::bigint, 0),
            CASE WHEN $18 > 0 THEN recast.size_of($15::oid[]) END, CASE WHEN $18 > 0 THEN pg_current_wal_lsn() END)
    ON CONFLICT (id) DO NOTHING
    -- Raises for a zone that the server does not know.
    RETURNING id, kind, now() AT TIME ZONE window_zone
), claimed AS (
    INSERT INTO recast.claims SELECT unnest($15::oid[]), kind, id FROM registered
)
TABLE registered
