-- How many locks the server's table has room for, and how many relations and other objects
-- the given tables come to.
WITH given (oid) AS (
    SELECT jsonb_array_elements_text($1)::oid
), one AS (
    SELECT c.oid, c.reltoastrelid <> 0 AS has_toast,
           (SELECT count(*) FROM pg_index WHERE indrelid = c.oid) AS indexes,
           (SELECT count(*) FROM pg_constraint WHERE conrelid = c.oid)
               + (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid)
               + (SELECT count(*) FROM pg_attrdef WHERE adrelid = c.oid) AS others
    FROM given g, LATERAL (SELECT oid, reltoastrelid FROM pg_class WHERE oid = g.oid OFFSET 0) c
)
SELECT jsonb_build_object(
    'per_session', current_setting('max_locks_per_transaction')::int,
    'sessions', current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int
        + current_setting('autovacuum_max_workers')::int + current_setting('max_worker_processes')::int
        + current_setting('max_wal_senders')::int,
    'tables', count(*),
    'toasts', count(*) FILTER (WHERE has_toast),
    'indexes', coalesce(sum(indexes), 0),
    'others', coalesce(sum(others), 0))
FROM one
