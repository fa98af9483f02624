-- The tables with a column of a domain, or of a domain over it.
WITH RECURSIVE domain (oid) AS (
    SELECT to_regtype($1 #>> '{}')::oid
    UNION
    SELECT t.oid FROM domain JOIN pg_type t ON t.typbasetype = domain.oid
)
SELECT DISTINCT to_jsonb(c.oid::bigint)
FROM domain
JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = domain.oid AND d.classid = 'pg_class'::regclass
JOIN pg_class c ON c.oid = d.objid AND c.relkind IN ('r', 'm')
