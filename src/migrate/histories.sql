-- The tables that have the name or exactly the columns of some tool's history, and the folder's own.
-- In a fleet of schemas, those of the other schemas are known to be theirs.
WITH wanted AS MATERIALIZED (
    SELECT $1 ->> 'own' AS own,
           ARRAY(SELECT jsonb_array_elements_text($1 -> 'names')) AS names,
           ARRAY(SELECT jsonb_array_elements($1 -> 'shapes')) AS shapes,
           ARRAY(SELECT jsonb_array_length(jsonb_array_elements($1 -> 'shapes'))) AS widths,
           ARRAY(SELECT @IGNORED@::oid FROM jsonb_array_elements_text($1 -> 'ignored') name) AS ignored,
           @PATH@::name[] AS path
), named AS MATERIALIZED (
    SELECT c.oid, c.relname, c.relnamespace, n.nspname, facts.*
    FROM wanted, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
    LATERAL (SELECT '"' || replace(n.nspname, '"', '""') || '"."' || replace(c.relname, '"', '""') || '"' = own AS is_own,
                    lower(c.relname) = ANY (names) AS has_known_name) facts
    WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname !~ '^(pg_|information_schema$|recast$|@ANY@)'
      AND (is_own OR ((has_known_name OR c.relnatts = ANY (widths)) AND array_position(ignored, c.oid) IS NULL
                      AND c.relname IS DISTINCT FROM $1 ->> 'of_peers'))
)
SELECT jsonb_build_object(
    'name', jsonb_build_object('schema', nspname, 'name', relname),
    'columns', columns,
    'is_own', is_own,
    'is_ignored', array_position(ignored, named.oid) IS NOT NULL,
    'is_near', nspname = ANY (path)
               OR starts_with(own, '"' || replace(nspname, '"', '""') || '".'),
    'is_alone', NOT EXISTS (
        SELECT FROM pg_depend d JOIN pg_class other ON d.classid = 'pg_class'::regclass AND other.oid = d.objid
        WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = named.relnamespace AND other.relkind IN ('r', 'p')
          AND NOT starts_with(other.relname, named.relname)),
    'is_readable', has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT'))
FROM wanted, named, LATERAL (
    SELECT coalesce(jsonb_agg(attname ORDER BY attname COLLATE "C"), '[]') FROM pg_attribute
    WHERE attrelid = named.oid AND attnum > 0 AND NOT attisdropped) shape (columns)
WHERE is_own OR has_known_name OR columns = ANY (shapes)
ORDER BY nspname, relname
