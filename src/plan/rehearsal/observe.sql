-- The replica's tables and indexes, under their real names.
SELECT jsonb_build_object(
    'oid', c.oid::bigint,
    'name', jsonb_build_object('schema', pair ->> 0, 'name', c.relname),
    'table', coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = c.oid), c.oid)::bigint,
    'file', pg_relation_filepath(c.oid),
    'scans', pg_stat_get_xact_numscans(c.oid),
    'bounds', CASE WHEN c.relispartition AND c.relkind IN ('r', 'p') THEN pg_get_partition_constraintdef(c.oid) END)
FROM jsonb_array_elements($1) pair
JOIN pg_namespace n ON n.nspname = pair ->> 1
-- pg_class has no index on its schema, and a database can have very many relations.
CROSS JOIN LATERAL (
    SELECT unnest(objid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = objid))
    FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid AND classid = 'pg_class'::regclass
    OFFSET 0) member (oid)
CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = member.oid OFFSET 0) c
WHERE c.relkind IN ('r', 'p', 'i')
