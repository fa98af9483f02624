-- Who blocks the sessions $1, and a session among those that a user could end.
SELECT string_agg(DISTINCT CASE
           WHEN a.pid IS NULL THEN 'a prepared transaction'
           WHEN a.usesysid IS NOT NULL THEN @SESSION@
           ELSE coalesce((SELECT @VACUUM@ FROM pg_locks awaited JOIN pg_locks l USING (database, relation)
                          WHERE awaited.pid = own AND NOT awaited.granted AND l.pid = a.pid AND @PREVENTS_WRAPAROUND@ LIMIT 1),
                         @SESSION@) END, ', '),
       min(a.pid) FILTER (WHERE a.usesysid IS NOT NULL)
FROM unnest($1::int[]) own, unnest(pg_blocking_pids(own)) blocker LEFT JOIN pg_stat_get_activity(blocker) a ON true
WHERE blocker <> ALL ($1)
