-- Functions with a row type in their signature are made anew. Those that only have a parsed body
-- are replaced in place.
SELECT 'pg_proc' AS catalog, p.oid, NOT remade AS in_place, CASE WHEN remade THEN 'derived' ELSE 'swap' END AS stage,
       concat(pg_get_functiondef(p.oid),
              CASE WHEN remade THEN format('; ALTER ROUTINE %s OWNER TO %s', p.oid::regprocedure, p.proowner::regrole) END) AS create,
       format('DROP ROUTINE IF EXISTS %s', p.oid::regprocedure) AS drop,
       jsonb_build_object('function', jsonb_build_object('signature', p.oid::regprocedure::text)) AS detail
FROM dependent d
JOIN pg_proc p ON p.oid = d.oid
CROSS JOIN LATERAL (SELECT p.oid IN (SELECT oid FROM given WHERE part = 'remade_functions')) facts (remade)
WHERE d.catalog = 'pg_proc' AND p.prokind <> 'a'
