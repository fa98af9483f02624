-- The users' relations, functions and types that this transaction has locked in order to change them.
SELECT jsonb_build_object('id', coalesce(relation, objid)::bigint, 'is_written', bool_or(mode = 'RowExclusiveLock'))
FROM pg_locks
WHERE pid = pg_backend_pid() AND mode NOT IN ('AccessShareLock', 'RowShareLock') AND coalesce(relation, objid) >= 16384
  AND (locktype = 'relation' OR locktype = 'object' AND classid IN ('pg_proc'::regclass, 'pg_type'::regclass))
GROUP BY coalesce(relation, objid)
