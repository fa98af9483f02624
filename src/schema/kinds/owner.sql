-- A table's owner is set early, since index builds and ANALYZE run the table's functions as that role.
SELECT 'pg_class' AS catalog, r.oid, r.oid AS host, 'early' AS stage,
       format('ALTER TABLE %s OWNER TO %s', r.name, r.relowner::regrole) AS create
FROM relation r
WHERE r.remade AND r.relkind IN ('r', 'p')
