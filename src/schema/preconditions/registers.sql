-- The extensions' lists of tables and columns that hold regclass values, or else the application's such columns.
-- Only the latter take a scan of all columns, and OFFSET 0 prevents one of all types or relations.
-- Citus's lists are kept up for us.
WITH RECURSIVE known (schema, name, query, extension, holds_rows) AS (VALUES
    ('_timescaledb_catalog', 'hypertable',
     'SELECT c.oid FROM _timescaledb_catalog.hypertable h
      JOIN pg_namespace n ON n.nspname = h.schema_name JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = h.table_name',
     'TimescaleDB', true),
    ('pglogical', 'replication_set_table', 'SELECT set_reloid FROM pglogical.replication_set_table', 'pglogical', false)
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
    WHERE (a.atttypid >= 16384 OR a.atttypid IN ('regclass'::regtype, 'regclass[]'::regtype)) AND a.attrelid >= 16384 AND a.attnum > 0
), part (whole, type, steps) AS (
    -- What each of their types is made of, and the expressions that lead there from a value `v`.
    SELECT DISTINCT atttypid, atttypid, '{}'::text[] COLLATE "C" FROM candidate
    UNION ALL
    SELECT p.whole, inside.type, p.steps || inside.step
    FROM part p, LATERAL (SELECT * FROM pg_type WHERE oid = p.type OFFSET 0) t, LATERAL (
        SELECT t.typbasetype, 'v' WHERE t.typtype = 'd'
        UNION ALL
        SELECT t.typelem, 'unnest(v)' WHERE t.typtype = 'b' AND t.typcategory = 'A'
        UNION ALL
        SELECT atttypid, format('(v).%I', attname) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) inside (type, step)
), register (name, query, extension, holds_rows, oid) AS (
    SELECT format('%I.%I', k.schema, k.name), k.query, k.extension, k.holds_rows, c.oid
    FROM known k JOIN pg_namespace n ON n.nspname = k.schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = k.name
    WHERE ($1 -> 'of_extensions')::bool
    UNION ALL
    SELECT i.identity,
           concat((SELECT string_agg('SELECT ' || step || ' FROM (', '' ORDER BY depth DESC) FROM unnest(p.steps) WITH ORDINALITY s (step, depth)),
                  format('SELECT %I FROM %s', a.attname, i.identity), repeat(') part (v)', cardinality(p.steps))),
           'extension ' || a.extname, false, c.oid
    FROM candidate a
    JOIN part p ON p.whole = a.atttypid AND p.type = 'regclass'::regtype
    CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = a.attrelid OFFSET 0) c
    CROSS JOIN pg_identify_object('pg_class'::regclass, c.oid, 0) i
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
      AND c.relnamespace::regnamespace::text !~ ($1 ->> 'ours')
      AND a.extname IS DISTINCT FROM 'citus'
      AND NOT EXISTS (SELECT FROM known k WHERE lower(k.extension) = a.extname
                                             OR (k.schema = c.relnamespace::regnamespace::text AND k.name = c.relname))
)
SELECT jsonb_build_object(
    'table', name, 'query', query, 'extension', extension, 'holds_rows', holds_rows,
    'is_readable', has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = r.oid), 'USAGE')
        AND has_table_privilege(oid, 'SELECT') AND NOT row_security_active(oid))
FROM register r
ORDER BY name COLLATE "C"
