-- The extensions' lists of tables and columns of regclass, or else the application's columns of regclass.
-- Only the latter take a scan of all columns, and OFFSET 0 prevents one of all relations. Citus's are kept up for us.
WITH known (schema, name, oids, extension, holds_rows) AS (VALUES
    ('_timescaledb_catalog', 'hypertable',
     'ARRAY(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE n.nspname = register.schema_name AND c.relname = register.table_name)', 'TimescaleDB', true),
    ('pglogical', 'replication_set_table', 'ARRAY[register.set_reloid::oid]', 'pglogical', false)
), member AS NOT MATERIALIZED (
    SELECT d.objid, e.extname
    FROM pg_extension e JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid
    WHERE d.classid = 'pg_class'::regclass AND d.deptype = 'e'
), candidate AS MATERIALIZED (
    SELECT * FROM (
        SELECT a.attrelid, a.attnum, a.attname, a.atttypid, m.extname
        FROM member m JOIN pg_attribute a ON a.attrelid = m.objid
        WHERE ($1 -> 'of_extensions')::bool
        UNION ALL
        SELECT a.attrelid, a.attnum, a.attname, a.atttypid, NULL
        FROM pg_attribute a
        WHERE NOT ($1 -> 'of_extensions')::bool AND NOT EXISTS (SELECT FROM member m WHERE m.objid = a.attrelid)) a
    WHERE a.attrelid >= 16384 AND a.attnum > 0
      AND a.atttypid = ANY (ARRAY(SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE 'regclass'::regtype IN (oid, typbasetype)))
), register (oid, oids, extension, holds_rows) AS (
    SELECT c.oid, k.oids, k.extension, k.holds_rows
    FROM known k JOIN pg_namespace n ON n.nspname = k.schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = k.name
    WHERE ($1 -> 'of_extensions')::bool
    UNION ALL
    SELECT c.oid, format(CASE t.typcategory WHEN 'A' THEN 'register.%I::regclass[]::oid[]' ELSE 'ARRAY[register.%I::oid]' END, a.attname),
           'extension ' || a.extname, false
    FROM candidate a,
         LATERAL (SELECT * FROM pg_type WHERE oid = a.atttypid OFFSET 0) t,
         LATERAL (SELECT * FROM pg_class WHERE oid = a.attrelid OFFSET 0) c
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
      AND c.relnamespace::regnamespace::text !~ ($1 ->> 'ours')
      AND a.extname IS DISTINCT FROM 'citus'
      AND NOT EXISTS (SELECT FROM known k WHERE lower(k.extension) = a.extname
                                             OR (k.schema = c.relnamespace::regnamespace::text AND k.name = c.relname))
)
SELECT jsonb_build_object(
    'table', (pg_identify_object('pg_class'::regclass, c.oid, 0)).identity,
    'oids', r.oids, 'extension', r.extension, 'holds_rows', r.holds_rows,
    -- An application's table is only a cause for a warning, which is not worth a long scan.
    'is_readable', has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND NOT row_security_active(c.oid)
        AND (r.extension IS NOT NULL OR (c.relkind = 'r' AND pg_relation_size(c.oid) < 8 << 20)))
FROM register r, LATERAL (SELECT * FROM pg_class WHERE oid = r.oid OFFSET 0) c
