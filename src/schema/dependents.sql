-- What depends directly on some relations and functions, or on their row types, indexes and
-- identity sequences. Parts that come and go with another object are left out.
WITH relation AS (
    SELECT c.oid, c.reltype FROM jsonb_array_elements_text($1 -> 'relations') given JOIN pg_class c ON c.oid = given::oid
), target (catalog, oid) AS (
    SELECT 'pg_class'::regclass, oid FROM relation
    UNION ALL
    SELECT 'pg_type', unnest(ARRAY[t.oid, t.typarray]) FROM relation r JOIN pg_type t ON t.oid = r.reltype
    UNION ALL
    SELECT 'pg_class', i.indexrelid FROM relation r JOIN pg_index i ON i.indrelid = r.oid
    UNION ALL
    SELECT 'pg_class', d.objid FROM relation r
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = r.oid AND d.refobjsubid > 0
    WHERE d.classid = 'pg_class'::regclass AND d.deptype = 'i' AND d.objsubid = 0 AND d.objid <> r.oid
    UNION ALL
    SELECT 'pg_proc', jsonb_array_elements_text($1 -> 'functions')::oid
), edge AS (
    SELECT d.classid, d.objid,
           array_remove(array_agg((SELECT attname FROM pg_attribute
                                   WHERE attrelid = d.refobjid AND attnum = d.refobjsubid)), NULL) AS columns,
           array_agg(d.refobjid) FILTER (WHERE t.catalog = 'pg_type'::regclass) AS row_types
    FROM target t JOIN pg_depend d ON d.refclassid = t.catalog AND d.refobjid = t.oid
    WHERE d.deptype <> 'i' AND d.objid <> d.refobjid
    GROUP BY d.classid, d.objid
), placed AS MATERIALIZED (
    SELECT e.*, CASE e.classid
        WHEN 'pg_class'::regclass THEN coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = e.objid), e.objid)
        WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = e.objid)
        WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = e.objid)
        WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = e.objid)
        WHEN 'pg_publication_rel'::regclass THEN (SELECT prrelid FROM pg_publication_rel WHERE oid = e.objid)
        WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = e.objid)
        WHEN 'pg_statistic_ext'::regclass THEN (SELECT stxrelid FROM pg_statistic_ext WHERE oid = e.objid)
        WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = e.objid)
        END AS host,
        CASE e.classid
        WHEN 'pg_proc'::regclass THEN e.objid
        WHEN 'pg_trigger'::regclass THEN (SELECT tgfoid FROM pg_trigger WHERE oid = e.objid)
        END AS function
    FROM edge e
    WHERE CASE e.classid
        WHEN 'pg_constraint'::regclass THEN (SELECT contype <> 't' FROM pg_constraint WHERE oid = e.objid)
        WHEN 'pg_class'::regclass THEN (SELECT relname !~ '^recast_[0-9a-f]{12}_lookup_' FROM pg_class WHERE oid = e.objid)
        -- The triggers of a foreign key that a parent has adopted depend on their partition too.
        WHEN 'pg_trigger'::regclass THEN NOT EXISTS (
            SELECT FROM pg_trigger t JOIN pg_constraint c ON c.oid = t.tgconstraint WHERE t.oid = e.objid AND c.contype <> 't')
        ELSE true END
)
SELECT jsonb_build_object(
    'oid', p.objid::bigint,
    'catalog', p.classid::regclass,
    'label', CASE WHEN r.oid IS NULL THEN pg_describe_object(p.classid, p.objid, 0)
                  ELSE pg_describe_object('pg_class'::regclass, p.host, 0) END,
    'host', CASE WHEN h.oid IS NOT NULL THEN jsonb_build_array(h.oid::bigint, h.relkind) END,
    'defines_view', r.oid IS NOT NULL,
    'embeds_row_type', coalesce(CASE p.classid
        WHEN 'pg_class'::regclass THEN p.row_types IS NOT NULL
        WHEN 'pg_proc'::regclass THEN
            p.row_types && (coalesce(f.proallargtypes, string_to_array(f.proargtypes::text, ' ')::oid[]) || f.prorettype)
        END, false),
    'columns', p.columns,
    'references', (SELECT nullif(confrelid, 0)::bigint FROM pg_constraint
                   WHERE p.classid = 'pg_constraint'::regclass AND oid = p.objid))
FROM placed p
LEFT JOIN pg_class h ON h.oid = p.host
LEFT JOIN pg_proc f ON f.oid = p.function
LEFT JOIN pg_rewrite r ON p.classid = 'pg_rewrite'::regclass AND r.oid = p.objid AND r.rulename = '_RETURN'
WHERE concat(h.relnamespace::regnamespace) !~ ($1 ->> 'ours') AND concat(f.pronamespace::regnamespace) !~ ($1 ->> 'ours')
  AND (f.proname, f.pronamespace) IS DISTINCT FROM ('citus_truncate_trigger', 'pg_catalog'::regnamespace::oid)
ORDER BY p.objid
