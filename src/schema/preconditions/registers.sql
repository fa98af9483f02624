-- The known extensions' lists of tables, and every other column of regclass. Citus's are kept up for us.
WITH known (schema, name, oids, extension, holds_rows) AS (VALUES
    ('_timescaledb_catalog', 'hypertable',
     'ARRAY(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE n.nspname = register.schema_name AND c.relname = register.table_name)', 'TimescaleDB', true),
    ('pglogical', 'replication_set_table', 'ARRAY[register.set_reloid::oid]', 'pglogical', false)
), register (oid, oids, extension, holds_rows) AS (
    SELECT c.oid, k.oids, k.extension, k.holds_rows
    FROM known k JOIN pg_namespace n ON n.nspname = k.schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = k.name
    UNION ALL
    SELECT c.oid, format(CASE t.typcategory WHEN 'A' THEN 'register.%I::regclass[]::oid[]' ELSE 'ARRAY[register.%I::oid]' END, a.attname),
           'extension ' || e.extname, false
    FROM pg_attribute a
    JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_class c ON c.oid = a.attrelid AND c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
    LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
    LEFT JOIN pg_extension e ON e.oid = d.refobjid
    WHERE a.attrelid >= 16384 AND a.attnum > 0 AND c.relnamespace::regnamespace::text !~ ($1 #>> '{}')
      AND a.atttypid = ANY (ARRAY(SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE 'regclass'::regtype IN (oid, typbasetype)))
      AND e.extname IS DISTINCT FROM 'citus'
      AND NOT EXISTS (SELECT FROM known k WHERE lower(k.extension) = e.extname
                                             OR (k.schema = c.relnamespace::regnamespace::text AND k.name = c.relname))
)
SELECT jsonb_build_object(
    'table', (pg_identify_object('pg_class'::regclass, c.oid, 0)).identity,
    'oids', r.oids, 'extension', r.extension, 'holds_rows', r.holds_rows,
    -- An application's table is only a cause for a warning, which is not worth a long scan.
    'is_readable', has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND NOT row_security_active(c.oid)
        AND (r.extension IS NOT NULL OR (c.relkind = 'r' AND pg_relation_size(c.oid) < 8 << 20)))
FROM register r JOIN pg_class c ON c.oid = r.oid
