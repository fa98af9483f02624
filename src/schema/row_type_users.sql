-- The PL/pgSQL routines whose source holds one of the names at all.
SELECT jsonb_build_object('signature', p.oid::regprocedure::text, 'source', p.prosrc, 'refresh', CASE
    WHEN NOT (pg_has_role(p.proowner, 'USAGE') AND has_schema_privilege(n.oid, 'USAGE')) THEN NULL
    WHEN p.prokind <> 'p' THEN format('ALTER FUNCTION %s COST %s', p.oid::regprocedure, p.procost::float8)
    -- A procedure has no cost.
    WHEN p.prosecdef THEN format('ALTER PROCEDURE %s SECURITY DEFINER', p.oid::regprocedure)
    ELSE format('ALTER PROCEDURE %s SECURITY INVOKER', p.oid::regprocedure) END)
FROM pg_proc p
JOIN pg_namespace n ON n.oid = p.pronamespace
JOIN pg_language l ON l.oid = p.prolang
WHERE l.lanname = 'plpgsql'
  AND n.nspname !~ '^(pg_|information_schema$|recast$|@ANY@|@REHEARSAL@)'
  AND NOT $1 -> 'carried' @> to_jsonb(p.oid::bigint)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  AND EXISTS (SELECT FROM jsonb_array_elements_text($1 -> 'names') name
              WHERE strpos(lower(p.prosrc COLLATE "C"), lower(replace(name, '"', '""') COLLATE "C")) > 0)
ORDER BY p.oid
