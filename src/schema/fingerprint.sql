-- An OID is looked up in every catalog, which is cheaper than knowing which one it belongs to.
SELECT concat(count(*), ' ', sum(hashtext(version::text)))
FROM (
    SELECT xmin FROM pg_class WHERE oid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0
    UNION ALL SELECT xmin FROM pg_depend WHERE refobjid = ANY ($1::oid[])
        AND refclassid = ANY (ARRAY['pg_class', 'pg_type', 'pg_proc']::regclass[]::oid[])
    UNION ALL SELECT xmin FROM pg_depend WHERE objid = ANY ($1::oid[]) AND deptype IN ('e', 'x')
        AND classid = ANY (ARRAY['pg_class', 'pg_proc']::regclass[]::oid[])
    UNION ALL SELECT xmin FROM pg_description WHERE objoid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_proc WHERE oid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_enum WHERE enumtypid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_sequence WHERE seqrelid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_statistic_ext WHERE stxrelid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_seclabel WHERE objoid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_subscription_rel WHERE srrelid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_publication WHERE puballtables
    UNION ALL SELECT xmin FROM pg_event_trigger
) catalog_rows (version)
