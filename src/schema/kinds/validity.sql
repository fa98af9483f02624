-- A child's CHECK or NOT NULL that is valid, although the parent's, with which it comes, is not.
SELECT 'pg_constraint' AS catalog, c.oid, r.oid AS host, 'validate' AS stage,
       format('ALTER TABLE %s VALIDATE CONSTRAINT %I', r.name, c.conname) AS create
FROM relation r
JOIN pg_constraint c ON c.conrelid = r.oid AND c.contype IN ('c', 'n') AND c.convalidated AND NOT c.conislocal
WHERE r.remade AND EXISTS (
    SELECT FROM pg_inherits i JOIN pg_constraint p ON p.conrelid = i.inhparent
    WHERE i.inhrelid = r.oid AND p.conname = c.conname AND NOT p.convalidated)
