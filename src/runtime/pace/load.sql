-- What other sessions are doing. Of another role's session, a role without pg_read_all_stats sees only whether it has a
-- snapshot. A migration runner that waits for our lock is no load, and would never leave.
SELECT jsonb_build_object(
    'active', count(*) FILTER (WHERE coalesce(state = 'active' AND backend_type = 'client backend', backend_xmin IS NOT NULL)),
    'is_any_at_work', count(*) FILTER (WHERE application_name <> 'pgrecast' AND coalesce(backend_type = 'client backend', true)
        AND (backend_xmin IS NOT NULL OR state_change > clock_timestamp() - interval '250 ms')) > 0,
    'transactions', pg_snapshot_xmax(pg_current_snapshot())::text::numeric,
    'has_synchronous_standby', current_setting('synchronous_standby_names') <> '')
FROM pg_stat_activity
WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid() AND application_name <> 'pgrecast worker'
  AND CASE WHEN $1 THEN pid NOT IN (@WAITING_RUNNERS@) ELSE true END
