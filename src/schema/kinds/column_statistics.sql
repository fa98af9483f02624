-- What steers ANALYZE, which runs on the shadow before the swap. Recent servers also keep a
-- version of each column among its options. That is theirs to set, and pg_dump leaves it out too.
SELECT 'pg_class' AS catalog, a.attrelid AS oid, a.attrelid AS host, a.attnum AS rank,
       CASE a.relkind WHEN 'm' THEN 'dress' ELSE 'early' END AS stage,
       format('ALTER TABLE ONLY %s ALTER %I %s', a.relation, a.attname, setting) AS create,
       format('ALTER TABLE ONLY %s ALTER %I %s', a.relation, a.attname, reset) AS drop
FROM attribute a, LATERAL (VALUES
    ('SET STATISTICS ' || nullif(a.attstattarget, -1), 'SET STATISTICS -1'),
    ('SET (' || (SELECT string_agg(option, ', ') FROM unnest(a.attoptions) option WHERE option NOT LIKE 'pg\_attver=%') || ')', 'RESET (n_distinct, n_distinct_inherited)')) settings (setting, reset)
WHERE a.remade AND setting IS NOT NULL
