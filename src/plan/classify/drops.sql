-- What goes with the objects that a statement drops, and the tables that lose a part.
WITH RECURSIVE doomed (catalog, oid, part, by_cascade) AS (
    SELECT catalog::oid, oid, part, false FROM (
        SELECT 'pg_class'::regclass, given::oid, 0 FROM jsonb_array_elements_text($1 -> 'relations') given
        UNION ALL
        SELECT 'pg_class', attrelid, attnum FROM pg_attribute WHERE attrelid = ($1 ->> 'table')::oid AND $1 -> 'columns' ? attname
        UNION ALL
        SELECT 'pg_constraint', oid, 0 FROM pg_constraint WHERE conrelid = ($1 ->> 'table')::oid AND $1 -> 'constraints' ? conname
        UNION ALL
        SELECT 'pg_type', @TYPE@::oid, 0
        UNION ALL
        SELECT 'pg_proc', @FUNCTION@::oid, 0) root (catalog, oid, part)
    UNION
    SELECT next.* FROM doomed, LATERAL (
        SELECT classid, objid, objsubid, deptype = 'n' FROM pg_depend
        WHERE (refclassid, refobjid) = (catalog, doomed.oid) AND part IN (0, refobjsubid)
        UNION ALL
        -- A view goes with its rule.
        SELECT refclassid, refobjid, refobjsubid, true FROM pg_depend
        WHERE by_cascade AND (classid, objid, objsubid) = (catalog, doomed.oid, part) AND deptype = 'i') next
)
SELECT jsonb_build_object(
    'cascades', ARRAY(
        SELECT pg_describe_object(catalog, oid, part) FROM doomed
        WHERE NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (catalog, oid, part) AND deptype = 'i')
        GROUP BY catalog, oid, part HAVING bool_and(by_cascade) ORDER BY 1),
    'tables', ARRAY(
        SELECT jsonb_build_object('schema', nspname, 'name', relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND c.oid IN (
            SELECT tgrelid FROM doomed JOIN pg_trigger t ON catalog = t.tableoid AND t.oid = doomed.oid
            UNION SELECT conrelid FROM doomed JOIN pg_constraint k ON catalog = k.tableoid AND k.oid = doomed.oid
            UNION SELECT adrelid FROM doomed JOIN pg_attrdef d ON catalog = d.tableoid AND d.oid = doomed.oid
            UNION SELECT oid FROM doomed WHERE catalog = 'pg_class'::regclass AND part > 0)
        ORDER BY c.oid))
