-- The tables and views of the shared schemas, and whether the tenant has one of the same name.
SELECT jsonb_build_array(jsonb_build_object('schema', nspname, 'name', relname), EXISTS (
    SELECT FROM pg_class own JOIN pg_namespace tenant ON tenant.oid = own.relnamespace
    WHERE own.relname = c.relname AND tenant.nspname = $1 ->> 'tenant'))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE $1 -> 'schemas' ? nspname AND relkind IN ('r', 'p', 'v', 'm', 'f')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (c.tableoid, c.oid) AND deptype = 'e')
ORDER BY nspname, relname
