-- The tables whose tree takes @SMALL@ bytes or more. A size function waits behind ACCESS EXCLUSIVE,
-- so a table that somebody holds or wants in that mode is not measured, and counts as big.
WITH RECURSIVE tree (root, member) AS (
    SELECT oid, oid FROM pg_class
    WHERE relkind IN ('r', 'p', 'm') AND relpersistence <> 't' AND oid >= 16384
      AND oid NOT IN (SELECT inhrelid FROM pg_inherits)
    UNION
    SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
), locked AS MATERIALIZED (
    SELECT relation FROM pg_locks
    WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
), weighed AS (
    SELECT member,
           sum(CASE WHEN member IN (SELECT relation FROM locked) THEN @SMALL@
                    ELSE pg_relation_size(member) + coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) END)
               OVER (PARTITION BY root) AS bytes
    FROM tree JOIN pg_class ON oid = member
)
SELECT DISTINCT member::bigint FROM weighed WHERE bytes >= @SMALL@
