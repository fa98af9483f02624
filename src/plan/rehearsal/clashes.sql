-- The server avoids names that are taken when it names an index, a sequence or a constraint.
WITH member AS MATERIALIZED (
    SELECT scratch.nspname AS scratch, real.oid AS real, d.objid AS oid
    FROM jsonb_array_elements($1) pair
    JOIN pg_namespace real ON real.nspname = pair ->> 0
    JOIN pg_namespace scratch ON scratch.nspname = pair ->> 1
    CROSS JOIN LATERAL (
        SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_namespace'::regclass AND refobjid = scratch.oid AND classid = 'pg_class'::regclass OFFSET 0) d
)
SELECT to_jsonb(format('CREATE SEQUENCE %I.%I', m.scratch, c.relname))
FROM member m, LATERAL (
    SELECT relname FROM pg_class
    WHERE oid = ANY (m.oid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = m.oid)) OFFSET 0) c
WHERE EXISTS (SELECT FROM pg_class WHERE relname = c.relname AND relnamespace = m.real OFFSET 0)
UNION
SELECT to_jsonb(format('CREATE DOMAIN %I.%I int CONSTRAINT %I CHECK (true)', m.scratch, 'recast_' || md5(c.conname), c.conname))
FROM member m, LATERAL (SELECT conname FROM pg_constraint WHERE conrelid = m.oid OFFSET 0) c
WHERE EXISTS (SELECT FROM pg_constraint WHERE conname = c.conname AND connamespace = m.real OFFSET 0)
