-- Some objects, and the relations that a change of them reaches without the search path: their
-- partitions, indexes and sequences, the tables under their views and rules, and those of cascading keys.
WITH RECURSIVE reached (oid) AS (
    SELECT jsonb_array_elements_text($1)::oid
    UNION SELECT next FROM reached, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
        UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = reached.oid
        UNION ALL SELECT objid FROM pg_depend
        WHERE (classid, refclassid, refobjid) = ('pg_class'::regclass, 'pg_class'::regclass, reached.oid) AND deptype IN ('a', 'i')
        UNION ALL SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
        WHERE ev_class = reached.oid AND refclassid = 'pg_class'::regclass
        UNION ALL SELECT conrelid FROM pg_constraint
        WHERE confrelid = reached.oid AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))) edge (next))
SELECT to_jsonb(oid::bigint) FROM reached
