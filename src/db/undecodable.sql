-- In a SQL_ASCII database, the objects whose name, definition or comment is not UTF-8. Those of
-- the relations whose OIDs appear in $1 come first.
WITH texts (class, object, part, relation, what, content) AS (
    SELECT tableoid, oid, 0, oid, 'name', relname::text FROM pg_class
    UNION ALL SELECT tableoid, oid, 0, 0, 'name', nspname::text FROM pg_namespace
    UNION ALL SELECT 'pg_authid'::regclass, oid, 0, 0, 'name', rolname::text FROM pg_roles
    UNION ALL SELECT tableoid, oid, 0, 0, 'name', typname::text FROM pg_type WHERE typrelid = 0 AND typelem = 0
    UNION ALL SELECT tableoid, oid, 0, 0, 'name', collname::text FROM pg_collation
    UNION ALL SELECT tableoid, oid, 0, 0, 'name', pubname::text FROM pg_publication
    UNION ALL SELECT tableoid, oid, 0, stxrelid, 'name', stxname::text FROM pg_statistic_ext
    UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum, attrelid, 'name', attname::text FROM pg_attribute
    UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum, attrelid, 'default for old rows', attmissingval::text
              FROM pg_attribute WHERE atthasmissing
    UNION ALL SELECT 'pg_type'::regclass, enumtypid, 0, 0, 'label', enumlabel::text FROM pg_enum
    UNION ALL SELECT classoid, objoid, objsubid, objoid, 'comment', description FROM pg_description WHERE objoid >= 16384
    UNION ALL SELECT tableoid, oid, 0, 0, 'definition', proname || prosrc FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, 0, adrelid, 'definition', pg_get_expr(adbin, adrelid) FROM pg_attrdef
    UNION ALL SELECT tableoid, oid, 0, oid, 'bounds', pg_get_expr(relpartbound, oid) FROM pg_class WHERE relispartition
    UNION ALL SELECT tableoid, oid, 0, conrelid, 'definition', conname || pg_get_constraintdef(oid)
              FROM pg_constraint WHERE oid >= 16384
    UNION ALL SELECT 'pg_class'::regclass, indexrelid, 0, indrelid, 'definition', pg_get_indexdef(indexrelid)
              FROM pg_index WHERE indexrelid >= 16384
    UNION ALL SELECT tableoid, oid, 0, tgrelid, 'definition', pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT tableoid, oid, 0, ev_class, 'definition', pg_get_ruledef(oid) FROM pg_rewrite WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, 0, polrelid, 'definition',
                     concat(polname, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy
)
SELECT format('the %s of %s', what, encode(convert_to(pg_describe_object(class, object, part), 'SQL_ASCII'), 'escape'))
FROM texts
WHERE current_setting('server_encoding') = 'SQL_ASCII'
  AND content COLLATE "C" !~ '^(?:[\x01-\x7f]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3})*$'
ORDER BY $1 !~ ('\m' || relation || '\M'), 1
LIMIT 10
