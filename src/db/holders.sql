-- The transactions whose locks conflict with the wanted ones. Their queries are left out, since a query can hold a
-- password. Autovacuum gives way, and so is left out too, unless it is there to prevent wraparound.
WITH RECURSIVE wanted (relation, exclusive, tree) AS (
    SELECT to_regclass(name)::oid, exclusive, tree
    FROM jsonb_to_recordset($1 -> 'wanted') given (name text, exclusive bool, tree bool)
    UNION
    SELECT i.inhrelid, w.exclusive, true FROM wanted w JOIN pg_inherits i ON w.tree AND i.inhparent = w.relation
)
SELECT jsonb_build_object('transaction', l.virtualtransaction,
    'subject', CASE
        WHEN l.pid IS NULL THEN format('a prepared transaction, which holds a lock on %s', l.relation::regclass)
        WHEN a.usesysid IS NOT NULL THEN format('%s, which holds a lock on %s', @SESSION@, l.relation::regclass)
        ELSE @VACUUM@ END,
    'blocker', CASE WHEN a.usesysid IS NOT NULL THEN jsonb_build_object('pid', l.pid, 'state', a.state,
        'transaction_seconds', date_part('epoch', clock_timestamp() - a.xact_start)) END)
FROM pg_locks l
JOIN wanted w ON w.relation = l.relation
LEFT JOIN pg_stat_get_activity(NULL) a ON a.pid = l.pid
WHERE l.locktype = 'relation' AND l.granted AND l.mode <> 'SIReadLock'
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND CASE WHEN l.pid IS NULL THEN true
           WHEN a.usesysid IS NOT NULL THEN l.pid <> pg_backend_pid()
           ELSE @PREVENTS_WRAPAROUND@ END
  AND (w.exclusive OR l.mode NOT IN ('AccessShareLock', 'RowShareLock'))
  AND ($1 -> 'awaited' = 'null' OR $1 -> 'awaited' ? l.virtualtransaction)
ORDER BY a.xact_start, l.pid
