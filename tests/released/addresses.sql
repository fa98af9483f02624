-- Names each of the application's objects in a way that outlasts a restore, with the text by which the catalog knows it.
CREATE TEMPORARY VIEW addresses AS
SELECT (pg_identify_object(catalog, oid, 0))::text AS address, oid::text AS spelling
FROM (SELECT classid, objid FROM pg_depend WHERE objid >= 16384 GROUP BY 1, 2) object (catalog, oid)
UNION ALL
SELECT 'shape of ' || c.oid::regclass, concat(pg_relation_filepath(c.oid), ' ', md5(string_agg(
    concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum)))
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
WHERE c.relkind = 'r' AND c.relnamespace = 'public'::regnamespace
GROUP BY c.oid;
