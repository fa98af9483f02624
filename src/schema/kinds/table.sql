-- Tables and their row types. The CREATE TABLE statements are built from tables.sql.
SELECT part.catalog, part.oid, r.oid AS host, 'table' AS stage, r.stub AS in_place
FROM relation r, LATERAL (VALUES ('pg_class', r.oid), ('pg_type', r.reltype)) part (catalog, oid)
WHERE r.stub OR r.oid IN (SELECT oid FROM given WHERE part = 'tables')
