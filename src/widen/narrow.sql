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
    SELECT oid, typoutput, (1::bigint << (8 * typlen - 1)) - 1 AS largest FROM pg_type
    WHERE oid IN ('int2'::regtype, 'int4'::regtype) AND typlen < (SELECT typlen FROM pg_type WHERE oid = ($1 ->> 'to')::regtype)
), feeder AS (
    SELECT s.*, link.is_identity, a.attrelid, a.attname, link.expression
    FROM attribute a, LATERAL (
        SELECT objid, deptype = 'i', NULL FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = a.attrelid
          AND refobjsubid = a.attnum AND deptype IN ('a', 'i')
        UNION ALL
        SELECT d.refobjid, false, pg_get_expr(f.adbin, f.adrelid)
        FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
        WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum AND d.refclassid = 'pg_class'::regclass) link (oid, is_identity, expression)
    JOIN pg_sequence s ON s.seqrelid = link.oid
), narrow (relation, columns, is_capped, obstacle) AS (
    SELECT attrelid, array_agg(attname ORDER BY attnum), false, NULL FROM attribute
    WHERE atttypid IN (SELECT oid FROM narrow_type) AND attinhcount = 0 GROUP BY attrelid
    UNION
    -- An identity's sequence is widened with its column. Some tools spell out a narrow type's limit on a wide sequence.
    SELECT seqrelid, NULL, is_capped, NULL FROM feeder,
        LATERAL (SELECT NOT seqcycle AND seqincrement > 0
                        AND seqmax IN (SELECT largest FROM narrow_type WHERE oid <> seqtypid)) facts (is_capped)
    WHERE is_capped OR (seqtypid IN (SELECT oid FROM narrow_type) AND NOT is_identity)
    UNION
    SELECT attrelid, ARRAY[attname], false, format('is of the domain %s', atttypid::regtype)
    FROM attribute JOIN pg_type t ON t.oid = atttypid
    WHERE t.typtype = 'd' AND t.typoutput IN (SELECT typoutput FROM narrow_type) AND attinhcount = 0
    UNION
    SELECT attrelid, ARRAY[attname], false, format('has a default that casts to %s', t.oid::regtype)
    FROM feeder JOIN narrow_type t ON expression ~ format('\)::%s\M', t.oid::regtype)
)
SELECT jsonb_build_object('relation', jsonb_build_object('schema', n.nspname, 'name', c.relname),
                          'columns', columns, 'is_capped', is_capped, 'obstacle', obstacle)
FROM narrow JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY columns IS NULL, c.oid <> ($1 ->> 'table')::oid, n.nspname, c.relname
