-- The size of the tables of these names in any schema, with their trees and the tables whose foreign keys refer to them.
WITH RECURSIVE named AS (
    SELECT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = oid), oid) AS oid
    FROM jsonb_array_elements_text($1) name, LATERAL (SELECT oid FROM pg_class WHERE relname = name::name OFFSET 0) c
), reached (oid) AS (
    SELECT oid FROM named
    UNION
    SELECT (SELECT conrelid FROM pg_constraint WHERE oid = d.objid)
    FROM named JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = named.oid
    WHERE d.classid = 'pg_constraint'::regclass
    UNION
    SELECT kin FROM reached, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
        UNION ALL
        SELECT inhparent FROM pg_inherits WHERE inhrelid = reached.oid) link (kin)
)
-- Citus keeps a table's rows on other servers, so where it is installed any table may be big.
SELECT to_jsonb(coalesce(sum(pg_table_size(oid)), 0) + CASE WHEN to_regclass('pg_dist_partition') IS NULL THEN 0 ELSE 1 << 30 END)
FROM reached
