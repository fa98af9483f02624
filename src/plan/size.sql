-- The members of the trees that take $1.small bytes or more, among the trees of $1.tables or else among all.
-- A size function waits behind ACCESS EXCLUSIVE. When all are measured, a table that somebody holds or wants in that
-- mode is therefore left alone, and counts as big.
WITH RECURSIVE above (oid) AS (
    SELECT given::oid FROM jsonb_array_elements_text(nullif($1 -> 'tables', 'null')) given
    UNION
    SELECT inhparent FROM above JOIN pg_inherits ON inhrelid = above.oid
), tree (root, member) AS (
    SELECT oid, oid FROM (
        TABLE above
        UNION ALL
        SELECT oid FROM pg_class
        WHERE $1 -> 'tables' = 'null' AND relkind IN ('r', 'p', 'm') AND relpersistence <> 't' AND oid >= 16384) candidate
    WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = candidate.oid)
    UNION
    SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
), locked AS MATERIALIZED (
    SELECT relation FROM pg_locks
    WHERE $1 -> 'tables' = 'null' AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
), weighed AS (
    SELECT member,
           sum(CASE WHEN member IN (SELECT relation FROM locked) THEN ($1 -> 'small')::bigint
                    ELSE pg_relation_size(member)
                         + coalesce(pg_relation_size((SELECT nullif(reltoastrelid, 0) FROM pg_class WHERE oid = member)), 0) END)
               OVER (PARTITION BY root) AS bytes
    FROM tree
)
SELECT DISTINCT to_jsonb(member::bigint) FROM weighed WHERE bytes >= ($1 -> 'small')::bigint
