-- Extended statistics. They are on the shadow in time for ANALYZE.
SELECT 'pg_statistic_ext' AS catalog, s.oid, r.oid AS host,
       CASE WHEN r.relkind = 'm' THEN 'derived' ELSE 'index' END AS stage,
       concat_ws('; ', pg_get_statisticsobjdef(s.oid),
                 format('ALTER STATISTICS %s SET STATISTICS ', qualified) || nullif(s.stxstattarget, -1),
                 format('ALTER STATISTICS %s OWNER TO %s', qualified, s.stxowner::regrole)) AS create,
       format('DROP STATISTICS %s', qualified) AS drop
FROM relation r
JOIN pg_statistic_ext s ON s.stxrelid = r.oid
CROSS JOIN format('%s.%I', s.stxnamespace::regnamespace, s.stxname) qualified
WHERE r.remade
