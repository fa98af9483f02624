-- NOT NULL, which from PostgreSQL 18 on is a constraint with a name. A parent's statement reaches
-- its children, so a child needs one only for what is its own, and that must come first.
WITH RECURSIVE with_nullable_descendant (oid, attname) AS (
    SELECT i.inhparent, a.attname FROM attribute a JOIN pg_inherits i ON i.inhrelid = a.attrelid WHERE NOT a.attnotnull
    UNION
    SELECT i.inhparent, below.attname FROM with_nullable_descendant below JOIN pg_inherits i ON i.inhrelid = below.oid
)
SELECT CASE WHEN c.oid IS NULL THEN 'pg_class' ELSE 'pg_constraint' END AS catalog,
       coalesce(c.oid, a.attrelid) AS oid, a.attrelid AS host, -a.depth AS rank, a.stub AS in_place,
       CASE WHEN a.attname IN (SELECT attname FROM sequence WHERE identity IS NOT NULL) THEN 'table'
            WHEN NOT c.convalidated AND NOT a.stub THEN 'swap' ELSE 'early' END AS stage,
       CASE WHEN inherited.name IS NOT NULL
                 AND (c.oid IS NULL OR (c.conname = inherited.name AND NOT c.conislocal)) THEN NULL
            WHEN c.oid IS NULL AND (a.attrelid, a.attname) IN (TABLE with_nullable_descendant)
                THEN format('ALTER TABLE ONLY %s ALTER %I SET NOT NULL', a.relation, a.attname)
            WHEN c.oid IS NULL THEN format('ALTER TABLE %s ALTER %I SET NOT NULL', a.relation, a.attname)
            ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', a.relation, c.conname, pg_get_constraintdef(c.oid)) END AS create,
       CASE WHEN inherited.name IS NULL THEN format('ALTER TABLE %s ALTER %I DROP NOT NULL', a.relation, a.attname) END AS drop,
       jsonb_build_object('not_null', jsonb_build_object('column', a.attname, 'constraint', c.conname)) AS detail
FROM attribute a
LEFT JOIN pg_constraint c ON c.conrelid = a.attrelid AND c.contype = 'n' AND c.conkey = ARRAY[a.attnum]
LEFT JOIN LATERAL (
    SELECT coalesce(pc.conname, '') FROM pg_inherits i
    JOIN pg_attribute p ON p.attrelid = i.inhparent AND p.attname = a.attname AND p.attnotnull
    LEFT JOIN pg_constraint pc ON pc.conrelid = p.attrelid AND pc.contype = 'n' AND pc.conkey = ARRAY[p.attnum]
    WHERE i.inhrelid = a.attrelid AND pc.connoinherit IS NOT TRUE
      AND (pc.oid IS NOT NULL OR (p.attrelid, p.attname) NOT IN (TABLE with_nullable_descendant))
    ORDER BY i.inhseqno LIMIT 1) inherited (name) ON true
WHERE a.attnotnull
UNION ALL
-- Only ATTACH gives a partition a constraint that has its own name and is not local.
SELECT 'pg_class', r.oid, r.oid, 1, false, 'early',
       format('ALTER TABLE %1$s DETACH PARTITION %2$s; ALTER TABLE %1$s ATTACH PARTITION %2$s %3$s',
              i.inhparent::regclass, r.name, pg_get_expr(r.relpartbound, r.oid)), NULL, NULL
FROM relation r JOIN pg_inherits i ON i.inhrelid = r.oid
WHERE r.remade AND r.relispartition AND EXISTS (
    SELECT FROM pg_constraint c WHERE c.conrelid = r.oid AND c.contype = 'n' AND NOT c.conislocal
      AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.conrelid = i.inhparent AND p.conname = c.conname))
