-- A table's switches. Those that would get in the way of replay wait for the swap.
SELECT 'pg_class' AS catalog, r.oid, r.oid AS host, m.stage, format('ALTER TABLE ONLY %s %s', r.name, m.action) AS create
FROM relation r, LATERAL (VALUES
    ('dress', (SELECT 'CLUSTER ON ' || quote_ident(relname) FROM pg_index JOIN pg_class ON oid = indexrelid
               WHERE indrelid = r.oid AND indisclustered)),
    ('swap', 'OF ' || nullif(r.reloftype, 0)::regtype),
    ('swap', CASE WHEN r.relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END),
    ('swap', CASE WHEN r.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END),
    ('swap', 'REPLICA IDENTITY ' || CASE WHEN r.relkind IN ('r', 'p') THEN CASE r.relreplident
        WHEN 'f' THEN 'FULL'
        WHEN 'n' THEN 'NOTHING'
        WHEN 'i' THEN coalesce((SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index JOIN pg_class ON oid = indexrelid
                                WHERE indrelid = r.oid AND indisreplident), 'NOTHING') END END)) m (stage, action)
WHERE r.remade AND m.action IS NOT NULL
