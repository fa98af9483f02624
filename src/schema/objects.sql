-- Every object in scope, from the files in kinds/, and the comments on them.
--
-- A kind gives, for each object: `catalog`, `oid` and `stage`; and where they apply `host` (the
-- relation that it is part of), `create`, `drop`, `in_place` and `detail`. A row without `create`
-- says that the object comes with another. Within a stage, objects are made in the order of the
-- kinds, and then by `rank`.
WITH given AS (
    SELECT key AS part, jsonb_array_elements_text(value)::oid AS oid FROM jsonb_each($1)
), relation AS MATERIALIZED (
    SELECT c.*, c.oid::regclass AS name, g.part IN ('tables', 'remade_views') AS remade, g.part = 'neighbours' AS stub,
           (WITH RECURSIVE up (oid, depth) AS (
                SELECT c.oid, 0 UNION ALL SELECT inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = up.oid)
            SELECT max(depth) FROM up) AS depth
    FROM given g JOIN pg_class c ON c.oid = g.oid
    WHERE g.part IN ('tables', 'remade_views', 'repointed_views', 'neighbours')
), attribute AS MATERIALIZED (
    SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.attnotnull, a.attidentity, a.attstorage, a.attcompression,
           a.attstattarget, a.attoptions, a.attacl, r.name AS relation, r.relkind, r.remade, r.stub, r.depth
    FROM relation r JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
), sequence AS MATERIALIZED (
    SELECT c.*, c.oid::regclass AS name, a.attrelid, a.relation, a.attname, CASE d.deptype WHEN 'i' THEN a.attidentity END AS identity
    FROM attribute a
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
    JOIN pg_class c ON c.oid = d.objid
    WHERE a.remade AND d.classid = 'pg_class'::regclass AND d.deptype IN ('a', 'i') AND c.relkind = 'S'
), dependent AS (
    SELECT part AS catalog, oid FROM given WHERE part LIKE 'pg\_%'
), object AS MATERIALIZED (
    SELECT kind, (facts ->> 'catalog')::regclass AS catalog, (facts ->> 'oid')::oid AS oid, facts FROM (@KINDS@) kinds (kind, facts)
), comment AS (
    SELECT 1000 AS kind, o.catalog, o.oid, jsonb_build_object(
        'host', o.facts -> 'host',
        'stage', CASE WHEN o.facts ->> 'stage' IN ('swap', 'settle') THEN o.facts ->> 'stage' ELSE 'dress' END,
        'create', format('COMMENT ON %s %s IS %L',
                         regexp_replace(i.type, '^.* (column|constraint)$|^(statistics) object$', '\1\2'), i.identity, d.description))
    FROM (SELECT DISTINCT ON (catalog, oid) * FROM object ORDER BY catalog, oid, kind, facts ->> 'stage') o
    JOIN pg_description d ON d.objoid = o.oid AND d.classoid = o.catalog
    CROSS JOIN pg_identify_object(d.classoid, d.objoid, d.objsubid) i
    WHERE o.facts ->> 'in_place' IS DISTINCT FROM 'true'
)
SELECT o.facts || jsonb_build_object(
    'kind', o.kind,
    'oid', o.oid::bigint,
    'label', i.type || ' ' || i.identity,
    'host', (SELECT jsonb_build_object('schema', n.nspname, 'name', c.relname)
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = (o.facts ->> 'host')::oid),
    'name', (SELECT jsonb_build_array(space, jsonb_build_object('schema', n.nspname, 'name', name))
             FROM (SELECT 'relation', relnamespace, relname FROM pg_class WHERE oid = o.oid AND tableoid = o.catalog
                   UNION ALL
                   SELECT 'function', pronamespace, proname FROM pg_proc WHERE oid = o.oid AND tableoid = o.catalog
                   UNION ALL
                   SELECT 'statistics', stxnamespace, stxname FROM pg_statistic_ext WHERE oid = o.oid AND tableoid = o.catalog
             ) named (space, namespace, name) JOIN pg_namespace n ON n.oid = namespace))
FROM (SELECT * FROM object UNION ALL SELECT * FROM comment) o
CROSS JOIN pg_identify_object(o.catalog, o.oid, 0) i
