-- What is too narrow among a column, its namesakes up and down its tree, the columns that refer to
-- any of them, and the sequences that feed those. The column's own table comes first.
WITH RECURSIVE reached (relation, name) AS (
    SELECT ($1 ->> 'table')::oid, ($1 ->> 'column')::name COLLATE "C"
    UNION
    SELECT next.* FROM reached r
    JOIN pg_attribute a ON a.attrelid = r.relation AND a.attname = r.name
    CROSS JOIN LATERAL (
        SELECT inhrelid, r.name FROM pg_inherits WHERE inhparent = r.relation
        UNION ALL
        SELECT inhparent, r.name FROM pg_inherits WHERE inhrelid = r.relation AND a.attinhcount > 0
        UNION ALL
        SELECT c.conrelid, child.attname
        FROM pg_constraint c, unnest(c.conkey, c.confkey) pair (child, parent), pg_attribute child
        WHERE c.contype = 'f' AND c.confrelid = r.relation AND pair.parent = a.attnum
          AND child.attrelid = c.conrelid AND child.attnum = pair.child) next
), attribute AS (
    SELECT a.* FROM reached r JOIN pg_attribute a ON a.attrelid = r.relation AND a.attname = r.name
), narrow_type AS (
    SELECT oid FROM pg_type
    WHERE oid IN ('int2'::regtype, 'int4'::regtype) AND typlen < (SELECT typlen FROM pg_type WHERE oid = ($1 ->> 'to')::regtype)
), narrow (relation, columns) AS (
    SELECT attrelid, array_agg(attname ORDER BY attnum) FROM attribute
    WHERE atttypid IN (TABLE narrow_type) AND attinhcount = 0 GROUP BY attrelid
    UNION
    SELECT s.seqrelid, NULL FROM attribute a, pg_sequence s
    WHERE s.seqtypid IN (TABLE narrow_type) AND s.seqrelid IN (
        -- An identity's sequence is widened with its column.
        SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = a.attrelid
          AND refobjsubid = a.attnum AND deptype = 'a'
        UNION ALL
        SELECT d.refobjid FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
        WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum AND d.refclassid = 'pg_class'::regclass)
)
SELECT jsonb_build_object('relation', jsonb_build_object('schema', n.nspname, 'name', c.relname), 'columns', columns)
FROM narrow JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY columns IS NULL, c.oid <> ($1 ->> 'table')::oid, n.nspname, c.relname
