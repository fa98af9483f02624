-- The objects that depend on the given columns of a table or of its descendants.
WITH RECURSIVE tree (oid) AS (
    SELECT ($1 ->> 'table')::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
SELECT to_jsonb(objid::bigint)
FROM tree
JOIN pg_attribute ON attrelid = tree.oid AND $1 -> 'columns' ? attname::text
JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
