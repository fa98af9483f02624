-- The PL/pgSQL routines whose source holds one of the names at all.
WITH name (text) AS MATERIALIZED (
    SELECT lower(replace(given, '"', '""') COLLATE "C") FROM jsonb_array_elements_text($1 -> 'names') given
), routine AS MATERIALIZED (
    SELECT oid, lower(prosrc COLLATE "C") AS source FROM pg_proc
    WHERE prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
      AND pronamespace = ANY (ARRAY(SELECT oid FROM pg_namespace
                                    WHERE nspname !~ '^(pg_|information_schema$|recast$|@ANY@|@REHEARSAL@)'))
)
SELECT jsonb_build_object('signature', p.oid::regprocedure::text, 'source', p.prosrc, 'refresh', CASE
    WHEN NOT (pg_has_role(p.proowner, 'USAGE') AND has_schema_privilege(p.pronamespace, 'USAGE')) THEN NULL
    WHEN p.prokind <> 'p' THEN format('ALTER FUNCTION %s COST %s', p.oid::regprocedure, p.procost::float8)
    -- A procedure has no cost.
    WHEN p.prosecdef THEN format('ALTER PROCEDURE %s SECURITY DEFINER', p.oid::regprocedure)
    ELSE format('ALTER PROCEDURE %s SECURITY INVOKER', p.oid::regprocedure) END)
FROM routine r
JOIN pg_proc p ON p.oid = r.oid
WHERE NOT $1 -> 'carried' @> to_jsonb(p.oid::bigint)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  AND EXISTS (SELECT FROM name WHERE strpos(r.source, name.text) > 0)
ORDER BY p.oid
