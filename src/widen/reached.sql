-- The keys, their namesakes up and down their trees, the columns that refer to any of them, and the sequences that feed those.
WITH RECURSIVE reached (relation, name) AS (
    SELECT (key ->> 'table')::oid, (key ->> 'column')::name COLLATE "C" FROM jsonb_array_elements($1 -> 'keys') key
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
)
