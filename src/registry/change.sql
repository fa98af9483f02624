-- Everything but the spec, which can be large and is read only when work starts.
SELECT to_jsonb(change) FROM (
    SELECT id, kind, state, table_name, statement, login, login = session_user AS ours, settings, tuning, format, step,
           horizon::text, hold, ending, failures, error, max_rate, max_active,
           date_part('epoch', max_lag) AS max_lag_seconds,
           date_part('epoch', max_commit_delay) AS max_commit_delay_seconds, max_archive_backlog,
           CASE WHEN max_disk IS NOT NULL THEN
               jsonb_build_object('most', max_disk, 'wal_at_start', wal_at_start - '0/0', 'added', @DISK_ADDED@) END AS disk,
           @IN_WINDOW@ AS in_window, misfits, checkpoint
    FROM recast.registry r
    WHERE id = $1
) change
