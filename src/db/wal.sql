-- Whoever has yet to read some of the WAL. Positions are in bytes. 
WITH segment (bytes) AS (
    SELECT pg_size_bytes(current_setting('wal_segment_size'))
), reader (kind, name, position, lag_seconds, silent_seconds, is_stuck) AS (
    -- Without pg_read_all_stats a standby shows only in its slot. That may belong to a program which reports whole segments.
    -- A backup or pg_receivewal that is in plain sight replays nothing, and is left out.
    SELECT 'standby', coalesce(nullif(r.application_name, ''), s.slot_name, r.pid::text),
           coalesce(r.replay_lsn - '0/0', s.restart_lsn - '0/0' + bytes),
           date_part('epoch', r.replay_lag), date_part('epoch', clock_timestamp() - r.reply_time), false
    FROM segment, pg_stat_replication r LEFT JOIN pg_replication_slots s ON s.active_pid = r.pid AND s.slot_type = 'physical'
    WHERE r.state IS NULL OR r.replay_lsn IS NOT NULL
    UNION ALL
    SELECT 'slot', slot_name, restart_lsn - '0/0', NULL, NULL, NOT active FROM pg_replication_slots WHERE restart_lsn IS NOT NULL
    UNION ALL
    SELECT 'archive', '',
           ('x' || substr(file, 9, 8))::bit(32)::bigint * (1::bigint << 32)
               + (('x' || substr(file, 17, 8))::bit(32)::bigint + (NOT is_failing)::int) * bytes,
           NULL, NULL, is_failing
    FROM segment, pg_stat_archiver,
         LATERAL (SELECT last_failed_time > coalesce(last_archived_time, '-infinity') IS TRUE) attempt (is_failing),
         substring(CASE WHEN is_failing THEN last_failed_wal ELSE last_archived_wal END FROM '^[0-9A-F]{24}') file
    WHERE current_setting('archive_mode') <> 'off'
)
SELECT to_jsonb(reader) || jsonb_build_object(@END@) FROM reader
