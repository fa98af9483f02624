-- The tables that have the name or exactly the columns of some tool's history, and the folder's own.
WITH wanted AS (
    SELECT $1 ->> 'own' AS own,
           ARRAY(SELECT pg_catalog.jsonb_array_elements_text($1 -> 'names')) AS names,
           ARRAY(SELECT pg_catalog.jsonb_array_elements($1 -> 'shapes')) AS shapes,
           ARRAY(SELECT pg_catalog.jsonb_array_length(pg_catalog.jsonb_array_elements($1 -> 'shapes'))) AS widths,
           ARRAY(SELECT pg_catalog.to_regclass(pg_catalog.jsonb_array_elements_text($1 -> 'ignored'))::oid) AS ignored
), named AS MATERIALIZED (
    SELECT c.oid, c.relname, c.relnamespace, n.nspname, facts.*
    FROM wanted, pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace,
    LATERAL (SELECT '"' || pg_catalog.replace(n.nspname, '"', '""') || '"."' || pg_catalog.replace(c.relname, '"', '""') || '"' = own AS is_own,
                    pg_catalog.lower(c.relname) = ANY (names) AS has_known_name) facts
    WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname !~ '^(pg_|information_schema$|recast$|recast_[0-9a-f]{12})'
      AND (is_own OR ((has_known_name OR c.relnatts = ANY (widths)) AND pg_catalog.array_position(ignored, c.oid) IS NULL))
)
SELECT pg_catalog.jsonb_build_object(
    'name', pg_catalog.jsonb_build_object('schema', nspname, 'name', relname),
    'columns', columns,
    'is_own', is_own,
    'is_near', nspname = ANY (pg_catalog.current_schemas(false))
               OR pg_catalog.starts_with(own, '"' || pg_catalog.replace(nspname, '"', '""') || '".'),
    'is_alone', NOT EXISTS (
        SELECT FROM pg_catalog.pg_class other
        WHERE other.relnamespace = named.relnamespace AND other.relkind IN ('r', 'p')
          AND NOT pg_catalog.starts_with(other.relname, named.relname)),
    'is_readable', pg_catalog.has_schema_privilege(relnamespace, 'USAGE') AND pg_catalog.has_table_privilege(oid, 'SELECT'))
FROM wanted, named, LATERAL (
    SELECT coalesce(pg_catalog.jsonb_agg(attname ORDER BY attname COLLATE "C"), '[]') FROM pg_catalog.pg_attribute
    WHERE attrelid = named.oid AND attnum > 0 AND NOT attisdropped) shape (columns)
WHERE is_own OR has_known_name OR columns = ANY (shapes)
ORDER BY nspname, relname
