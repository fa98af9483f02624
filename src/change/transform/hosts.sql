-- The tables, other than a transform's own, that have triggers whose functions are in one schema.
SELECT jsonb_build_object(
    'table', jsonb_build_object('schema', tn.nspname, 'name', c.relname),
    'triggers', array_agg(t.tgname),
    'functions', array_agg(jsonb_build_object('schema', n.nspname, 'name', p.proname)))
FROM pg_namespace n
JOIN pg_depend f ON f.refclassid = 'pg_namespace'::regclass AND f.refobjid = n.oid AND f.classid = 'pg_proc'::regclass
JOIN pg_proc p ON p.oid = f.objid
JOIN pg_depend d ON d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid AND d.classid = 'pg_trigger'::regclass
JOIN pg_trigger t ON t.oid = d.objid AND t.tgfoid = p.oid AND t.tgparentid = 0
JOIN pg_class c ON c.oid = t.tgrelid
JOIN pg_namespace tn ON tn.oid = c.relnamespace
WHERE n.nspname = $1 #>> '{}' AND tn.nspname !~ '^(recast$|@ANY@)'
GROUP BY tn.nspname, c.relname
