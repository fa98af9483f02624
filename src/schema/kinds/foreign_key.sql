-- Foreign keys in and out. They are added NOT VALID at the swap, and validated after it. A
-- partitioned table cannot take one so before PostgreSQL 18: its leaves do, and it adopts theirs.
SELECT 'pg_constraint' AS catalog, c.oid, r.oid AS host, -r.depth AS rank, step.stage,
       CASE WHEN is_own THEN step.statement END AS create,
       CASE WHEN c.conparentid = 0 AND step.adds THEN format('ALTER TABLE %s DROP CONSTRAINT %I', r.name, c.conname) END AS drop,
       CASE WHEN c.conparentid = 0 AND step.adds THEN jsonb_build_object('foreign_key', jsonb_build_object(
           'valid', c.convalidated, 'full', c.confmatchtype = 'f', 'name', c.conname,
           'temporal', to_jsonb(c) @> '{"conperiod": true}',
           'parent', (SELECT jsonb_build_object('schema', n.nspname, 'name', p.relname)
                      FROM pg_class p JOIN pg_namespace n ON n.oid = p.relnamespace WHERE p.oid = c.confrelid),
           'pairs', ARRAY(
               SELECT jsonb_build_object(
                   'child', (SELECT attname FROM pg_attribute WHERE attrelid = c.conrelid AND attnum = k.child),
                   'parent', (SELECT attname FROM pg_attribute WHERE attrelid = c.confrelid AND attnum = k.parent),
                   'equals', (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = k.equals))
               FROM unnest(c.conkey, c.confkey, c.conpfeqop) k (child, parent, equals)))) END AS detail
FROM dependent d
JOIN pg_constraint c ON c.oid = d.oid AND c.contype = 'f'
JOIN relation r ON r.oid = c.conrelid
CROSS JOIN LATERAL (SELECT
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', r.name, c.conname, pg_get_constraintdef(c.oid)) AS add,
    -- The server adds one more constraint for each partition of the referenced table.
    coalesce((SELECT confrelid = c.confrelid FROM pg_constraint WHERE oid = c.conparentid), true) AS is_own) facts
CROSS JOIN LATERAL (VALUES
    ('swap', true, CASE WHEN NOT c.convalidated THEN add WHEN r.relkind = 'r' THEN add || ' NOT VALID' END),
    ('validate', false, CASE WHEN c.convalidated AND r.relkind = 'r' THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I', r.name, c.conname) END),
    ('settle', true, CASE WHEN c.convalidated AND r.relkind = 'p' THEN add END)) step (stage, adds, statement)
WHERE d.catalog = 'pg_constraint' AND step.statement IS NOT NULL AND (is_own OR step.adds)
