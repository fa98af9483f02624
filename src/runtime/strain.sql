-- Without pg_read_all_stats a role sees no standby's lag, and of another role's session only
-- whether it has a snapshot. A backup or pg_receivewal replays nothing, so its lag only grows.
SELECT CASE WHEN state IS NULL THEN 'the right to see standby lag: grant pg_read_all_stats, or lift max_lag'
            ELSE format('standby "%s", which lags by %s s', application_name, round(extract(epoch FROM replay_lag), 1)) END
FROM pg_stat_replication
WHERE $1::float8 IS NOT NULL AND (state IS NULL OR (replay_lsn IS NOT NULL AND replay_lag > $1 * interval '1 s'))
UNION ALL
SELECT format('fewer active connections: there are %s', count(*))
FROM pg_stat_activity
WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid() AND application_name <> 'pgrecast worker'
  AND coalesce(state = 'active' AND backend_type = 'client backend', backend_xmin IS NOT NULL)
  -- A migration runner that waits for our lock is no load, and would never leave.
  AND pid NOT IN (@WAITING_RUNNERS@)
HAVING count(*) > $2::bigint
LIMIT 1
