-- Column defaults: the remade relations' own, and others' that name one of them. A default names no column, and
-- pg_get_expr is slow if it is given a wide table.
SELECT 'pg_attrdef' AS catalog, f.oid, r.oid AS host, a.attnum AS rank, NOT r.remade AS in_place,
       CASE WHEN r.remade THEN 'dress' ELSE 'swap' END AS stage,
       CASE WHEN a.attgenerated = '' THEN
           format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', r.name, a.attname, pg_get_expr(f.adbin, 0)) END AS create,
       format('ALTER TABLE ONLY %s ALTER %I DROP DEFAULT', r.name, a.attname) AS drop
FROM dependent d
JOIN pg_attrdef f ON f.oid = d.oid
JOIN relation r ON r.oid = f.adrelid
JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum = f.adnum
WHERE d.catalog = 'pg_attrdef' AND (r.remade OR a.attgenerated = '')
