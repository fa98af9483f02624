-- The tables that are of a type or have a column of it, or of a domain over it.
WITH RECURSIVE type (oid) AS (
    SELECT @TYPE@::oid
    UNION
    SELECT t.oid FROM type JOIN pg_type t ON t.typbasetype = type.oid
)
SELECT DISTINCT to_jsonb(c.oid::bigint)
FROM type
JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = type.oid AND d.classid = 'pg_class'::regclass
LEFT JOIN pg_partition_tree(d.objid) tree ON true
JOIN pg_class c ON c.oid = coalesce(tree.relid, d.objid) AND c.relkind IN ('r', 'm')
