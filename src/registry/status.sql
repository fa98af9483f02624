-- A catalog of an older release lacks the columns about the wait, so they are read by name.
SELECT shown || jsonb_build_object(
    'seconds_left', date_part('epoch', time_left),
    'seconds', date_part('epoch', coalesce(finished_at, clock_timestamp()) - created_at),
    'seconds_waited', date_part('epoch', clock_timestamp() - (shown ->> 'waiting_since')::timestamptz),
    'blocker', (SELECT jsonb_build_object('pid', a.pid, 'state', a.state,
                                          'transaction_seconds', date_part('epoch', clock_timestamp() - a.xact_start))
                FROM pg_stat_get_activity((shown ->> 'blocker_pid')::int) a WHERE shown ->> 'blocker_pid' IS NOT NULL))
FROM recast.transforms t, to_jsonb(t) shown
