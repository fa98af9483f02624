-- The transactions that a statement waits for, and in which a runner may be trying for one of these keys.
-- Such a runner is in no queue, so its last query shows it. Where this role may not see that query,
-- a transaction that has locked nothing may be a runner's.
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
SELECT jsonb_build_object('pid', runner.pid, 'transaction', runner.virtualxid, 'is_certain', is_certain)
FROM locks build
JOIN locks runner ON runner.virtualxid = build.virtualxid AND runner.virtualtransaction = runner.virtualxid
JOIN pg_stat_activity a ON a.pid = runner.pid,
LATERAL (SELECT EXISTS (
    SELECT FROM jsonb_array_elements_text($1) key WHERE strpos(a.query, 'pg_try_advisory_xact_lock(' || key || ')') > 0
)) query (is_certain)
WHERE NOT build.granted AND a.datname = current_database()
  AND (is_certain OR (coalesce(a.state, 'disabled') = 'disabled'
                      AND NOT EXISTS (SELECT FROM locks WHERE pid = runner.pid AND locktype <> 'virtualxid')))
