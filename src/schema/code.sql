-- The end of a query that begins with uses.sql: the routines that the texts may reach.
SELECT jsonb_build_object(
    'name', p.proname, 'language', l.lanname, 'volatility', p.provolatile,
    'body', coalesce(pg_get_function_sqlbody(p.oid), p.prosrc), 'is_parsed', p.prosqlbody IS NOT NULL,
    'extension', (SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
                  WHERE classid = u.catalog AND objid = p.oid AND deptype = 'e'),
    'is_implicit', EXISTS (
        SELECT FROM used user_of JOIN pg_depend d ON (d.classid, d.objid) = (user_of.catalog, user_of.oid)
        WHERE user_of.catalog IN ('pg_cast'::regclass, 'pg_operator'::regclass) AND d.refobjid = p.oid))
FROM used u JOIN pg_proc p ON p.oid = u.oid JOIN pg_language l ON l.oid = p.prolang
WHERE u.catalog = 'pg_proc'::regclass AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
ORDER BY p.oid
