-- The indexes with storage that belong to some indexes or tables, to a schema, or to the database.
WITH named AS (
    SELECT coalesce(tree.relid, given::oid) AS oid
    FROM jsonb_array_elements_text(nullif($1 -> 'relations', 'null')) given
    LEFT JOIN pg_partition_tree(given::oid) tree ON true
    UNION
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE ($1 ? 'schema' OR $1 ? 'database') AND c.relkind IN ('r', 'm') AND c.relpersistence <> 't'
      AND (n.nspname = $1 ->> 'schema' OR ($1 ? 'database' AND n.nspname !~ '^(pg_|recast(_|$)|information_schema$)'))
), wanted AS (
    SELECT oid FROM named
    UNION
    SELECT c.reltoastrelid FROM named JOIN pg_class c USING (oid) WHERE has_schema_privilege('pg_toast', 'USAGE')
)
SELECT jsonb_build_object(
    'oid', x.oid::bigint,
    'name', jsonb_build_object('schema', n.nspname, 'name', x.relname),
    'table', jsonb_build_object('schema', n.nspname, 'name', t.relname),
    'table_oid', t.oid::bigint,
    'exclusion', i.indisexclusion,
    'owned', pg_has_role(x.relowner, 'USAGE'),
    'needed', x.relispartition
        OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = x.oid AND deptype IN ('i', 'e'))
        OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = x.oid),
    'invalid_siblings', ARRAY(SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = t.oid AND NOT indisvalid))
FROM pg_index i
JOIN pg_class x ON x.oid = i.indexrelid AND x.relkind = 'i'
JOIN pg_class t ON t.oid = i.indrelid
JOIN pg_namespace n ON n.oid = x.relnamespace
WHERE i.indexrelid = ANY (ARRAY(SELECT oid FROM wanted)) OR i.indrelid = ANY (ARRAY(SELECT oid FROM wanted))
ORDER BY n.nspname, x.relname
