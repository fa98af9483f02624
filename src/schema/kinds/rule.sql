SELECT 'pg_rewrite' AS catalog, w.oid, r.oid AS host, 'swap' AS stage,
       concat_ws('; ', rtrim(pg_get_ruledef(w.oid), ';'),
           format('ALTER TABLE ONLY %s ', r.name)
               || CASE w.ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END
               || format(' RULE %I', w.rulename)) AS create,
       format('DROP RULE %I ON %s', w.rulename, r.name) AS drop
FROM dependent d
JOIN pg_rewrite w ON w.oid = d.oid AND w.rulename <> '_RETURN'
JOIN relation r ON r.oid = w.ev_class
WHERE d.catalog = 'pg_rewrite'
