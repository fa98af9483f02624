-- One object of these schemas that no extension owns: a table, or else, if all count, a view, sequence, type or function.
WITH objects (rank, catalog, oid, namespace) AS (
    SELECT CASE WHEN relkind IN ('r', 'p') THEN 0 ELSE 1 END, 'pg_class'::regclass, oid, relnamespace
    FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'S')
    UNION ALL SELECT 2, 'pg_type'::regclass, oid, typnamespace FROM pg_type WHERE typcategory NOT IN ('A', 'C')
    UNION ALL SELECT 3, 'pg_proc'::regclass, oid, pronamespace FROM pg_proc
)
SELECT jsonb_build_array(nspname, pg_describe_object(catalog, oid, 0))
FROM (
    SELECT n.nspname, o.catalog, o.oid
    FROM objects o JOIN pg_namespace n ON n.oid = o.namespace
    WHERE $1 -> 'schemas' ? n.nspname AND (o.rank = 0 OR ($1 -> 'all')::bool)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = o.catalog AND objid = o.oid AND deptype = 'e')
    ORDER BY o.rank, o.oid LIMIT 1
) first
