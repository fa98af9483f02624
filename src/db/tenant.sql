-- For each name that a schema on the path has outside the tenant: that object, and what the tenant has of the same name.
WITH path AS (
    SELECT n.oid, nspname, place, nspname = $1 ->> 'tenant' OR n.oid = pg_my_temp_schema() AS is_own
    FROM unnest(@PATH@::name[]) WITH ORDINALITY path (name, place) JOIN pg_namespace n ON nspname = name
    WHERE nspname <> 'pg_catalog'
), found AS (
    SELECT wanted.*, path.*, object.catalog, object.id, object.is_part, object.host
    FROM jsonb_to_recordset($1 -> 'names') wanted (name name, space text), path, LATERAL (
        SELECT 'pg_class'::regclass, c.oid, relkind IN ('i', 'I', 'S'), (
                   SELECT min(h.relname::text) FROM pg_class h
                   WHERE h.oid = ANY (ARRAY(SELECT indrelid FROM pg_index WHERE indexrelid = c.oid UNION
                                            SELECT refobjid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
                                                AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i'))))
        FROM pg_class c WHERE space = 'relation' AND relname = name AND relnamespace = path.oid
        UNION ALL
        SELECT 'pg_type', oid, false, NULL FROM pg_type WHERE space = 'type' AND typname = name AND typnamespace = path.oid
        UNION ALL
        SELECT 'pg_proc', oid, false, NULL FROM pg_proc WHERE space = 'function' AND proname = name AND pronamespace = path.oid
    ) object (catalog, id, is_part, host)
)
SELECT DISTINCT ON (name, space) jsonb_build_object(
    'outside', jsonb_build_object('schema', nspname, 'name', name), 'space', space, 'is_part', is_part,
    'has_own', EXISTS (SELECT FROM found own WHERE own.is_own AND (own.name, own.space) = (f.name, f.space)),
    'host', (SELECT min(own.host) FROM found own WHERE own.is_own AND (own.name, own.space) = (f.name, f.space)))
FROM found f
WHERE NOT is_own AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = id AND deptype = 'e')
ORDER BY name, space, place
