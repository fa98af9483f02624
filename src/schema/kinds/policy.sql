SELECT 'pg_policy' AS catalog, p.oid, r.oid AS host, 'swap' AS stage,
       concat(format('CREATE POLICY %I ON %s AS %s FOR %s TO ', p.polname, r.name,
                     CASE WHEN p.polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                     CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                                   WHEN 'd' THEN 'DELETE' ELSE 'ALL' END),
              (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ') FROM unnest(p.polroles) role),
              ' USING (' || pg_get_expr(p.polqual, r.oid) || ')',
              ' WITH CHECK (' || pg_get_expr(p.polwithcheck, r.oid) || ')') AS create,
       format('DROP POLICY %I ON %s', p.polname, r.name) AS drop
FROM dependent d
JOIN pg_policy p ON p.oid = d.oid
JOIN relation r ON r.oid = p.polrelid
WHERE d.catalog = 'pg_policy'
