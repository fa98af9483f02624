-- How a column's values are stored, which must hold before the copy writes any.
SELECT 'pg_class' AS catalog, a.attrelid AS oid, a.attrelid AS host, a.attnum AS rank,
       CASE a.relkind WHEN 'm' THEN 'dress' ELSE 'table' END AS stage,
       format('ALTER TABLE ONLY %s ALTER %I SET %s', a.relation, a.attname, setting) AS create
FROM attribute a
JOIN pg_type t ON t.oid = a.atttypid
CROSS JOIN LATERAL (VALUES
    ('STORAGE ' || CASE nullif(a.attstorage, t.typstorage)
        WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END),
    ('COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END)) settings (setting)
WHERE a.remade AND a.relkind <> 'v' AND setting IS NOT NULL
