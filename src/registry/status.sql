SELECT to_jsonb(t) || jsonb_build_object(
    'seconds_left', date_part('epoch', time_left),
    'seconds', date_part('epoch', coalesce(finished_at, clock_timestamp()) - created_at),
    'seconds_waited', date_part('epoch', clock_timestamp() - waiting_since),
    'blocker', (SELECT jsonb_build_object('pid', a.pid, 'state', a.state,
                                          'transaction_seconds', date_part('epoch', clock_timestamp() - a.xact_start))
                FROM pg_stat_get_activity(blocker_pid) a WHERE blocker_pid IS NOT NULL))
FROM recast.transforms t
