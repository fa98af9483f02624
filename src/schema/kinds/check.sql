-- CHECK constraints. Rows may break one that is NOT VALID, so it waits for the swap.
SELECT 'pg_constraint' AS catalog, c.oid, r.oid AS host, -r.depth AS rank,
       CASE WHEN c.convalidated AND NOT under_invalid THEN 'early' ELSE 'swap' END AS stage,
       CASE WHEN c.conislocal THEN format('ALTER TABLE %s ADD CONSTRAINT %I %s', r.name, c.conname, definition) END AS create,
       CASE WHEN c.coninhcount = 0 THEN format('ALTER TABLE %s DROP CONSTRAINT %I', r.name, c.conname) END AS drop,
       jsonb_build_object('check', jsonb_build_object('name', c.conname, 'definition', definition)) AS detail
FROM relation r
JOIN pg_constraint c ON c.conrelid = r.oid AND c.contype = 'c'
CROSS JOIN pg_get_constraintdef(c.oid) definition
CROSS JOIN LATERAL (SELECT NOT c.conislocal AND EXISTS (
    SELECT FROM relation a JOIN pg_constraint p ON p.conrelid = a.oid AND p.conname = c.conname WHERE NOT p.convalidated
)) inherited (under_invalid)
WHERE r.remade
