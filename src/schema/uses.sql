-- The start of a query: `used` has the given texts, and the users' objects that they lead to.
-- The server's own objects have OIDs below 16384, and never change.
WITH RECURSIVE used (catalog, oid, definition, version) AS (
    SELECT NULL::regclass, NULL::oid, jsonb_array_elements_text($1) COLLATE "C", NULL::text COLLATE "C"
    UNION
    SELECT found.catalog, found.oid, found.definition COLLATE "C", found.version COLLATE "C"
    FROM used u
    CROSS JOIN LATERAL (SELECT ARRAY(
        SELECT unnest(ARRAY[word[1], lower(word[1])]) FROM regexp_matches(u.definition, '(?:[\w$]|[^\x01-\x7f])+', 'g') word
        UNION
        SELECT replace(word[1], '""', '"') FROM regexp_matches(u.definition, '"((?:[^"]|"")+)"', 'g') word
    )::name[] OFFSET 0) text (words)
    CROSS JOIN LATERAL (
        SELECT 'pg_proc'::regclass, p.oid, p.pronamespace,
               CASE p.prokind WHEN 'a' THEN p.proname::text ELSE pg_get_functiondef(p.oid) END, p.xmin::text
        FROM pg_proc p WHERE p.proname = ANY (words) AND p.oid >= 16384
        UNION ALL
        SELECT 'pg_type', t.oid, t.typnamespace, concat_ws(' ', t.typname, parts.definition), concat_ws(' ', t.xmin, parts.version)
        FROM pg_type t, LATERAL (
            SELECT string_agg(part, ' ' ORDER BY place, part), string_agg(version::text, ' ' ORDER BY place, part) FROM (
                SELECT enumsortorder, enumlabel::text, xmin FROM pg_enum WHERE enumtypid = t.oid
                UNION ALL
                SELECT attnum, attname || ' ' || format_type(atttypid, atttypmod), xmin FROM pg_attribute WHERE attrelid = t.typrelid
                UNION ALL
                SELECT 0, pg_get_constraintdef(oid), xmin FROM pg_constraint WHERE contypid = t.oid
                UNION ALL
                SELECT 0, rngsubtype::regtype::text, xmin FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
                UNION ALL
                SELECT 0, t.typbasetype::regtype::text, t.xmin WHERE t.typtype = 'd') part (place, part, version)
        ) parts (definition, version)
        -- A table's name is a type's too, but stands for its rows.
        WHERE t.typname = ANY (words) AND t.oid >= 16384
          AND NOT EXISTS (SELECT FROM pg_class WHERE oid = t.typrelid AND relkind <> 'c')
        UNION ALL
        SELECT 'pg_rewrite', w.oid, v.relnamespace, pg_get_viewdef(v.oid), w.xmin::text
        FROM pg_class v JOIN pg_rewrite w ON w.ev_class = v.oid AND w.rulename = '_RETURN'
        WHERE v.relname = ANY (words) AND v.oid >= 16384 AND v.relkind = 'v'
        UNION ALL
        SELECT 'pg_cast', c.oid, NULL, concat_ws(' ', c.castfunc::regproc, c.castcontext, c.castmethod), c.xmin::text
        FROM pg_cast c
        WHERE c.oid >= 16384 AND (u.oid IN (c.castsource, c.casttarget) OR greatest(c.castsource, c.casttarget) < 16384)
        UNION ALL
        SELECT 'pg_operator', o.oid, o.oprnamespace, o.oprcode::text, o.xmin::text
        FROM pg_operator o
        WHERE o.oid >= 16384 AND strpos(u.definition, o.oprname) > 0
          AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_operator'::regclass AND objid = o.oid AND deptype = 'e')
        UNION ALL
        SELECT 'pg_ts_config', g.oid, g.cfgnamespace, mappings.*
        FROM pg_ts_config g, LATERAL (
            SELECT string_agg(maptokentype || ' ' || mapdict::regdictionary, ' ' ORDER BY maptokentype, mapseqno),
                   sum(hashtext(xmin::text))::text
            FROM pg_ts_config_map WHERE mapcfg = g.oid) mappings
        WHERE g.cfgname = ANY (words) AND g.oid >= 16384
        UNION ALL
        SELECT 'pg_ts_dict', y.oid, y.dictnamespace, y.dictinitoption, y.xmin::text
        FROM pg_ts_dict y WHERE y.dictname = ANY (words) AND y.oid >= 16384
    ) found (catalog, oid, namespace, definition, version)
    WHERE concat(found.namespace::regnamespace) !~ '^(recast$|@ANY@|pg_temp_@ALSO@)'
)
