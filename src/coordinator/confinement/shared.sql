-- Those of some objects that are in the shared schemas, each with a digest of its definition. It takes no lock on them.
-- The digest leaves out what a tenant's own foreign keys and partitions change in a shared table.
WITH given AS (SELECT jsonb_array_elements_text($1 -> 'ids')::oid AS oid),
object (catalog, oid, namespace, name, has_rows, definition) AS (
    SELECT tableoid, c.oid, relnamespace, relname, relkind IN ('r', 'p', 'v', 'm', 'f'), concat(
        ROW(relfilenode, relowner, reloptions, relrowsecurity, relforcerowsecurity, relreplident, relispartition), ARRAY(
            SELECT xmin::text FROM pg_attribute WHERE attrelid = c.oid
            UNION ALL SELECT xmin::text FROM pg_constraint WHERE conrelid = c.oid
            UNION ALL SELECT xmin::text FROM pg_index WHERE indrelid = c.oid
            UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
            UNION ALL SELECT xmin::text FROM pg_policy WHERE polrelid = c.oid
            UNION ALL SELECT xmin::text FROM pg_rewrite WHERE ev_class = c.oid
            UNION ALL SELECT xmin::text FROM pg_sequence WHERE seqrelid = c.oid
            UNION ALL SELECT xmin::text FROM pg_description WHERE objoid = c.oid ORDER BY 1))
    FROM pg_class c WHERE oid IN (TABLE given)
    UNION ALL
    SELECT tableoid, oid, pronamespace, proname, false, xmin::text FROM pg_proc WHERE oid IN (TABLE given)
    UNION ALL
    SELECT tableoid, oid, typnamespace, typname, false, xmin::text FROM pg_type
    WHERE oid IN (TABLE given) AND typrelid = 0 AND typarray <> 0)
SELECT jsonb_build_object('id', o.oid::bigint, 'name', jsonb_build_object('schema', nspname, 'name', name),
                          'has_rows', has_rows, 'digest', md5(definition))
FROM object o JOIN pg_namespace n ON n.oid = namespace
WHERE $1 -> 'schemas' ? nspname AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = o.oid AND deptype = 'e')
ORDER BY has_rows DESC, o.oid
